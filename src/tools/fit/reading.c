#include "tools/fit/reading.h"

#include "core/labels/module.h"
#include "core/pytorch/dtype.h"
#include "tools/fit/stack_keys.h"
#include "tools/fit/wrapped.h"
#include "tools/trials/enough.h"

struct reading {
    struct trial *trial;
    struct hash_table sites_by_ids; /* by stack and module: each index, plus 1 */
    VEC(uint64_t) label_bytes;      /* plus 1 */
    VEC(struct stack_keys) stack_keys;
    uint64_t lost_steps, lost_allocations; /* to a ring that has wrapped */
    uint64_t events, loop_began;
    enum series_kind loop_kind;
};

static struct stack_keys keys_of(struct reading *reading, uint32_t stack)
{
    struct stack_keys *keys = vec_reach(&reading->stack_keys, stack % MAX_DEFINITIONS);
    if (!keys->whole)
        *keys = stack_keys_of(&reading->trial->trace.catalog, stack);
    return *keys;
}

static uint32_t site_for(struct reading *reading, uint32_t stack, uint32_t module)
{
    struct trial *trial = reading->trial;
    uint64_t ids = hash_step(0, (uint64_t)stack << 32 | module);
    uint64_t position = hash_get(&reading->sites_by_ids, ids);
    if (position)
        return (uint32_t)position - 1;
    AUTO_FREE char *path = label_text(catalog_label(&trial->trace.catalog, module), LABEL_MODULE);
    struct stack_keys keys = keys_of(reading, stack);
    struct trial_site site = {.key = hash_text(keys.whole, path ? path : ""),
                              .line_key = hash_text(keys.python, path ? path : ""),
                              .stack = stack,
                              .module = module};
    if (!(position = hash_get(&trial->sites_by_key, site.key))) {
        *vec_push(&trial->sites) = site;
        hash_put(&trial->sites_by_key, site.key, position = trial->sites.count);
    }
    hash_put(&reading->sites_by_ids, ids, position);
    return (uint32_t)position - 1;
}

/* 0 if the label has no shape. */
static uint64_t bytes_by_shape(struct reading *reading, uint32_t label)
{
    uint64_t *known = vec_reach(&reading->label_bytes, label % MAX_DEFINITIONS);
    if (!*known) {
        struct shape shape = shape_of(&reading->trial->trace.catalog, label);
        uint64_t bytes = shape.state == SHAPE_KNOWN ? dtype_size(shape.dtype) : 0;
        for (size_t i = 0; i < shape.rank; i++)
            bytes *= shape.most[i];
        *known = bytes + 1;
    }
    return *known - 1;
}

/* A loop that replaces another shows that all before it was the set-up. */
static void follow_steps(struct reading *reading, const struct steps *steps)
{
    struct trial *trial = reading->trial;
    const struct series *outer = &steps->series[SERIES_OUTER];
    if (outer->kind != reading->loop_kind || outer->began != reading->loop_began ||
        outer->count + 1 < reading->lost_steps + trial->step_starts.count)
        trial->step_starts.count = reading->lost_steps = 0;
    reading->loop_kind = outer->kind;
    reading->loop_began = outer->began;
    if (!trial->blocks.count && trace_earliest(&trial->trace)) {
        reading->lost_steps = steps_finished(steps);
        reading->lost_allocations = steps->allocations - 1;
    }
    while (reading->lost_steps + trial->step_starts.count <= steps_finished(steps)) {
        uint32_t start = trial->step_starts.count ? (uint32_t)trial->blocks.count : 0;
        *vec_push(&trial->step_starts) = start;
    }
}

static void on_allocation(void *context, const struct model *model, const struct event *event)
{
    struct reading *reading = context;
    struct trial *trial = reading->trial;
    /* The reading has started over. */
    if (model->coverage.events <= reading->events)
        trial->blocks.count = trial->step_starts.count = 0;
    reading->events = model->coverage.events;
    follow_steps(reading, &model->devices[trial->device]->steps);
    uint32_t site = site_for(reading, event->stack, event->module);
    *vec_push(&trial->blocks) =
        (struct trial_block){.born = event->time, .site = site, .label = event->label};
}

static void set_bytes(struct reading *reading, struct trial_block *block, uint32_t operand)
{
    const struct request *request = &reading->trial->log.requests.list.items[operand];
    uint64_t bytes = bytes_by_shape(reading, block->label);
    uint64_t rounded = round_up_to(bytes, BLOCK_GRAIN);
    block->is_rounded = rounded < request->least || rounded > request->most;
    block->bytes = block->is_rounded ? request->most : bytes;
}

/* Goes through the log as far as the first block that is not kept, and cuts it there. */
static void list_changes(struct reading *reading)
{
    struct trial *trial = reading->trial;
    AUTO_FREE VEC(uint32_t) slots = {0};
    AUTO_FREE uint64_t *alive = memory_zeroed((trial->sites.count + 1) * sizeof *alive);
    uint32_t count = 0, step = 0;
    vec_each (entry, &trial->log.entries) {
        if (entry->kind == LOG_ALLOC && count == trial->blocks.count) {
            trial->log.entries.count = (size_t)(entry - trial->log.entries.items);
        } else if (entry->kind == LOG_ALLOC) {
            struct trial_block *block = &trial->blocks.items[count];
            struct trial_site *site = &trial->sites.items[block->site];
            while (step + 1 < trial->step_starts.count &&
                   trial->step_starts.items[step + 1] <= count)
                step++;
            block->step = step;
            set_bytes(reading, block, entry->operand);
            site->most_bytes = max_u64(site->most_bytes, alive[block->site] += block->bytes);
            *vec_push(&site->blocks) = *vec_reach(&slots, entry->slot) = count;
            *vec_push(&trial->changes) = (struct change){count++, false};
        } else if (entry->kind == LOG_FREE) {
            uint32_t index = *vec_reach(&slots, entry->slot);
            alive[trial->blocks.items[index].site] -= trial->blocks.items[index].bytes;
            *vec_push(&trial->changes) = (struct change){index, true};
        }
    }
}

/* As for a log, every few hundred steps. Too few items for one of each sample cannot grow. */
static bool makes_scalars(const struct trial *trial, const struct site_stats *stats)
{
    const struct steps *steps = &trial_device(trial)->steps;
    struct shape shape = stats->shapes ? steps->shapes.items[stats->shapes - 1] : (struct shape){0};
    uint64_t items = 1;
    for (size_t i = 0; shape.state == SHAPE_KNOWN && i < shape.rank; i++)
        items *= shape.most[i];
    return items < trial->size && max_u64(stats->largest, stats->largest_ever) <= BLOCK_GRAIN;
}

/* The model has each site's largest block of the whole run, which tells whether the steps that were
 * left out hold anything new, such as an evaluation. */
static void look_past_cut(struct reading *reading)
{
    struct trial *trial = reading->trial;
    CLEANUP(hash_clear) struct hash_table largest = {0};
    vec_each (site, &trial->sites) {
        uint64_t key = keys_of(reading, site->stack).whole, most = hash_get(&largest, key);
        vec_each (index, &site->blocks)
            most =
                max_u64(most, conf_round_up(&trial->log.conf, trial->blocks.items[*index].bytes));
        hash_put(&largest, key, most);
    }
    const struct device *device = trial_device(trial);
    const struct conf *conf = &trial->log.conf;
    /* A block may be this much larger than its request. */
    uint64_t tail = conf->max_split == NO_LIMIT ? SMALL_REQUEST : conf->max_rounding, worst = 0;
    vec_each (stats, &device->steps.sites) {
        uint64_t read = hash_get(&largest, keys_of(reading, stats->stack).whole);
        uint64_t ever = max_u64(stats->largest, stats->largest_ever);
        if (stats->seen > reading->lost_allocations && !makes_scalars(trial, stats) &&
            ever > max_u64(read + (read > SMALL_REQUEST ? tail : 0), worst)) {
            worst = ever;
            trial->later_stack = stats->stack;
        }
    }
    const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
    const struct series *outer = &device->steps.series[SERIES_OUTER];
    uint64_t usual =
        series_step(outer, max_u64(reading->lost_steps + trial->step_starts.count, 1)).peak;
    trial->has_more_later =
        worst || (peak->time > trial->blocks.items[trial->blocks.count - 1].born &&
                  peak->totals.allocated > usual + usual / 100);
}

/* Late enough for that many whole steps. A long series keeps only the start of every few. */
static uint64_t time_after(const struct trial *trial, uint64_t steps)
{
    const struct series *outer = &trial_device(trial)->steps.series[SERIES_OUTER];
    uint64_t stride = max_u64(outer->stride, 1), earliest = trace_earliest(&trial->trace);
    uint64_t lost = earliest ? series_locate(outer, earliest) + stride : 0;
    uint64_t beyond = round_up_to(lost + min_u64(steps, outer->count) + 1, stride) + 1;
    return beyond <= outer->count ? series_step(outer, beyond).start : trial->trace.model.time;
}

static void make_up_for_start(struct reading *reading)
{
    struct trial *trial = reading->trial;
    struct request_log *log = &trial->log;
    if (trial->step_starts.count < 3) {
        text_add(&log->problem, "it has lost the start of the run, and holds no whole step");
        return;
    }
    if (log->earlier_peak_excess > trial_device(trial)->steps.level / 100) {
        text_add(&log->problem, "it has lost the part of the run that had its peak");
        return;
    }
    AUTO_FREE VEC(struct trial_block) initial = {0};
    vec_each (block, &log->initial.blocks) {
        uint32_t site = site_for(reading, block->stack, block->module);
        *vec_push(&initial) =
            (struct trial_block){.born = block->born, .site = site, .label = block->label};
    }
    trial_start_afresh(trial, initial.items);
}

void trial_read(struct trial *trial, uint64_t steps)
{
    struct reading reading = {.trial = trial};
    struct log_scope scope = {trial->device, time_after(trial, steps), NO_LIMIT, on_allocation,
                              &reading};
    request_log_read_part(&trial->log, &trial->trace, scope);
    if (request_log_is_usable(&trial->log) && trial->log.is_wrapped)
        make_up_for_start(&reading);
    bool is_cut = steps < trial->step_starts.count;
    if (is_cut) {
        trial->blocks.count = trial->step_starts.items[steps];
        trial->step_starts.count = steps;
    }
    if (request_log_is_usable(&trial->log) && !trial->blocks.count)
        text_add(&trial->log.problem, "it has no allocation");
    if (request_log_is_usable(&trial->log)) {
        list_changes(&reading);
        if (is_cut)
            look_past_cut(&reading);
    }
    hash_clear(&reading.sites_by_ids);
    vec_free(&reading.label_bytes);
    vec_free(&reading.stack_keys);
}

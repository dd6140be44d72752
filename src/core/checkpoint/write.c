#include "core/checkpoint/checkpoint.h"

#include "core/checkpoint/records.h"
#include "core/model/fold.h"
#include "core/model/rules.h"
#include "core/model/timeline.h"
#include "trace/batch.h"

struct writer {
    struct buffer *out;
    struct buffer body;
    struct codec codec; /* writes to `body` */
    struct block previous;
    struct model *model;
    struct checkpoint_detail detail;
    struct catalog_progress *written;
    struct batch_encoder definitions;
};

static void end_section(struct writer *writer, enum section section)
{
    buffer_varint(writer->out, section);
    buffer_varint(writer->out, writer->body.count);
    buffer_append(writer->out, writer->body.items, writer->body.count);
    writer->body.count = 0;
    writer->previous = (struct block){0};
}

static void flush_definitions(struct writer *writer)
{
    batch_finish(&writer->definitions);
    for (size_t i = 0; i <= COLUMNS; i++)
        buffer_append(&writer->body, writer->definitions.parts[i].items,
                      writer->definitions.parts[i].count);
    batch_reset(&writer->definitions);
    end_section(writer, SECTION_DEFINITIONS);
}

static bool add_definition(void *context, const struct event *event, const uint8_t *payload)
{
    struct writer *writer = context;
    if (writer->definitions.events == BATCH_EVENTS)
        flush_definitions(writer);
    batch_add(&writer->definitions, event, payload);
    return true;
}

static void weigh(site_list *weights, uint32_t stack, uint64_t bytes)
{
    if (stack >= MAX_DEFINITIONS)
        return;
    struct site *site = vec_reach(weights, stack);
    site->stack = stack;
    site->bytes = (int64_t)max_u64(1, min_u64((uint64_t)site->bytes + bytes, INT64_MAX / 2));
}

static void weigh_failure(site_list *weights, const struct failure *failure)
{
    if (!failure)
        return;
    weigh(weights, failure->stack, INT64_MAX / 2);
    vec_each (site, &failure->profile.sites)
        weigh(weights, site->stack, site->bytes > 0 ? (uint64_t)site->bytes : 0);
    vec_each (site, &failure->profile.other_sites)
        weigh(weights, site->stack, site->bytes > 0 ? (uint64_t)site->bytes : 0);
    vec_each (pinned, &failure->profile.pinned)
        vec_each (site, &pinned->sites)
            weigh(weights, site->stack, pinned->stranded / pinned->sites.count);
}

/* The stacks that the checkpoint's records name, by the bytes that they explain. */
static site_list stacks_in_use(const struct model *model)
{
    site_list weights = {0};
    const struct block *block;
    for (size_t table = 0; table < TABLES; table++)
        map_each (block, &model->tables[table])
            weigh(&weights, block->stack,
                  table == TABLE_SEGMENTS || table == TABLE_UNMAPPED ? 0 : block->size);
    devices_each (device, model)
        vec_each (freed, &device->watermarks[WATERMARK_PEAK].freed_since)
            weigh(&weights, freed->stack, freed->size);
    weigh_failure(&weights, model->first_failure);
    weigh_failure(&weights, model->last_failure);
    open_failures_each (failure, model)
        weigh_failure(&weights, failure);
    sites_normalize(&weights);
    return weights;
}

static void write_definitions(struct writer *writer)
{
    const struct catalog *catalog = writer->model->catalog;
    catalog_progress_free(writer->written);
    catalog_emit_facts(catalog, add_definition, writer);
    if (writer->detail.stacks == ALL_STACKS) {
        for (uint32_t id = 1; id < catalog->frames.count; id++)
            catalog_emit_frame(catalog, id, writer->written, add_definition, writer);
        for (uint32_t id = 1; id < catalog->stacks.count; id++)
            catalog_emit_stack(catalog, id, writer->written, add_definition, writer);
    } else {
        site_list used = stacks_in_use(writer->model);
        used.count = min_u64(used.count, writer->detail.stacks);
        vec_each (site, &used)
            catalog_emit_stack(catalog, site->stack, writer->written, add_definition, writer);
        vec_free(&used);
    }
    flush_definitions(writer);
    batch_free(&writer->definitions);
}

static uint32_t kept_stack(const struct writer *writer, uint32_t stack)
{
    return stack < writer->written->stacks.count && writer->written->stacks.items[stack] ? stack
                                                                                         : 0;
}

static void write_region(struct writer *writer, struct region region)
{
    region.block.stack = kept_stack(writer, region.block.stack);
    code_region(&writer->codec, &region, &writer->previous);
}

static bool has_to_fold(const struct writer *writer, const struct block *block)
{
    return writer->detail.fold && block_can_fold(block) &&
           (writer->detail.fold == FOLD_ALL || block->role != ROLE_TENSOR ||
            block->flags & BLOCK_FOLDED || !sleep_may_come(writer->model, block));
}

/* Writes `block`, or adds it to `folds` if it has to fold. */
static void write_or_fold(struct writer *writer, struct region region, struct ordmap *folds)
{
    if (has_to_fold(writer, &region.block)) {
        region.block.stack = kept_stack(writer, region.block.stack);
        fold_add(folds, region.block);
    } else {
        write_region(writer, region);
    }
}

static void write_folds(struct writer *writer, struct ordmap *folds)
{
    const struct region *total;
    map_each (total, folds)
        write_region(writer, *total);
    ordmap_clear(folds);
}

static bool was_at_peak(const struct model *model, const struct block *block)
{
    return block->serial <= model->devices[block->device]->watermarks[WATERMARK_PEAK].serial;
}

/* A free cannot tell which of a site's folded blocks were there at the peak, so all of them are
 * stored as newer than it, and the peak's are stored once more among its graves. */
static void write_tables(struct writer *writer)
{
    struct ordmap folds = {.item_size = sizeof(struct region)};
    for (size_t table = 0; table < TABLES; table++) {
        const struct block *block;
        if (table == TABLE_ASLEEP && writer->detail.fold == FOLD_ALL)
            continue;
        buffer_varint(&writer->body, table);
        map_each (block, &writer->model->tables[table]) {
            struct region region = {.block = *block};
            if (table != TABLE_TENSORS)
                region = *(const struct region *)block;
            bool folding = has_to_fold(writer, block);
            region.block.serial =
                was_at_peak(writer->model, block) && !folding ? SERIAL_AT_PEAK : SERIAL_AFTER_PEAK;
            write_or_fold(writer, region, &folds);
        }
        if (table == TABLE_FOLDS)
            write_folds(writer, &folds);
        end_section(writer, SECTION_TABLE);
    }
}

static void write_freed(struct writer *writer)
{
    const struct model *model = writer->model;
    struct ordmap folds = {.item_size = sizeof(struct region)};
    devices_each (device, model) {
        vec_each (freed, &device->watermarks[WATERMARK_PEAK].freed_since) {
            struct region region = {.block = *freed};
            region.block.serial = SERIAL_AT_PEAK;
            write_or_fold(writer, region, &folds);
        }
    }
    for (size_t table = 0; writer->detail.fold && table < TABLES; table++) {
        const struct block *block;
        map_each (block, &model->tables[table])
            if (has_to_fold(writer, block) && was_at_peak(model, block))
                write_or_fold(writer, (struct region){.block = *block}, &folds);
    }
    write_folds(writer, &folds);
    end_section(writer, SECTION_FREED);
}

static site_list kept_sites(const struct writer *writer, const site_list *sites)
{
    site_list kept = {0};
    vec_each (site, sites) {
        struct site *copy = vec_push(&kept);
        *copy = *site;
        copy->stack = kept_stack(writer, site->stack);
    }
    sites_normalize(&kept);
    return kept;
}

static void write_failure(struct writer *writer, enum failure_slot slot,
                          const struct failure *failure)
{
    if (!failure)
        return;
    struct failure copy = *failure;
    copy.profile.sites = kept_sites(writer, &failure->profile.sites);
    copy.profile.other_sites = kept_sites(writer, &failure->profile.other_sites);
    if (copy.profile.sites.count < failure->profile.sites.count)
        copy.profile.coverage.troubles |= 1 << TROUBLE_STACKS_DROPPED;
    buffer_varint(&writer->body, slot);
    code_failure(&writer->codec, &copy);
    end_section(writer, SECTION_FAILURE);
    vec_free(&copy.profile.sites);
    vec_free(&copy.profile.other_sites);
    if (!failure->evidence)
        return;
    struct evidence evidence = *failure->evidence;
    evidence.sites.count = min_u64(evidence.sites.count, writer->detail.stacks);
    buffer_varint(&writer->body, slot);
    code_evidence(&writer->codec, &evidence);
    end_section(writer, SECTION_EVIDENCE);
}

/* A site whose stack is left out is learnt again. */
static void write_steps(struct writer *writer, struct device *device)
{
    struct site_stats previous = {0};
    struct device copy = *device;
    struct series *outer = &copy.steps.series[SERIES_OUTER];
    series_copy(outer, &device->steps.series[SERIES_OUTER]);
    if (writer->detail.fold)
        series_thin(outer, FEW_STRETCHES);
    buffer_varint(&writer->body, device->index);
    code_steps(&writer->codec, &copy);
    vec_free(&outer->stretches);
    vec_each (stats, &device->steps.sites)
        if (kept_stack(writer, stats->stack) || stats->stack == device->steps.series->anchor)
            code_site_stats(&writer->codec, stats, &previous);
    end_section(writer, SECTION_STEPS);
}

static void write_run(struct writer *writer)
{
    struct model run = *writer->model;
    run.coverage.troubles |= (uint64_t)(writer->detail.fold != FOLD_NONE) << TROUBLE_FOLDED;
    run.coverage.troubles |= (uint64_t)(writer->detail.stacks < STACKS_IN_USE)
                             << TROUBLE_STACKS_DROPPED;
    code_run(&writer->codec, &run);
    end_section(writer, SECTION_RUN);
    code_surroundings(&writer->codec, writer->model);
    end_section(writer, SECTION_SURROUNDINGS);
}

void checkpoint_write(struct buffer *out, struct model *model, struct checkpoint_detail detail,
                      struct catalog_progress *written)
{
    struct writer writer = {.out = out, .model = model, .detail = detail, .written = written};
    writer.codec.out = &writer.body;
    out->count = 0;
    timeline_advance(model, model->time);

    write_definitions(&writer);
    write_run(&writer);
    devices_each (device, model) {
        buffer_varint(&writer.body, device->index);
        code_device(&writer.codec, device);
        end_section(&writer, SECTION_DEVICE);
        write_steps(&writer, device);
    }
    write_tables(&writer);
    write_freed(&writer);
    write_failure(&writer, FAILURE_FIRST, model->first_failure);
    if (model->last_failure != model->first_failure)
        write_failure(&writer, FAILURE_LAST, model->last_failure);
    open_failures_each (failure, model)
        write_failure(&writer, FAILURE_OPEN, failure);
    const struct undo *undo;
    map_each (undo, &model->undos) {
        buffer_varint(&writer.body, undo->thread);
        write_region(&writer, undo->region);
    }
    end_section(&writer, SECTION_UNDO);
    vec_free(&writer.body);
}

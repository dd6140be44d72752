#include "tools/whatif/packed.h"

/* One moment of the job. */
struct load {
    uint64_t tensors;
    uint64_t outside; /* which no memory fraction counts */
};

/* The least that a site can have asked for. A block holds a spare tail of up to 1 MiB, or more if
 * it cannot be split, and rounding can double a request. */
static uint64_t least_asked(const struct conf *conf, const struct site *site)
{
    uint64_t bytes = site->bytes > 0 ? (uint64_t)site->bytes : 0;
    uint64_t tail = conf->max_split == NO_LIMIT ? SMALL_REQUEST : conf->max_rounding;
    bool is_counted = site->stack && site->blocks <= bytes / tail;
    bytes -= min_u64(bytes / 2, is_counted ? site->blocks * tail : bytes);
    return conf_rounds(conf) ? bytes / 2 : bytes;
}

static uint64_t least_in_profile(const struct request_log *log, const struct profile *profile)
{
    const struct conf *conf = &log->conf;
    /* After unseen frees the sites add up to more than was allocated. */
    if (!coverage_is_exact(&profile->coverage))
        return least_asked(conf, &(struct site){.bytes = (int64_t)profile->totals.allocated});
    uint64_t tensors = 0;
    vec_each (site, &profile->sites)
        tensors += is_cudnn_workspace(log->catalog, site->stack) ? 0 : least_asked(conf, site);
    return tensors;
}

static uint64_t capacity_for(const struct request_log *log, const struct question *question,
                             struct load load)
{
    /* The last page of an expandable segment may pass a cap. */
    uint64_t page = question->conf.expandable ? question->conf.large_segment : 0;
    uint64_t over =
        minus_or_zero(minus_or_zero(load.tensors, page), question_cap(log, question, false));
    return max_u64(load.tensors + load.outside, over ? question->capacity + over : 0);
}

/* What `need` counts beyond the request. It is in the sizes of blocks, so it is cut by as much as
 * the live ones exceed their `tensors`, and by a little more. */
static uint64_t still_to_come(const struct failure *failure, uint64_t need, uint64_t tensors)
{
    uint64_t allocated = failure->profile.totals.allocated;
    uint64_t bytes = min_u64(minus_or_zero(need, allocated + failure->requested), LARGEST_SIZE);
    if (tensors < allocated)
        bytes = (uint64_t)((double)bytes * ((double)tensors / (double)allocated));
    return bytes - bytes / 64;
}

static void add_failure(struct packed *packed, const struct inquiry *inquiry,
                        const struct question *question, struct load load, uint64_t request)
{
    const struct request_log *log = &inquiry->log;
    uint64_t *const capacities[] = {&packed->recorded, &packed->this_step, &packed->next_step};
    const uint64_t needs[] = {0, inquiry->need.this_step, inquiry->need.bytes};
    for (size_t i = 0; i < COUNT_OF(needs); i++) {
        struct load later = load;
        *(log->end == ENDS_AT_PYTORCH_OOM ? &later.tensors : &later.outside) += request;
        later.tensors += still_to_come(log->failure, needs[i], load.tensors);
        *capacities[i] = max_u64(*capacities[i], capacity_for(log, question, later));
    }
}

/* This needs no events, so it holds for a log that cannot be replayed too. */
static void add_failures_profile(struct packed *packed, const struct inquiry *inquiry,
                                 const struct question *question)
{
    const struct request_log *log = &inquiry->log;
    const struct failure *failure = log->failure;
    if (!failure->profile.has_tensors || failure->attempt != ATTEMPT_ALLOCATION ||
        failure->free == UNKNOWN ||
        exceeds_reading(failure->profile.totals.reserved + failure->free, log->capacity,
                        log->capacity) ||
        (log->end == ENDS_AT_LIBRARY_OOM && failure->flags & FLAG_TORCH))
        return;
    struct load load = {
        least_in_profile(log, &failure->profile),
        minus_or_zero(log->capacity, failure->profile.totals.reserved + failure->free)};
    add_failure(packed, inquiry, question, load,
                min_u64(failure->requested, LARGEST_SIZE) / (conf_rounds(&log->conf) ? 2 : 1));
}

/* The model keeps the run's peak when the log has lost it, but not what was untraced then. */
static void add_models_peak(struct packed *packed, const struct inquiry *inquiry,
                            const struct question *question)
{
    const struct request_log *log = &inquiry->log;
    const struct model *model = &inquiry->trace->model;
    const struct device *device = model->devices[log->device];
    if (!device || !device->has_tensors || device_exceeds_capacity(model, device) ||
        device->watermarks[WATERMARK_PEAK].time > log->end_time)
        return;
    CLEANUP(profile_free) struct profile profile;
    profile_take(&profile, model, device, &device->watermarks[WATERMARK_PEAK]);
    struct load load = {least_in_profile(log, &profile), profile.totals.other};
    packed->recorded = max_u64(packed->recorded, capacity_for(log, question, load));
}

static void add_log(struct packed *packed, const struct inquiry *inquiry,
                    const struct question *question)
{
    const struct request_log *log = &inquiry->log;
    AUTO_FREE uint64_t *sizes = memory_zeroed((log->requests.list.count + 1) * sizeof *sizes);
    AUTO_FREE VEC(uint64_t) live = {0};
    for (size_t i = 0; i < log->requests.list.count; i++)
        sizes[i] = conf_round_up(&question->conf, log->requests.list.items[i].least);
    struct load now = {0}, peak = {0};
    vec_each (block, &log->initial.blocks)
        now.tensors += *vec_push(&live) = block->is_pending ? 0 : sizes[block->request];
    bool keeps_pools = conf_same_placement(&log->conf, &question->conf);
    uint64_t libraries = 0, pools = 0, untraced = 0, most_tensors = 0;
    vec_each (entry, &log->entries) {
        if (entry->kind == LOG_ALLOC) {
            now.tensors += *vec_reach(&live, entry->slot) = sizes[entry->operand];
        } else if (entry->kind == LOG_FREE || entry->kind == LOG_DEFER_FREE) {
            now.tensors -= *vec_reach(&live, entry->slot);
            live.items[entry->slot] = 0;
        } else if (entry->kind == LOG_LIBRARY_BYTES) {
            libraries = log->amounts.items[entry->operand];
        } else if (entry->kind == LOG_PRIVATE_BYTES && keeps_pools) {
            pools = log->amounts.items[entry->operand];
        } else if (entry->kind == LOG_UNTRACED) {
            untraced = log->untraced.items[entry->operand].least;
        }
        now.outside = libraries + pools + untraced;
        most_tensors = max_u64(most_tensors, now.tensors);
        if (now.tensors + now.outside > peak.tensors + peak.outside)
            peak = now;
    }
    packed->recorded = max_u64(packed->recorded, capacity_for(log, question, peak));
    packed->recorded =
        max_u64(packed->recorded, capacity_for(log, question, (struct load){most_tensors, 0}));
    if (log->failure)
        add_failure(packed, inquiry, question, now,
                    log->end == ENDS_AT_PYTORCH_OOM
                        ? sizes[*log->failed_requests.items]
                        : min_u64(log->failure->requested, LARGEST_SIZE));
}

struct packed packed_capacity(const struct inquiry *inquiry, const struct question *question)
{
    const struct request_log *log = &inquiry->log;
    struct packed packed = {0};
    if (!is_gpu(log->device))
        return packed;
    if (log->failure)
        add_failures_profile(&packed, inquiry, question);
    if (request_log_is_usable(log))
        add_log(&packed, inquiry, question);
    if (!log->is_snapshot && log->capacity && (log->is_wrapped || !request_log_is_usable(log)))
        add_models_peak(&packed, inquiry, question);
    packed.this_step = max_u64(packed.this_step, packed.recorded);
    packed.next_step = max_u64(packed.next_step, packed.this_step);
    return packed;
}

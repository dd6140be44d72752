#include "tools/replay/request_log.h"

#include "core/pytorch/release.h"

enum { USUAL_ENTRY_BUDGET = 4000000 };

void request_log_free(struct request_log *log)
{
    text_free(&log->problem);
    initial_state_free(&log->initial);
    requests_free(&log->requests);
    size_stats_free(&log->size_stats);
    vec_free(&log->orders);
    vec_free(&log->entries);
    vec_free(&log->repeats);
    vec_free(&log->amounts);
    vec_free(&log->timestamps);
    vec_free(&log->untraced);
    vec_free(&log->failed_requests);
}

static uint16_t fullest_device(const struct model *model)
{
    const struct device *fullest = NULL;
    devices_each (device, model)
        if (device->has_tensors && (!fullest || device->peak_reserved > fullest->peak_reserved))
            fullest = device;
    return fullest ? fullest->index : 0;
}

/* Why the trace cannot be replayed, as far as that shows without reading its events; or NULL. */
static const char *evident_problem(const struct request_log *log, const struct model *model)
{
    const struct failure *failure = log->failure;
    const struct device *device = model->devices[log->device];
    const struct coverage *coverage = failure ? &failure->profile.coverage : &model->coverage;
    if (!is_gpu(log->device))
        return "the failed request was for pinned or managed memory, which these settings do not "
               "govern";
    if (coverage_loss(coverage) == LOSS_EVENTS)
        return EVENTS_LOST;
    if (coverage_has(coverage, TROUBLE_SNAPSHOT_STILL))
        return "the snapshot has no history to replay";
    if (coverage_has(coverage, TROUBLE_SNAPSHOT_GAPS))
        return "the snapshot's history leaves entries out";
    if (!device || !device->has_tensors || (failure && !failure->profile.has_tensors))
        return "the trace has no tensor layer on this GPU: it needs PyTorch's own caching "
               "allocator, and CUTRACE_OFF without tensor";
    if (coverage_has(coverage, TROUBLE_DRIVER_OFF))
        return "with CUTRACE_OFF=driver the trace has no segments to check a replay against";
    if (failure && failure->attempt != ATTEMPT_ALLOCATION)
        return "what failed was no allocation, and the trace does not say how much it needed";
    if (failure && log->end == ENDS_AT_LIBRARY_OOM && failure->flags & FLAG_TORCH)
        return "PyTorch did not report the failed request; releases before 1.13 never do";
    if (!log->capacity || log->capacity > LARGEST_SIZE)
        return "the trace does not give the device's capacity";
    return NULL;
}

/* A snapshot shows only what PyTorch's allocator had, or could have had at its failure. */
static uint64_t capacity_of(const struct request_log *log, const struct trace *trace)
{
    const struct failure *failure = log->failure;
    const struct device *device = trace->model.devices[log->device];
    if (log->is_snapshot && failure)
        return failure->free == UNKNOWN ? 0 : failure->profile.totals.reserved + failure->free;
    if (log->is_snapshot)
        return device ? device->peak_reserved : 0;
    return failure && failure->capacity != UNKNOWN ? failure->capacity
                                                   : trace->catalog.devices[log->device].capacity;
}

/* A time that is about `events` before `end`, or earlier; 0 if the ring has fewer. It goes by the
 * sizes of the batches, to avoid decompressing them. */
static uint64_t time_before(const struct trace *trace, uint64_t end, uint64_t events)
{
    enum { RAW_BYTES_PER_EVENT = 8 };
    uint64_t bytes = 0;
    for (size_t i = trace->reader.chunks.count; i-- > 0;) {
        const struct chunk_header *header = &trace->reader.chunks.items[i].header;
        bytes += header->type == CHUNK_BATCH && header->time <= end ? header->raw_size : 0;
        if (bytes / RAW_BYTES_PER_EVENT >= events)
            return header->time;
    }
    return 0;
}

void request_log_read(struct request_log *log, struct trace *trace, uint64_t most_events)
{
    failures_settle(&trace->model); /* a running job may be in the midst of one */
    const struct failure *failure = trace->model.last_failure;
    struct log_scope scope = {.device =
                                  failure ? failure->profile.device : fullest_device(&trace->model),
                              .end_time = failure ? failure->profile.time : trace->model.time,
                              .most_events = most_events};
    request_log_read_part(log, trace, scope);
}

void request_log_read_part(struct request_log *log, struct trace *trace, struct log_scope scope)
{
    const struct failure *failure = trace->model.last_failure;
    uint64_t most_events = scope.most_events;
    uint64_t events = (failure ? &failure->profile.coverage : &trace->model.coverage)->events;
    *log = (struct request_log){
        .catalog = &trace->catalog,
        .first_event = minus_or_zero(events, most_events),
        .device = scope.device,
        .notice = scope.notice,
        .notice_context = scope.notice_context,
        .is_snapshot = coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT),
        .conf = release_recorded_conf(&trace->catalog),
        .has_requests = catalog_note(&trace->catalog, NOTE_REQUESTS),
        .ties_by_age = release_of(&trace->catalog) >= RELEASE_TIES_BY_AGE,
        .lacks_end = !failure && loss_may_hide_peak(trace_loss(trace)),
        .end_time = scope.end_time,
        .end = !failure                       ? ENDS_WITHOUT_OOM
               : failure->flags & FLAG_TENSOR ? ENDS_AT_PYTORCH_OOM
                                              : ENDS_AT_LIBRARY_OOM,
        .failure = failure,
        .entry_budget = USUAL_ENTRY_BUDGET,
        .margin = failure ? MARGIN_UNKNOWN : INT64_MAX,
        .cap = {NO_LIMIT, NO_LIMIT},
    };
    log->capacity = capacity_of(log, trace);
    if (log->is_snapshot)
        log->conf.fraction = 0; /* of an unknown capacity, so it counts as the program's own */
    const char *problem = evident_problem(log, &trace->model);
    if (problem) {
        text_add(&log->problem, "%s", problem);
        return;
    }
    uint64_t from = log->first_event ? time_before(trace, log->end_time, most_events) : 0;
    struct request_log blank = *log, other;
    if (request_log_build(log, &blank, trace, from))
        return;
    /* The model diverged. A version number does not settle how ties are broken, since there are
     * nightly builds and forks, so try the other rule, unless the run is long. */
    if (log->first_event && release_of(&trace->catalog) != RELEASE_UNKNOWN)
        return;
    blank.ties_by_age = !blank.ties_by_age;
    bool is_better = request_log_build(&other, &blank, trace, from);
    request_log_free(is_better ? log : &other);
    if (is_better)
        *log = other;
}

#include "core/pytorch/release.h"
#include "tools/whatif/scribe.h"

void script_free(struct script *script)
{
    vec_free(&script->obstacle);
    opening_free(&script->opening);
    requests_free(&script->requests);
    habits_free(&script->habits);
    vec_free(&script->ties);
    vec_free(&script->moves);
    vec_free(&script->amounts);
    vec_free(&script->times);
    vec_free(&script->stretches);
    vec_free(&script->failed_requests);
}

/* Keeps only what is known before the events are read. */
static struct script blank_like(const struct script *script)
{
    return (struct script){.device = script->device,
                           .capacity = script->capacity,
                           .is_snapshot = script->is_snapshot,
                           .conf = script->conf,
                           .has_requests = script->has_requests,
                           .ties_by_age = script->ties_by_age,
                           .lacks_end = script->lacks_end,
                           .first_event = script->first_event,
                           .end_time = script->end_time,
                           .effort = USUAL_EFFORT,
                           .goal = script->goal,
                           .failure = script->failure,
                           .margin = script->failure ? MARGIN_UNKNOWN : INT64_MAX,
                           .cap_least = NO_LIMIT,
                           .cap_most = NO_LIMIT};
}

void script_restart(struct script *script)
{
    script_free(script);
    *script = blank_like(script);
    requests_init(&script->requests);
    habits_init(&script->habits);
}

static uint16_t fullest_device(const struct model *model)
{
    const struct device *fullest = NULL;
    devices_each (device, model)
        if (device->has_tensors && (!fullest || device->peak_reserved > fullest->peak_reserved))
            fullest = device;
    return fullest ? fullest->index : 0;
}

/* What is plain without reading the events, or NULL. */
static const char *first_obstacle(const struct script *script, const struct model *model)
{
    const struct failure *failure = script->failure;
    const struct device *device = model->devices[script->device];
    const struct coverage *coverage = failure ? &failure->profile.coverage : &model->coverage;
    if (!is_gpu(script->device))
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
    if (failure && script->goal == GOAL_LIBRARY && failure->flags & FLAG_TORCH)
        return "PyTorch did not report the failed request; releases before 1.13 never do";
    if (!script->capacity || script->capacity > LARGEST_SIZE)
        return "the trace does not give the device's capacity";
    return NULL;
}

/* A snapshot shows only what PyTorch's allocator had, or could have had at its failure. */
static uint64_t capacity_of(const struct script *script, const struct trace *trace)
{
    const struct failure *failure = script->failure;
    const struct device *device = trace->model.devices[script->device];
    if (script->is_snapshot && failure)
        return failure->free == UNKNOWN ? 0 : failure->profile.totals.reserved + failure->free;
    if (script->is_snapshot)
        return device ? device->peak_reserved : 0;
    return failure && failure->capacity != UNKNOWN
               ? failure->capacity
               : trace->catalog.devices[script->device].capacity;
}

/* A moment that is about `events` before `end`, or earlier; 0 if the ring has fewer. Only the
 * sizes of the batches tell, short of unpacking them. */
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

void script_read(struct script *script, struct trace *trace, uint64_t most_events)
{
    failures_settle(&trace->model); /* a running job may be in the midst of one */
    const struct failure *failure = trace->model.last_failure;
    uint64_t events = (failure ? &failure->profile.coverage : &trace->model.coverage)->events;
    *script = (struct script){
        .first_event = minus_or_zero(events, most_events),
        .device = failure ? failure->profile.device : fullest_device(&trace->model),
        .is_snapshot = coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT),
        .conf = release_recorded_conf(&trace->catalog),
        .has_requests = catalog_note(&trace->catalog, NOTE_REQUESTS),
        .ties_by_age = release_of(&trace->catalog) >= RELEASE_TIES_BY_AGE,
        .lacks_end = !failure && loss_may_hide_peak(trace_loss(trace)),
        .end_time = failure ? failure->profile.time : trace->model.time,
        .goal = !failure                       ? GOAL_END
                : failure->flags & FLAG_TENSOR ? GOAL_TENSOR
                                               : GOAL_LIBRARY,
        .failure = failure,
    };
    script->capacity = capacity_of(script, trace);
    if (script->is_snapshot)
        script->conf.fraction = 0; /* of an unknown capacity, so it counts as the program's own */
    script_restart(script);
    const char *obstacle = first_obstacle(script, &trace->model);
    if (obstacle) {
        buffer_printf(&script->obstacle, "%s", obstacle);
        return;
    }
    uint64_t from = script->first_event ? time_before(trace, script->end_time, most_events) : 0;
    if (scribe_write(script, trace, from))
        return;
    /* A version number does not settle the rule for ties: there are nightly builds and forks. Of
     * a long run, that chance is not worth a second reading. */
    if (script->first_event && release_of(&trace->catalog) != RELEASE_UNKNOWN)
        return;
    struct script other = blank_like(script);
    other.ties_by_age = !script->ties_by_age;
    bool is_better = scribe_write(&other, trace, from);
    script_free(is_better ? script : &other);
    if (is_better)
        *script = other;
}

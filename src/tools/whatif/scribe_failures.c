/* What a scribe makes of the driver's refusals, and of failed requests. */
#include "tools/whatif/scribe.h"

#include "core/causes/diagnosis.h"

#define REFUSED_WITH_ROOM "the driver refused a request although it reported enough free memory"

void scribe_on_refusal(struct scribe *scribe, const struct event *event)
{
    struct errand *errand = &scribe->errand;
    const struct surroundings *around = &scribe->around;
    uint64_t unmapped = minus_or_zero(around->direct, around->other);
    uint64_t room =
        minus_or_zero(scribe->segment_bytes + unmapped + event->size, around->private_bytes + 1);
    if (!errand->was_refused)
        scribe_explain_releases(scribe, 0);
    errand->room = errand->was_refused ? min_u64(errand->room, room) : room;
    errand->was_refused = true;
}

static void add_failed_request(struct scribe *scribe, uint32_t stream, const struct event *event,
                               uint64_t size)
{
    struct script *script = scribe->script;
    if (allocator_find(&scribe->allocator, stream, size))
        return;
    uint64_t exact = scribe_request_for(scribe, size);
    struct request request =
        exact ? request_exactly(stream, exact) : request_rounded_to(&script->conf, stream, size);
    request.stack = event->stack;
    *vec_push(&script->failed_requests) = requests_add(&script->requests, request);
}

/* Where the trace names no stream, it was any whose cache could not serve it, or else a new one. */
static void list_failed_requests(struct scribe *scribe, const struct event *event, uint64_t size)
{
    struct script *script = scribe->script;
    const struct event *request = &scribe->errand.request;
    script->failed_requests.count = 0;
    if (request->kind)
        add_failed_request(scribe, stream_number(&scribe->streams, request->stream), event, size);
    if (script->failed_requests.count)
        return;
    for (uint32_t stream = 0; stream < scribe->streams.count; stream++)
        add_failed_request(scribe, stream, event, size);
    if (!script->failed_requests.count)
        add_failed_request(scribe, (uint32_t)scribe->streams.count, event, size);
}

/* With no refusal from the driver, a memory fraction was in the way. */
static void bound_cap(struct scribe *scribe, uint64_t reserved, uint64_t size)
{
    struct script *script = scribe->script;
    uint64_t wanted = reserved + allocator_segment_size(&scribe->allocator, size);
    uint64_t cap = conf_cap(&script->conf, script->capacity);
    script->margin = wanted > cap ? (int64_t)(cap - wanted) : MARGIN_UNKNOWN;
    if (wanted > cap)
        return;
    /* The last page of an expandable segment may pass the cap. */
    uint64_t overshoot = script->conf.expandable ? script->conf.large_segment : 0;
    script->cap_least = minus_or_zero(scribe->peak_reserved, overshoot);
    script->cap_most = wanted - 1;
    if (script->cap_least > script->cap_most)
        scribe_obstruct(scribe,
                        "the job lowered its memory fraction as it ran, and the trace does not "
                        "say when");
}

/* Ends the script at its failure, where the driver told how much was free. */
static void end_at_failure(struct scribe *scribe, uint64_t reserved, uint64_t room)
{
    struct script *script = scribe->script;
    uint64_t available = script->failure->free;
    if (available == UNKNOWN)
        scribe_obstruct(scribe, "the driver did not say how much was free at the failure");
    room = min_u64(room, reserved + min_u64(available, LARGEST_SIZE));
    surroundings_read(scribe, minus_or_zero(script->capacity, room + scribe->around.other));
    scribe->is_done = true;
}

static void on_tensor_failure(struct scribe *scribe, const struct event *event, bool is_goal)
{
    struct script *script = scribe->script;
    struct allocator *allocator = &scribe->allocator;
    const struct errand *errand = &scribe->errand;
    uint64_t size = conf_round_up(&script->conf, min_u64(event->size, LARGEST_SIZE));
    if (scribe->around.captures) {
        if (is_goal)
            scribe_obstruct(scribe,
                            "the request failed during the capture of a CUDA graph, and the "
                            "trace does not say which graphs share a pool");
        scribe_end_errand(scribe);
        return;
    }
    if (!errand->was_refused)
        scribe_explain_releases(scribe, allocator_segment_size(allocator, size));
    list_failed_requests(scribe, event, size);
    allocator->next_address = FIRST_RANK; /* the trace shows no address */
    uint32_t first = script->failed_requests.items[0];
    if (scribe_take(scribe, script->slot_count, &script->requests.list.items[first],
                    event->torch_reserved))
        scribe_depart(scribe);
    if (!is_goal) {
        scribe_add(scribe, MOVE_ATTEMPT, 0, first);
        script->attempts++;
        script->failed_requests.count = 0;
        scribe_end_errand(scribe);
        return;
    }
    if (errand->was_refused && failure_had_plenty_free(scribe->model->catalog, script->failure))
        scribe_obstruct(scribe, REFUSED_WITH_ROOM);
    scribe->peak_allocated = max_u64(scribe->peak_allocated, event->torch_allocated + size);
    uint64_t room = errand->was_refused ? errand->room + scribe->around.private_bytes : NO_LIMIT;
    uint64_t wanted = allocator->room + scribe->around.private_bytes + allocator->shortfall;
    end_at_failure(scribe, event->torch_reserved, max_u64(room, event->torch_reserved));
    script->margin =
        (int64_t)(min_u64(room, event->torch_reserved + script->failure->free) - wanted);
    if (!errand->was_refused)
        bound_cap(scribe, event->torch_reserved, size);
}

static void on_library_failure(struct scribe *scribe, const struct event *event)
{
    struct script *script = scribe->script;
    scribe_explain_releases(scribe, 0);
    if (script->failure->free >= event->size && script->failure->free != UNKNOWN)
        scribe_obstruct(scribe, REFUSED_WITH_ROOM);
    end_at_failure(scribe, scribe->segment_bytes, NO_LIMIT);
    script->margin = (int64_t)(script->failure->free - min_u64(event->size, LARGEST_SIZE));
}

void scribe_on_failure(struct scribe *scribe, const struct event *event)
{
    const struct failure *goal = scribe->script->failure;
    bool is_goal = goal && event->time == goal->profile.time && event->size == goal->requested &&
                   event->thread == goal->thread && event->flags == goal->flags;
    if (event->flags & FLAG_TENSOR)
        on_tensor_failure(scribe, event, is_goal);
    else if (is_goal)
        on_library_failure(scribe, event);
    else if (event->flags & FLAG_TORCH) /* a release with no OOM hook, whose retries look final */
        scribe_on_refusal(scribe, event);
}

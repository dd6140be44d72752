/* Turns a trace's events into a request log.
 *
 * It also runs each request through the model of the allocator, under the recorded settings and
 * with the answers that the driver gave. If a block lands elsewhere than PyTorch put it, the model
 * has diverged: it does not describe this job, and the log cannot be used. */
#include "core/causes/situation.h"
#include "tools/replay/outside_memory.h"

#define NO_SEGMENTS "the trace does not show the segments that PyTorch's tensors are in"
#define REFUSED_WITH_ROOM "the driver refused a request although it reported enough free memory"

/* PyTorch reports a tensor or an OOM only after the driver calls that it made for it. This gathers
 * those calls until the report comes. */
struct driver_calls {
    uint64_t released, reserved_before;
    bool has_grown, was_refused;
    uint64_t room;              /* the most that can be reserved, going by the refusals */
    VEC(uint32_t) synchronized; /* the slots of pending frees that PyTorch waited for */
    struct event request;       /* its kind is 0 if there was none */
};

struct builder {
    struct request_log *log;
    const struct request_log *blank;
    const struct model *model;
    struct allocator allocator;
    struct ordmap streams; /* numbers, by handle */
    struct ordmap slots;   /* by a block's address */
    struct ordmap waits;   /* a pending block's address, by the CUDA event that it waits for */
    VEC(uint32_t) spare_slots;
    struct driver_calls calls;
    struct address_trend trend;
    struct outside_memory outside;
    uint64_t segment_bytes; /* the model's count, as of the last event */
    uint64_t peak_allocated, peak_reserved, earlier_peak;
    bool is_skipping; /* events before log->first_event */
    bool knows_segment_kind, has_diverged, is_done;
};

static void give_up(struct builder *builder, const char *problem)
{
    if (request_log_is_usable(builder->log))
        text_add(&builder->log->problem, "%s", problem);
}

static void diverge(struct builder *builder)
{
    if (!request_log_is_usable(builder->log))
        return;
    builder->has_diverged = true;
    text_add(&builder->log->problem,
             "replaying the recorded settings does not rebuild the recorded segments, from "
             "{%s s} on: the job may use a private pool or change its settings as it runs, or "
             "this PyTorch has other rules",
             SECONDS(builder->model->time));
}

/* Tensors, and the driver calls that PyTorch makes for them. */

static void track_driver_calls(struct builder *builder, const struct event *event)
{
    const struct device *device = builder->model->devices[builder->log->device];
    struct driver_calls *calls = &builder->calls;
    uint64_t before = builder->segment_bytes, private_before = builder->outside.private_bytes;
    builder->segment_bytes = device ? device->segment_bytes : 0;
    outside_follow(&builder->outside, event);
    if (builder->segment_bytes < before && !calls->released)
        calls->reserved_before = before;
    calls->released += minus_or_zero(before - private_before,
                                     builder->segment_bytes - builder->outside.private_bytes);
    calls->has_grown |= builder->segment_bytes > before;
}

/* The trace has no event for empty_cache(). It shows as the release of all that could be released,
 * with no refusal from the driver. A memory fraction has the same effect when it stands in the way
 * of `wanted` more bytes. The model makes all other releases by itself. */
static void detect_empty_cache(struct builder *builder, uint64_t wanted)
{
    struct driver_calls *calls = &builder->calls;
    if (!calls->released || calls->released != builder->allocator.releasable ||
        builder->allocator.pending_bytes)
        return;
    request_log_add_amount(builder->log, builder->model->time, LOG_EMPTY_CACHE,
                           wanted ? calls->reserved_before + wanted : 0);
    allocator_empty_cache(&builder->allocator);
    calls->released = 0;
}

static void free_slot(struct builder *builder, uint32_t slot)
{
    allocator_free(&builder->allocator, slot);
    request_log_add(builder->log, builder->model->time, LOG_FREE, slot, 0);
    *vec_push(&builder->spare_slots) = slot;
}

static void end_driver_calls(struct builder *builder)
{
    struct driver_calls *calls = &builder->calls;
    vec_each (slot, &calls->synchronized)
        free_slot(builder, *slot);
    calls->synchronized.count = 0;
    *calls = (struct driver_calls){.synchronized = calls->synchronized};
}

/* Lets the model reserve as much as the driver let PyTorch, whose total was then `reserved`. */
static const struct pool_block *allocate_as_recorded(struct builder *builder, uint32_t slot,
                                                     const struct request *request,
                                                     uint64_t reserved)
{
    struct allocator *allocator = &builder->allocator;
    uint64_t in_default_pools = reserved - builder->outside.private_bytes;
    allocator->room = max_u64(in_default_pools, builder->calls.room);
    const struct pool_block *block = allocator_malloc(
        allocator, slot, request->stream, conf_round_up(&allocator->conf, request->most));
    if (allocator->reserved != in_default_pools)
        diverge(builder);
    outside_update_peaks(&builder->outside);
    builder->peak_reserved = max_u64(builder->peak_reserved, reserved);
    return block;
}

/* The size that the program asked for when it got a block of this size, or 0 if it is unknown. */
static uint64_t requested_size(const struct builder *builder, uint64_t block_size)
{
    const struct request_log *log = builder->log;
    const struct event *request = &builder->calls.request;
    /* The first tensor's request event may lie before the checkpoint. */
    if (!log->has_requests || (log->is_wrapped && !log->allocations && !request->kind))
        return 0;
    return minus_or_zero(block_size, request->size);
}

/* The recorded variable may not be what PyTorch went by: a program can set it too late, or set the
 * allocator up by a call. So the first segment decides whether segments are expandable. */
static void learn_segment_kind(struct builder *builder, const struct region *segment)
{
    if (!builder->knows_segment_kind)
        builder->log->conf.expandable = builder->allocator.conf.expandable =
            segment->block.flags & BLOCK_PAGE;
    builder->knows_segment_kind = true;
}

static void add_allocation(struct builder *builder, const struct event *event,
                           const struct region *segment)
{
    struct request_log *log = builder->log;
    struct allocator *allocator = &builder->allocator;
    bool is_new_segment = builder->calls.has_grown && segment->block.address == event->address;
    uint32_t slot = builder->spare_slots.count
                        ? builder->spare_slots.items[--builder->spare_slots.count]
                        : log->slot_count++;
    uint32_t stream = stream_number(&builder->streams, segment->stream);
    uint64_t size = requested_size(builder, event->size);
    struct request request =
        size ? request_exactly(stream, size)
             : request_for_block(allocator, stream, event->size, is_new_segment);
    request.stack = event->stack;
    if (is_new_segment && !allocator->conf.expandable)
        address_trend_add(&builder->trend, event->address, segment->block.size);
    allocator->next_address = event->address;
    const struct pool_block *block =
        allocate_as_recorded(builder, slot, &request, event->torch_reserved);
    if (!block || block->address != event->address || block->size != event->size)
        diverge(builder);
    *(uint32_t *)ordmap_obtain(&builder->slots, event->address) = slot;

    struct recent_request hinted[RECENT_REQUESTS];
    bool needs_guesses = !log->has_requests || log->is_wrapped;
    size_t count =
        needs_guesses ? size_stats_add(&log->size_stats, &request, log->entries.count, hinted) : 0;
    for (size_t i = 0; i < count; i++)
        log->entries.items[hinted[i].entry].operand =
            requests_add(&log->requests, hinted[i].request);
    request_log_add(builder->log, builder->model->time, LOG_ALLOC, slot,
                    requests_add(&log->requests, request));
    log->allocations++;
    if (log->notice)
        log->notice(log->notice_context, builder->model, event);
}

static void on_tensor(struct builder *builder, const struct event *event)
{
    const struct region *segment = model_segment_at(builder->model, event->address);
    if (!segment || !is_block_size(event->size)) {
        give_up(builder, NO_SEGMENTS);
        return;
    }
    learn_segment_kind(builder, segment);
    builder->peak_allocated = max_u64(builder->peak_allocated, event->torch_allocated);
    bool is_private = ordmap_find(&builder->outside.private_segments, segment->block.address);
    bool has_grown = builder->calls.has_grown && !is_private;
    if (!builder->calls.was_refused)
        detect_empty_cache(
            builder, has_grown ? conf_segment_size(&builder->allocator.conf, event->size) : 0);
    if (!is_private)
        add_allocation(builder, event, segment);
    end_driver_calls(builder);
}

static void on_tensor_free(struct builder *builder, const struct event *event)
{
    if (!builder->calls.was_refused)
        detect_empty_cache(builder, 0);
    const uint32_t *slot = ordmap_find(&builder->slots, event->address);
    if (!slot)
        return; /* it is in a private pool */
    if (event->flags & FLAG_PENDING) {
        allocator_defer_free(&builder->allocator, *slot);
        request_log_add(builder->log, builder->model->time, LOG_DEFER_FREE, *slot, 0);
        return;
    }
    free_slot(builder, *slot);
    ordmap_erase(&builder->slots, event->address);
}

static void on_wait_done(struct builder *builder, const struct event *event)
{
    const uint64_t *waiting = ordmap_find(&builder->waits, event->cuda_event);
    uint64_t address = waiting ? *waiting : 0;
    ordmap_erase(&builder->waits, event->cuda_event);
    const uint32_t *slot = ordmap_find(&builder->slots, address);
    if (!slot || ordmap_find(model_table(builder->model, TABLE_TENSORS), address))
        return; /* the block still waits for another stream */
    /* After a refusal PyTorch waits for all pending frees. The model has to get there by itself. */
    if (builder->calls.was_refused) {
        *vec_push(&builder->calls.synchronized) = *slot;
    } else {
        detect_empty_cache(builder, 0);
        free_slot(builder, *slot);
    }
    ordmap_erase(&builder->slots, address);
}

/* Refusals by the driver, and OOMs. */

static void on_refusal(struct builder *builder, const struct event *event)
{
    struct driver_calls *calls = &builder->calls;
    uint64_t unmapped =
        minus_or_zero(builder->outside.direct_bytes, builder->outside.library_bytes);
    uint64_t room = minus_or_zero(builder->segment_bytes + unmapped + event->size,
                                  builder->outside.private_bytes + 1);
    if (!calls->was_refused)
        detect_empty_cache(builder, 0);
    calls->room = calls->was_refused ? min_u64(calls->room, room) : room;
    calls->was_refused = true;
}

/* Leaves it out if that stream's cache could have served it. */
static void add_failed_request(struct builder *builder, uint32_t stream, uint32_t stack,
                               uint64_t size)
{
    struct request_log *log = builder->log;
    if (allocator_find_free(&builder->allocator, stream, size))
        return;
    uint64_t exact = requested_size(builder, size);
    struct request request =
        exact ? request_exactly(stream, exact) : request_rounded_to(&log->conf, stream, size);
    request.stack = stack;
    *vec_push(&log->failed_requests) = requests_add(&log->requests, request);
}

/* Where the trace names no stream, it was any whose cache could not serve it, or else a new one. */
static void list_failed_requests(struct builder *builder, uint32_t stack, uint64_t size)
{
    struct request_log *log = builder->log;
    const struct event *request = &builder->calls.request;
    log->failed_requests.count = 0;
    if (request->kind)
        add_failed_request(builder, stream_number(&builder->streams, request->stream), stack, size);
    if (log->failed_requests.count)
        return;
    for (uint32_t stream = 0; stream < builder->streams.count; stream++)
        add_failed_request(builder, stream, stack, size);
    if (!log->failed_requests.count)
        add_failed_request(builder, (uint32_t)builder->streams.count, stack, size);
}

/* An OOM with no refusal from the driver means that a memory fraction was in the way. Unless the
 * recorded one explains it, the program set its own, between the peak and the failed request. */
static void infer_cap(struct builder *builder, uint64_t reserved, uint64_t size)
{
    struct request_log *log = builder->log;
    uint64_t wanted = reserved + conf_segment_size(&log->conf, size);
    uint64_t cap = conf_cap(&log->conf, log->capacity);
    log->margin = wanted > cap ? (int64_t)(cap - wanted) : MARGIN_UNKNOWN;
    if (wanted > cap)
        return;
    /* The last page of an expandable segment may pass the cap. */
    uint64_t overshoot = log->conf.expandable ? log->conf.large_segment : 0;
    log->cap = (struct bounds){minus_or_zero(builder->peak_reserved, overshoot), wanted - 1};
    if (log->cap.least > log->cap.most)
        give_up(builder,
                "the job lowered its memory fraction as it ran, and the trace does not say when");
}

/* The free memory at the failure is the last reading. */
static void end_at_failure(struct builder *builder, uint64_t reserved, uint64_t room)
{
    uint64_t available = builder->log->failure->free;
    if (available == UNKNOWN)
        give_up(builder, "the driver did not say how much was free at the failure");
    room = min_u64(room, reserved + min_u64(available, LARGEST_SIZE));
    outside_end_interval(&builder->outside, minus_or_zero(builder->log->capacity,
                                                          room + builder->outside.library_bytes));
    builder->is_done = true;
}

static void on_pytorch_oom(struct builder *builder, const struct event *event, bool is_last)
{
    struct request_log *log = builder->log;
    struct allocator *allocator = &builder->allocator;
    bool was_refused = builder->calls.was_refused;
    uint64_t size = conf_round_up(&log->conf, min_u64(event->size, LARGEST_SIZE));
    uint64_t reserved = event->torch_reserved;
    if (builder->outside.open_captures) {
        if (is_last)
            give_up(builder, "the request failed during the capture of a CUDA graph, and the "
                             "trace does not say which graphs share a pool");
        end_driver_calls(builder);
        return;
    }
    if (!was_refused)
        detect_empty_cache(builder, conf_segment_size(&log->conf, size));
    list_failed_requests(builder, event->stack, size);
    allocator->next_address = MIDDLE_KEY; /* a failed request has no recorded address */
    uint32_t first = log->failed_requests.items[0];
    if (allocate_as_recorded(builder, log->slot_count, &log->requests.list.items[first], reserved))
        diverge(builder);
    if (!is_last) {
        request_log_add(builder->log, builder->model->time, LOG_FAILED_ALLOC, 0, first);
        log->caught_ooms++;
        log->failed_requests.count = 0;
        end_driver_calls(builder);
        return;
    }
    if (was_refused && failure_had_plenty_free(builder->model->catalog, log->failure))
        give_up(builder, REFUSED_WITH_ROOM);
    builder->peak_allocated = max_u64(builder->peak_allocated, event->torch_allocated + size);
    uint64_t room = was_refused ? builder->calls.room + builder->outside.private_bytes : NO_LIMIT;
    uint64_t wanted = allocator->room + builder->outside.private_bytes + allocator->shortfall;
    end_at_failure(builder, reserved, max_u64(room, reserved));
    log->margin = (int64_t)(min_u64(room, reserved + log->failure->free) - wanted);
    if (!was_refused)
        infer_cap(builder, reserved, size);
}

static void on_failure(struct builder *builder, const struct event *event)
{
    const struct failure *last = builder->log->failure;
    bool is_last = last && event->time == last->profile.time && event->size == last->requested &&
                   event->thread == last->thread && event->flags == last->flags;
    if (event->flags & FLAG_TENSOR) {
        on_pytorch_oom(builder, event, is_last);
    } else if (is_last) { /* another library's */
        detect_empty_cache(builder, 0);
        if (last->free >= event->size && last->free != UNKNOWN)
            give_up(builder, REFUSED_WITH_ROOM);
        end_at_failure(builder, builder->segment_bytes, NO_LIMIT);
        builder->log->margin = (int64_t)(last->free - min_u64(event->size, LARGEST_SIZE));
    } else if (event->flags & FLAG_TORCH) { /* with no OOM hook, each refusal looks like an OOM */
        on_refusal(builder, event);
    }
}

/* Reading the trace. */

static void add_event(struct builder *builder, const struct event *event)
{
    track_driver_calls(builder, event);
    if (event->kind == EVENT_WAIT_DONE)
        on_wait_done(builder, event);
    else if (event->device != builder->log->device)
        return;
    else if (event->kind == EVENT_TENSOR_ALLOC)
        on_tensor(builder, event);
    else if (event->kind == EVENT_TENSOR_FREE)
        on_tensor_free(builder, event);
    else if (event->kind == EVENT_REQUEST)
        builder->calls.request = *event;
    else if (event->kind == EVENT_WAIT)
        *(uint64_t *)ordmap_obtain(&builder->waits, event->cuda_event) = event->address;
    else if (event->kind == EVENT_RETRY)
        on_refusal(builder, event);
    else if (event->kind == EVENT_FAILURE)
        on_failure(builder, event);
}

static void builder_free(struct builder *builder)
{
    allocator_destroy(&builder->allocator);
    ordmap_clear(&builder->streams);
    ordmap_clear(&builder->slots);
    ordmap_clear(&builder->waits);
    ordmap_clear(&builder->outside.private_segments);
    vec_free(&builder->spare_slots);
    vec_free(&builder->calls.synchronized);
}

static void read_initial_state(struct builder *builder, const struct device *device)
{
    struct request_log *log = builder->log;
    const struct region *region;
    map_each (region, model_table(builder->model, TABLE_SEGMENTS))
        if (region->block.device == device->index)
            learn_segment_kind(builder, region);
    map_each (region, model_table(builder->model, TABLE_WAITS))
        *(uint64_t *)ordmap_obtain(&builder->waits, region->block.address) =
            region->block.pending_address;
    if (model_is_folded(builder->model))
        give_up(builder, "the ring had room only for totals by site, not for each block; a larger "
                         "CUTRACE_SIZE keeps them");
    else if (device->has_tensors && !device_map_is_whole(device))
        give_up(builder, "the trace has PyTorch's totals, but not every block behind them");
    else if (!initial_state_read(&log->initial, builder->model, device->index, &builder->allocator,
                                 &builder->streams, &log->requests))
        give_up(builder, NO_SEGMENTS);
    else
        initial_state_restore(&log->initial, &log->conf, &builder->allocator, NULL);
    vec_each (block, &log->initial.blocks)
        *(uint32_t *)ordmap_obtain(&builder->slots, block->address) = log->slot_count++;
    builder->segment_bytes = builder->peak_reserved = device->segment_bytes;
    builder->peak_allocated = device->tensor_bytes;
    builder->earlier_peak =
        device->has_tensors ? device->watermarks[WATERMARK_PEAK].totals.allocated : 0;
}

/* Forgets all that has been logged, and starts from what the model holds now. */
static void restart(struct builder *builder)
{
    struct request_log *log = builder->log;
    const struct model *model = builder->model;
    const struct device *device = model->devices[builder->blank->device];
    builder_free(builder);
    request_log_free(log);
    *log = *builder->blank;
    log->start_time = model->time;
    *builder = (struct builder){
        .log = log,
        .blank = builder->blank,
        .model = model,
        .allocator = {.conf = log->conf,
                      .capacity = log->capacity,
                      .placement.order = log->ties_by_age ? ORDER_OLDEST_FIRST : ORDER_RECORDED,
                      .cap = NO_LIMIT},
        .streams.item_size = sizeof(uint32_t),
        .slots.item_size = sizeof(uint32_t),
        .waits.item_size = sizeof(uint64_t),
        .is_skipping = model->coverage.events < log->first_event};
    if (device && !builder->is_skipping)
        read_initial_state(builder, device);
    outside_begin(&builder->outside, log, model, &builder->allocator);
}

static void on_checkpoint(void *context)
{
    struct builder *builder = context;
    if (builder->is_done)
        return;
    restart(builder);
    builder->log->is_wrapped = true;
}

static void on_event(void *context, const struct event *event)
{
    struct builder *builder = context;
    struct request_log *log = builder->log;
    const struct coverage *coverage = &builder->model->coverage;
    if (builder->is_skipping) {
        /* Just after a tensor, PyTorch has no driver calls under way. */
        if (coverage->events >= log->first_event && event->kind == EVENT_TENSOR_ALLOC &&
            event->device == log->device) {
            restart(builder);
            log->is_wrapped = log->is_shortened = true;
        }
    } else if (!builder->is_done) {
        /* A gap in the ring can lie before the checkpoint that the trace was loaded from. */
        if (coverage_loss(coverage) == LOSS_EVENTS)
            give_up(builder, EVENTS_LOST);
        if (request_log_is_usable(log))
            add_event(builder, event);
    }
}

/* Only a whole run of plain segments can show the driver's rule. */
static void list_orders(struct request_log *log, const struct address_trend *trend)
{
    enum segment_order order = log->ties_by_age  ? ORDER_OLDEST_FIRST
                               : log->is_wrapped ? ORDER_RANDOM
                                                 : address_trend_order(trend);
    if (order == ORDER_RANDOM) {
        *vec_push(&log->orders) = ORDER_LINUX;
        *vec_push(&log->orders) = ORDER_WINDOWS;
    }
    *vec_push(&log->orders) = order;
}

bool request_log_build(struct request_log *log, const struct request_log *blank,
                       struct trace *trace, uint64_t from)
{
    struct model model = {0};
    struct builder builder = {.log = log, .blank = blank, .model = &model};
    *log = *blank;
    restart(&builder);
    struct follower follower = {
        .resume = on_checkpoint, .see = on_event, .context = &builder, .from = from};
    trace_follow(trace, &model, log->end_time, &follower);
    if (builder.is_skipping)
        give_up(&builder, "the last part of the trace has no tensor on this GPU");
    else if (log->end == ENDS_WITHOUT_OOM)
        outside_end_interval(&builder.outside, UNKNOWN);
    else if (!builder.is_done)
        give_up(&builder, "the ring no longer holds the events that led to the failure");
    list_orders(log, &builder.trend);
    log->peak_reserved = builder.peak_reserved;
    log->earlier_peak_excess = minus_or_zero(builder.earlier_peak, builder.peak_allocated);
    builder_free(&builder);
    model_free(&model);
    return !builder.has_diverged;
}

#include "tools/whatif/scribe.h"

#include "base/units.h"
#include "core/model/fold.h"

#define NO_SEGMENTS "the trace does not show the segments that PyTorch's tensors are in"

enum { MOST_SLOTS = 1 << 28 };

void scribe_add(struct scribe *scribe, enum move_kind kind, uint32_t slot, uint32_t operand)
{
    struct script *script = scribe->script;
    if (script->moves.count % MOVES_PER_TIME == 0)
        *vec_push(&script->times) = scribe->model->time;
    *vec_push(&script->moves) = (struct move){kind, slot % MOST_SLOTS, operand};
}

void scribe_add_amount(struct scribe *scribe, enum move_kind kind, uint64_t amount)
{
    scribe_add(scribe, kind, 0, (uint32_t)scribe->script->amounts.count);
    *vec_push(&scribe->script->amounts) = amount;
}

void scribe_obstruct(struct scribe *scribe, const char *reason)
{
    if (script_is_playable(scribe->script))
        buffer_printf(&scribe->script->obstacle, "%s", reason);
}

void scribe_depart(struct scribe *scribe)
{
    if (!script_is_playable(scribe->script))
        return;
    scribe->has_departed = true;
    buffer_printf(&scribe->script->obstacle,
                  "replaying the recorded settings does not rebuild the recorded segments, from "
                  "%s s on: the job may use a private pool or change its settings as it runs, or "
                  "this PyTorch has other rules",
                  SECONDS(scribe->model->time));
}

static const struct region *segment_at(const struct scribe *scribe, uint64_t address)
{
    const struct ordmap *segments = &scribe->model->tables[TABLE_SEGMENTS];
    const struct region *found = ordmap_before(segments, ordmap_seek(segments, address + 1));
    return found && address - found->block.address < found->block.size ? found : NULL;
}

/* A variable that the program sets may come too late for PyTorch, or never pass through the
 * environment at all, so the segments decide. */
static void learn_kind(struct scribe *scribe, const struct region *segment)
{
    if (!scribe->knows_kind)
        scribe->script->conf.expandable = scribe->allocator.conf.expandable =
            segment->block.flags & BLOCK_PAGE;
    scribe->knows_kind = true;
}

static void give_back(struct scribe *scribe, uint32_t slot)
{
    allocator_give_back(&scribe->allocator, slot);
    scribe_add(scribe, MOVE_GIVE_BACK, slot, 0);
    *vec_push(&scribe->spare_slots) = slot;
}

void scribe_explain_releases(struct scribe *scribe, uint64_t wanted)
{
    struct errand *errand = &scribe->errand;
    if (!errand->released || errand->released != scribe->allocator.releasable ||
        scribe->allocator.pending_count)
        return;
    scribe_add_amount(scribe, MOVE_FLUSH, wanted ? errand->reserved_before + wanted : 0);
    allocator_flush(&scribe->allocator);
    errand->released = 0;
}

void scribe_end_errand(struct scribe *scribe)
{
    struct errand *errand = &scribe->errand;
    vec_each (slot, &errand->synchronized)
        give_back(scribe, *slot);
    errand->synchronized.count = errand->released = 0;
    errand->has_grown = errand->was_refused = false;
    errand->request = (struct event){0};
}

const struct piece *scribe_take(struct scribe *scribe, uint32_t slot, const struct request *request,
                                uint64_t reserved)
{
    struct allocator *allocator = &scribe->allocator;
    reserved -= scribe->around.private_bytes;
    allocator->room = max_u64(reserved, scribe->errand.was_refused ? scribe->errand.room : 0);
    const struct piece *piece = allocator_take(allocator, slot, request->stream,
                                               conf_round_up(&allocator->conf, request->most));
    if (allocator->reserved != reserved)
        scribe_depart(scribe);
    surroundings_observe(scribe);
    scribe->peak_reserved = max_u64(scribe->peak_reserved, reserved + scribe->around.private_bytes);
    return piece;
}

static uint32_t new_slot(struct scribe *scribe)
{
    if (scribe->spare_slots.count)
        return scribe->spare_slots.items[--scribe->spare_slots.count];
    return scribe->script->slot_count++;
}

static void add_take(struct scribe *scribe, uint32_t slot, struct request request)
{
    struct script *script = scribe->script;
    struct neighbour hinted[NEIGHBOURS];
    size_t count = habits_learn(&script->habits, &request, script->moves.count, hinted);
    for (size_t i = 0; i < count; i++)
        script->moves.items[hinted[i].move].operand =
            requests_add(&script->requests, hinted[i].request);
    scribe_add(scribe, MOVE_TAKE, slot, requests_add(&script->requests, request));
    script->allocations++;
}

uint64_t scribe_request_for(const struct scribe *scribe, uint64_t block)
{
    const struct script *script = scribe->script;
    const struct event *request = &scribe->errand.request;
    /* The first one's event may lie before the checkpoint. */
    if (!script->has_requests || (script->is_wrapped && !script->allocations && !request->kind))
        return 0;
    return minus_or_zero(block, request->size);
}

static void on_tensor(struct scribe *scribe, const struct event *event)
{
    const struct region *segment = segment_at(scribe, event->address);
    if (!segment || !is_block_size(event->size)) {
        scribe_obstruct(scribe, NO_SEGMENTS);
        return;
    }
    learn_kind(scribe, segment);
    scribe->peak_allocated = max_u64(scribe->peak_allocated, event->torch_allocated);
    struct allocator *allocator = &scribe->allocator;
    bool is_private = surroundings_own(scribe, segment);
    bool is_new = scribe->errand.has_grown && segment->block.address == event->address;
    bool may_be_cap = scribe->errand.has_grown && !is_private;
    if (!scribe->errand.was_refused)
        scribe_explain_releases(scribe,
                                may_be_cap ? allocator_segment_size(allocator, event->size) : 0);
    if (!is_private) {
        uint32_t slot = new_slot(scribe), stream = stream_number(&scribe->streams, segment->stream);
        uint64_t size = scribe_request_for(scribe, event->size);
        struct request request = size ? request_exactly(stream, size)
                                      : request_behind(allocator, stream, event->size, is_new);
        request.stack = event->stack;
        if (is_new && !allocator->conf.expandable)
            spread_add(&scribe->spread, event->address, segment->block.size);
        allocator->next_address = event->address;
        const struct piece *piece = scribe_take(scribe, slot, &request, event->torch_reserved);
        if (!piece || piece->address != event->address || piece->size != event->size)
            scribe_depart(scribe);
        *(uint32_t *)ordmap_obtain(&scribe->slots, event->address) = slot;
        add_take(scribe, slot, request);
    }
    scribe_end_errand(scribe);
}

static void on_tensor_free(struct scribe *scribe, const struct event *event)
{
    if (!scribe->errand.was_refused)
        scribe_explain_releases(scribe, 0);
    const uint32_t *slot = ordmap_find(&scribe->slots, event->address);
    if (!slot)
        return; /* it is in a private pool */
    if (event->flags & FLAG_PENDING) {
        allocator_defer(&scribe->allocator, *slot);
        scribe_add(scribe, MOVE_DEFER, *slot, 0);
        return;
    }
    give_back(scribe, *slot);
    ordmap_erase(&scribe->slots, event->address);
}

static void on_wait_done(struct scribe *scribe, const struct event *event)
{
    const uint64_t *waiting = ordmap_find(&scribe->waits, event->cuda_event);
    uint64_t address = waiting ? *waiting : 0;
    ordmap_erase(&scribe->waits, event->cuda_event);
    const uint32_t *slot = ordmap_find(&scribe->slots, address);
    if (!slot || ordmap_find(&scribe->model->tables[TABLE_TENSORS], address))
        return;
    /* After a refusal this is the allocator's own flush, which the model has yet to make. */
    if (scribe->errand.was_refused) {
        *vec_push(&scribe->errand.synchronized) = *slot;
    } else {
        scribe_explain_releases(scribe, 0);
        give_back(scribe, *slot);
    }
    ordmap_erase(&scribe->slots, address);
}

static void follow_segments(struct scribe *scribe, const struct event *event)
{
    const struct device *device = scribe->model->devices[scribe->script->device];
    struct errand *errand = &scribe->errand;
    uint64_t before = scribe->segment_bytes, private_before = scribe->around.private_bytes;
    scribe->segment_bytes = device ? device->segment_bytes : 0;
    surroundings_see(scribe, event);
    if (scribe->segment_bytes < before && !errand->released)
        errand->reserved_before = before;
    errand->released += minus_or_zero(before - private_before,
                                      scribe->segment_bytes - scribe->around.private_bytes);
    errand->has_grown |= scribe->segment_bytes > before;
}

static void write_event(struct scribe *scribe, const struct event *event)
{
    follow_segments(scribe, event);
    bool is_here = event->device == scribe->script->device;
    if (event->kind == EVENT_TENSOR_ALLOC && is_here)
        on_tensor(scribe, event);
    else if (event->kind == EVENT_TENSOR_FREE && is_here)
        on_tensor_free(scribe, event);
    else if (event->kind == EVENT_REQUEST && is_here)
        scribe->errand.request = *event;
    else if (event->kind == EVENT_WAIT && is_here)
        *(uint64_t *)ordmap_obtain(&scribe->waits, event->cuda_event) = event->address;
    else if (event->kind == EVENT_WAIT_DONE)
        on_wait_done(scribe, event);
    else if (event->kind == EVENT_RETRY && is_here)
        scribe_on_refusal(scribe, event);
    else if (event->kind == EVENT_FAILURE && is_here)
        scribe_on_failure(scribe, event);
}

static void clear(struct scribe *scribe)
{
    allocator_destroy(&scribe->allocator);
    ordmap_clear(&scribe->streams);
    ordmap_clear(&scribe->slots);
    ordmap_clear(&scribe->waits);
    ordmap_clear(&scribe->around.private_segments);
    vec_free(&scribe->spare_slots);
    vec_free(&scribe->errand.synchronized);
}

static void start(struct scribe *scribe)
{
    struct script *script = scribe->script;
    script_restart(script);
    *scribe = (struct scribe){
        .script = script,
        .model = scribe->model,
        .allocator = {.conf = script->conf,
                      .capacity = script->capacity,
                      .placement.tie = script->ties_by_age ? TIE_OLDER : TIE_RECORDED,
                      .cap = NO_LIMIT},
        .streams.item_size = sizeof(uint32_t),
        .slots.item_size = sizeof(uint32_t),
        .waits.item_size = sizeof(uint64_t)};
}

static void open_from_checkpoint(struct scribe *scribe, const struct device *device)
{
    struct script *script = scribe->script;
    const struct region *region;
    map_each (region, &scribe->model->tables[TABLE_SEGMENTS])
        if (region->block.device == device->index)
            learn_kind(scribe, region);
    map_each (region, &scribe->model->tables[TABLE_WAITS])
        *(uint64_t *)ordmap_obtain(&scribe->waits, region->block.address) =
            region->block.pending_address;
    if (model_is_folded(scribe->model))
        scribe_obstruct(scribe,
                        "the ring had room only for totals by site, not for each block; a larger "
                        "CUTRACE_SIZE keeps them");
    else if (device->has_tensors && !device_map_is_whole(device))
        scribe_obstruct(scribe, "the trace has PyTorch's totals, but not every block behind them");
    else if (!opening_read(&script->opening, scribe->model, device->index, &scribe->allocator,
                           &scribe->streams, &script->requests))
        scribe_obstruct(scribe, NO_SEGMENTS);
    else
        opening_lay(&script->opening, &script->conf, &scribe->allocator, NULL);
    vec_each (block, &script->opening.blocks)
        *(uint32_t *)ordmap_obtain(&scribe->slots, block->address) = script->slot_count++;
    scribe->segment_bytes = scribe->peak_reserved = device->segment_bytes;
    scribe->peak_allocated = device->tensor_bytes;
    scribe->earlier_peak =
        device->has_tensors ? device->watermarks[WATERMARK_PEAK].totals.allocated : 0;
}

static void resume(void *context)
{
    struct scribe *scribe = context;
    if (scribe->is_done)
        return;
    bool is_early = scribe->model->coverage.events < scribe->script->first_event;
    clear(scribe);
    start(scribe);
    scribe->is_waiting = is_early;
    scribe->script->is_wrapped = true;
    scribe->script->start_time = scribe->model->time;
    const struct device *device = scribe->model->devices[scribe->script->device];
    if (device && !is_early)
        open_from_checkpoint(scribe, device);
    surroundings_begin(scribe);
}

/* A script that is shortened starts after a tensor, when the allocator is at rest. */
static void see(void *context, const struct event *event)
{
    struct scribe *scribe = context;
    struct script *script = scribe->script;
    if (!scribe->is_waiting) {
        /* A gap in the ring, before the checkpoint that the trace was loaded from. */
        if (!scribe->is_done && coverage_loss(&scribe->model->coverage) == LOSS_EVENTS)
            scribe_obstruct(scribe, EVENTS_LOST);
        if (!scribe->is_done && script_is_playable(script))
            write_event(scribe, event);
    } else if (scribe->model->coverage.events >= script->first_event &&
               event->kind == EVENT_TENSOR_ALLOC && event->device == script->device) {
        resume(scribe);
        script->is_shortened = true;
    }
}

/* Only a whole run of plain segments can show the driver's rule. */
static void list_ties(struct script *script, const struct spread *spread)
{
    enum tie rule = script->is_wrapped ? TIE_SHUFFLED : spread_rule(spread);
    if (script->ties_by_age)
        rule = TIE_OLDER;
    if (rule == TIE_SHUFFLED) {
        *vec_push(&script->ties) = TIE_LINUX;
        *vec_push(&script->ties) = TIE_WINDOWS;
    }
    *vec_push(&script->ties) = rule;
}

bool scribe_write(struct script *script, struct trace *trace, uint64_t from)
{
    struct model model = {0};
    struct scribe scribe = {.script = script, .model = &model};
    start(&scribe);
    surroundings_begin(&scribe);
    scribe.is_waiting = script->first_event;
    struct follower follower = {.resume = resume, .see = see, .context = &scribe, .from = from};
    trace_follow(trace, &model, script->end_time, &follower);
    if (scribe.is_waiting)
        scribe_obstruct(&scribe, "the last part of the trace has no tensor on this GPU");
    else if (script->goal == GOAL_END)
        surroundings_read(&scribe, UNKNOWN);
    else if (!scribe.is_done)
        scribe_obstruct(&scribe, "the ring no longer holds the events that led to the failure");
    list_ties(script, &scribe.spread);
    script->lost_excess = minus_or_zero(scribe.earlier_peak, scribe.peak_allocated);
    clear(&scribe);
    model_free(&model);
    return !scribe.has_departed;
}

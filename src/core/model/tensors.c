/* The tensor layer: PyTorch's blocks, from their allocation to the end of their last wait. */
#include "core/model/rules.h"

#include "core/model/nursery.h"
#include "core/model/segments.h"

static uint64_t *total_of(struct device *device, const struct block *block)
{
    return block->role == ROLE_PENDING ? &device->pending_bytes : &device->tensor_bytes;
}

static inline void count_out(struct model *model, const struct block *block)
{
    struct device *device = model->devices[block->device];
    *total_of(device, block) -= block->size;
    segments_occupy(model, block, -1);
    watermarks_note_free(device, block);
}

/* `block` is the one after `place`. */
static inline void drop(struct model *model, struct place place, const struct block *block)
{
    count_out(model, block);
    ordmap_remove(&model->tables[TABLE_TENSORS], place);
}

/* Whatever is in the way of `block` was freed unseen. */
static struct place make_way(struct model *model, const struct block *block)
{
    struct ordmap *tensors = &model->tables[TABLE_TENSORS];
    for (;;) {
        struct place place = ordmap_seek(tensors, block->address), earlier = place;
        const struct block *before = ordmap_previous(tensors, &earlier);
        const struct block *after = ordmap_after(tensors, place);
        if (before && block_end(before) > block->address)
            drop(model, earlier, before);
        else if (after && after->address - block->address < max_u64(block->size, 1))
            drop(model, place, after);
        else
            return place;
    }
}

/* The place for `block` in the table, for the caller to fill. */
static inline struct block *enter_in_table(struct model *model, const struct block *block)
{
    struct place place = make_way(model, block);
    return ordmap_insert(&model->tables[TABLE_TENSORS], place, block->address);
}

/* Moves the tensors of the nursery, if there is one, into their table. */
NOINLINE static void tensors_gather(struct model *model)
{
    struct nursery *nursery = model->nursery;
    if (!nursery)
        return;
    for (size_t i = 1; i <= nursery->used; i++) {
        if (nursery->blocks[i].size) {
            *enter_in_table(model, &nursery->blocks[i]) = nursery->blocks[i];
            nursery_remove(nursery, &nursery->blocks[i]);
        }
    }
    nursery->used = nursery->vacant_count = 0;
}

static inline void count_in(struct model *model, struct device *device, const struct block *block)
{
    *total_of(device, block) += block->size;
    if (segments_occupy(model, block, 1) < block->size) {
        tensors_gather(model);
        adopt_range(model, block->address, block->size);
    }
}

void tensors_remove(struct model *model, uint64_t address)
{
    struct place place = ordmap_seek(&model->tables[TABLE_TENSORS], address);
    drop(model, place, ordmap_after(&model->tables[TABLE_TENSORS], place));
}

void tensors_restore(struct model *model, const struct block *tensor)
{
    *enter_in_table(model, tensor) = *tensor;
    model->devices[tensor->device]->tensor_bytes += tensor->size;
    segments_occupy(model, tensor, 1);
}

/* What PyTorch's two totals should be. */
static inline uint64_t expected_allocated(const struct device *device)
{
    return device->tensor_bytes + device->asleep_bytes;
}

static inline uint64_t expected_reserved(const struct device *device)
{
    return device->segment_bytes + device->unmapped_bytes;
}

/* Whether no block can be in the new one's way. A pending one is in neither total. */
static bool is_plain_allocation(const struct model *model, const struct device *device,
                                const struct event *event)
{
    return coverage_is_exact(&model->coverage) && !device->pending_bytes &&
           event->torch_allocated == expected_allocated(device) + event->size;
}

void tensors_begin(struct model *model, struct device *device)
{
    if (device->has_tensors)
        return;
    /* Until now "allocated" meant direct allocations, which from here on are "other". */
    device->has_tensors = model->coverage.saw_tensors = true;
    tensors_gather(model);
    watermarks_forget(device);
    steps_free(&device->steps);
    adopt_requested(model, device);
}

void tensors_reconcile(struct model *model, struct device *device, const struct event *event)
{
    if (device->most_unmapped)
        sleep_reconcile(model, device, event->torch_reserved);
    uint64_t allocated_gap = event->torch_allocated - expected_allocated(device);
    /* PyTorch may count a segment only after another thread's event: it can drop its lock for
     * cudaMalloc. */
    bool confirmed = expected_reserved(device) - event->torch_reserved <= device->fresh_bytes;
    uint64_t reserved_gap = confirmed ? 0 : event->torch_reserved - expected_reserved(device);
    if (allocated_gap != device->allocated_gap ||
        (reserved_gap && !device->reserved_gap && device->segment_bytes))
        model->coverage.mismatches++;
    device->allocated_gap = allocated_gap;
    device->reserved_gap = reserved_gap;
    watermarks_observe(model, device);
}

FLATTEN void on_tensor_alloc(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct device *device = model_device(model, event->device);
    struct block block = new_block(model, event, ROLE_TENSOR);
    tensors_begin(model, device);
    if (device->most_unmapped && sleep_covers(model, &block)) {
        sleep_add_tensor(model, block);
        tensors_reconcile(model, device, event);
        return;
    }
    bool may_wait = model->nursery && is_plain_allocation(model, device, event);
    if (!may_wait)
        tensors_gather(model);
    struct block *home =
        may_wait && block.size ? nursery_admit(model->nursery, block.address) : NULL;
    block_begin(home ? home : enter_in_table(model, &block), model, event, ROLE_TENSOR);
    count_in(model, device, &block);
    model->coverage.recovered += (event->flags & FLAG_RETRIED) != 0;
    tensors_reconcile(model, device, event);
}

static void release(struct model *model, const struct event *event, struct block *pending)
{
    struct place place = ordmap_seek(&model->tables[TABLE_TENSORS], event->address);
    const struct block *block = ordmap_after(&model->tables[TABLE_TENSORS], place);
    if (!block || block->address != event->address) {
        fold_release(model, event, ROLE_TENSOR);
        return;
    }
    if (event->flags & FLAG_COLLECTOR) {
        struct site_stats *stats = steps_site(&model->devices[block->device]->steps, block->stack);
        if (stats)
            stats->collected += block->size;
    }
    if (pending) {
        pending->stack = block->stack;
        pending->born = block->born;
    }
    drop(model, place, block);
}

FLATTEN void on_tensor_free(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct device *device = model_device(model, event->device);
    tensors_begin(model, device);
    if (event->flags & (FLAG_PENDING | FLAG_COLLECTOR))
        tensors_gather(model);
    struct block *young = model->nursery ? nursery_find(model->nursery, event->address) : NULL;
    if (!young && device->asleep_bytes && sleep_remove_tensor(model, event->address)) {
        tensors_reconcile(model, device, event);
        return;
    }
    if (event->flags & FLAG_PENDING) {
        struct block pending = new_block(model, event, ROLE_PENDING);
        release(model, event, &pending);
        *enter_in_table(model, &pending) = pending;
        count_in(model, device, &pending);
    } else if (young) {
        count_out(model, young);
        nursery_remove(model->nursery, young);
    } else {
        release(model, event, NULL);
    }
    tensors_reconcile(model, device, event);
}

/* Whether the model agrees with PyTorch on this device, and no block is pending. */
static bool is_steady(const struct model *model, const struct device *device)
{
    return device->has_tensors && coverage_is_exact(&model->coverage) && !device->pending_bytes &&
           !device->allocated_gap && !device->reserved_gap;
}

/* The two rules above, for what nearly all events are: a young tensor comes or goes inside one
 * segment, and leaves its device steady. False, with nothing changed, for any other. */
static inline bool apply_steadily(struct model *model, struct nursery *nursery,
                                  struct device *device, const struct event *event, bool allocates)
{
    uint64_t change = allocates ? event->size : -event->size;
    struct region *segment = segment_around(model, event->address, event->size);
    if (!segment || event->flags || event->device != device->index ||
        event->torch_allocated != expected_allocated(device) + change ||
        event->torch_reserved != expected_reserved(device))
        return false;
    struct block *block =
        allocates ? nursery_admit(nursery, event->address) : nursery_find(nursery, event->address);
    if (!block || (!allocates && (block->size != event->size || block->device != event->device)))
        return false;
    count_event(model, event);
    if (allocates) {
        block_begin(block, model, event, ROLE_TENSOR);
    } else {
        watermarks_note_free(device, block);
        nursery_remove(nursery, block);
    }
    device->tensor_bytes += change;
    segment_change_use(model, segment, &segment->live, change);
    watermarks_observe(model, device);
    return true;
}

/* These come all through a run, and their rules look at no block. */
static bool event_ignores_tensors(const struct event *event)
{
    return event->kind == EVENT_REQUEST || event->kind == EVENT_HOST_SAMPLE ||
           event->kind == EVENT_FRAME || event->kind == EVENT_SYMBOL || event->kind == EVENT_STACK;
}

/* Returns the event's device if it is steady afterwards. */
NOINLINE static struct device *apply_by_rule(struct model *model, const struct event *event,
                                             model_rule *rule)
{
    count_event(model, event);
    rule(model, event, NULL);
    struct device *device = model->devices[event->device];
    return is_steady(model, device) ? device : NULL;
}

/* False, with nothing changed, for an event whose rule needs the tensors in order. */
static inline bool apply_in_run(struct model *model, struct nursery *nursery,
                                struct device **steady, const struct event *event,
                                const uint8_t *payload)
{
    if (event->kind == EVENT_TENSOR_ALLOC) {
        if (!*steady || !apply_steadily(model, nursery, *steady, event, true))
            *steady = apply_by_rule(model, event, on_tensor_alloc);
        follow_allocation(model, event);
    } else if (event->kind == EVENT_TENSOR_FREE) {
        if (!*steady || !apply_steadily(model, nursery, *steady, event, false))
            *steady = apply_by_rule(model, event, on_tensor_free);
    } else if (event_ignores_tensors(event)) {
        model_apply(model, event, payload);
    } else {
        return false;
    }
    return true;
}

void model_end_run(struct model *model)
{
    tensors_gather(model);
    model->nursery = NULL;
    model->steady = NULL;
}

FLATTEN size_t tensors_apply_run(struct model *model, struct nursery *nursery,
                                 const decoded_list *events, size_t first, uint64_t until)
{
    uint64_t end_time = until < model->interval_end ? until + 1 : model->interval_end;
    const struct decoded_event *next = events->items + first, *end = events->items + events->count;
    struct device *steady = NULL;
    if (model->open_failures)
        return first;
    model->nursery = nursery;
    for (; next < end && next->event.time < end_time; next++) {
        __builtin_prefetch(next + PREFETCHED_EVENTS);
        if (!apply_in_run(model, nursery, &steady, &next->event, next->payload))
            break;
    }
    model_end_run(model);
    return (size_t)(next - events->items);
}

FLATTEN void model_apply_in_run(struct model *model, struct nursery *nursery,
                                const struct event *event, const uint8_t *payload)
{
    model->nursery = nursery;
    if (nursery && event->time < model->interval_end && !model->open_failures &&
        apply_in_run(model, nursery, &model->steady, event, payload))
        return;
    model_end_run(model);
    model_apply(model, event, payload);
}

static struct block *find_pending(const struct model *model, uint64_t address)
{
    struct block *block = ordmap_find(&model->tables[TABLE_TENSORS], address);
    return block && block->role == ROLE_PENDING ? block : NULL;
}

void on_wait(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct block *block = find_pending(model, event->address);
    if (!block)
        return;
    block->waits++;
    struct block *wait = ordmap_obtain(&model->tables[TABLE_WAITS], event->cuda_event);
    *wait = (struct block){.address = event->cuda_event,
                           .pending_address = block->address,
                           .device = block->device,
                           .role = ROLE_WAIT};
}

void on_wait_done(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct block *wait = ordmap_find(&model->tables[TABLE_WAITS], event->cuda_event);
    struct block *block = wait ? find_pending(model, wait->pending_address) : NULL;
    ordmap_erase(&model->tables[TABLE_WAITS], event->cuda_event);
    if (!block || --block->waits)
        return;
    struct device *device = model->devices[block->device];
    drop(model, ordmap_seek(&model->tables[TABLE_TENSORS], block->address), block);
    watermarks_observe(model, device);
}

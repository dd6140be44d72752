/* The rules for PyTorch's tensors, from their allocation to the end of their last wait. */
#include "core/model/rules.h"

#include "core/model/nursery.h"
#include "core/model/segments.h"

/* Adds a block to its device's and its segments' bytes, or with `sign` -1 takes it out. Returns
 * whether segments cover all of it. The block's device and address are passed beside it, since an
 * event gives them sooner: the search for the segment then need not wait for that for the block. */
static inline bool count(struct model *model, struct device *device, uint64_t address,
                         const struct block *block, bool is_pending, uint64_t sign)
{
    uint64_t size = block->size;
    struct region *segment = segment_around(model, address, size);
    *(is_pending ? &device->pending_bytes : &device->tensor_bytes) += sign * size;
    if (!segment || segment->block.device != device->index)
        return segments_occupy(model, block, sign) == size;
    segment_change_use(device, segment, is_pending, sign * size);
    return true;
}

static inline void count_out(struct model *model, struct device *device, uint64_t address,
                             const struct block *block, bool is_pending)
{
    if (block->flags & BLOCK_WEIGHT)
        weights_see_freed(model, block);
    count(model, device, address, block, is_pending, -1);
    block_removed(model, device, block);
}

/* `block` is the one after `place`. */
static void drop(struct model *model, struct place place, const struct block *block)
{
    count_out(model, model->devices[block->device], block->address, block,
              block->role == ROLE_PENDING);
    ordmap_remove(&model->tables[TABLE_TENSORS], place);
}

/* The place for a new tensor in the table, for the caller to fill. Whatever is in its way was freed
 * by an event that the trace lacks. */
NOINLINE static struct block *insert(struct model *model, uint64_t address, uint64_t size)
{
    struct ordmap *tensors = &model->tables[TABLE_TENSORS];
    for (;;) {
        struct place place = ordmap_seek(tensors, address), earlier = place;
        const struct block *before = ordmap_previous(tensors, &earlier);
        const struct block *after = ordmap_after(tensors, place);
        if (before && block_end(before) > address)
            drop(model, earlier, before);
        else if (after && after->address - address < max_u64(size, 1))
            drop(model, place, after);
        else
            return ordmap_insert(tensors, place, address);
    }
}

NOINLINE static void empty_nursery(struct model *model)
{
    struct nursery *nursery = model->nursery;
    for (struct block *block = nursery->blocks + 1; block <= nursery->blocks + nursery->used;
         block++) {
        if (block->size) {
            *insert(model, block->address, block->size) = *block;
            nursery_remove(nursery, block->address, block);
        }
    }
    ASSERT(nursery->vacant_count == nursery->used);
    nursery->used = nursery->vacant_count = 0;
}

const struct ordmap *model_table(const struct model *model, enum table table)
{
    /* Unless the trace is damaged, where a tensor is kept changes nothing that the model says. */
    if (table == TABLE_TENSORS && model->nursery->used)
        empty_nursery((struct model *)model);
    return &model->tables[table];
}

size_t model_block_count(const struct model *model, enum table table)
{
    size_t young = model->nursery->used - model->nursery->vacant_count;
    return model->tables[table].count + (table == TABLE_TENSORS ? young : 0);
}

/* The same as insert(), where a tensor in the nursery may be in the way too. */
NOINLINE static struct block *insert_among_all(struct model *model, uint64_t address, uint64_t size)
{
    empty_nursery(model);
    return insert(model, address, size);
}

static inline void count_in(struct model *model, struct device *device, const struct block *block,
                            bool is_pending)
{
    bool is_covered = count(model, device, block->address, block, is_pending, 1);
    block_added(model, block);
    if (!is_covered)
        adopt_range(model, block->address, block->size);
}

void tensors_remove(struct model *model, uint64_t address)
{
    const struct ordmap *tensors = model_table(model, TABLE_TENSORS);
    struct place place = ordmap_seek(tensors, address);
    ASSERT(ordmap_after(tensors, place));
    drop(model, place, ordmap_after(tensors, place));
}

void tensors_restore(struct model *model, const struct block *tensor)
{
    *insert_among_all(model, tensor->address, tensor->size) = *tensor;
    count(model, model->devices[tensor->device], tensor->address, tensor, false, 1);
    block_added(model, tensor);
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

NOINLINE void tensors_begin(struct model *model, struct device *device)
{
    if (device->has_tensors)
        return;
    /* Until now "allocated" meant direct allocations, which from here on are "other". */
    device->has_tensors = model->coverage.saw_tensors = true;
    watermarks_forget(device);
    steps_free(&device->steps);
    adopt_requested(model, device);
}

static inline struct device *tensor_device(struct model *model, const struct event *event)
{
    struct device *device = model_device(model, event->device);
    if (!device->has_tensors)
        tensors_begin(model, device);
    return device;
}

void tensors_reconcile(struct model *model, struct device *device, const struct event *event)
{
    if (device->most_unmapped)
        sleep_reconcile(model, device, event->torch_reserved);
    uint64_t allocated_gap = event->torch_allocated - expected_allocated(device);
    uint64_t reserved_gap = event->torch_reserved - expected_reserved(device);
    if (allocated_gap | reserved_gap | device->allocated_gap | device->reserved_gap) {
        /* PyTorch may count a segment only after another thread's event: it can drop its lock for
         * cudaMalloc. */
        if (-reserved_gap <= device->fresh_bytes)
            reserved_gap = 0;
        if (allocated_gap != device->allocated_gap ||
            (reserved_gap && !device->reserved_gap && device->segment_bytes))
            model->coverage.mismatches++;
        device->allocated_gap = allocated_gap;
        device->reserved_gap = reserved_gap;
    }
    watermarks_observe(model, device);
}

/* The place for the tensor that `event` allocates. While every total has agreed, no block can be in
 * its way, so it need not be put in order yet. A pending block is in neither total. If a damaged
 * trace has one there all the same, an observer must hear of its end within this event. */
static inline struct block *place_for(struct model *model, const struct device *device,
                                      const struct event *event)
{
    if (!coverage_is_exact(&model->coverage) || device->pending_bytes || !event->size ||
        event->torch_allocated != expected_allocated(device) + event->size ||
        nursery_is_full(model->nursery) || model->observer)
        return insert_among_all(model, event->address, event->size);
    struct block *block = nursery_admit(model->nursery, event->address);
    return block ? block : insert(model, event->address, event->size);
}

FLATTEN void on_tensor_alloc(struct model *model, const struct event *event)
{
    struct device *device = tensor_device(model, event);
    if (!device->most_unmapped || !sleep_takes_tensor(model, event)) {
        struct block *block = place_for(model, device, event);
        block_begin(block, model, event, ROLE_TENSOR);
        device->newest_tensor = event->address;
        count_in(model, device, block, false);
        if (event->flags & FLAG_RETRIED)
            model->coverage.recovered++;
    }
    tensors_reconcile(model, device, event);
    follow_allocation(model, device, event);
}

/* Any free but that of a tensor in the nursery with nothing more to record. */
NOINLINE static void release(struct model *model, struct device *device, const struct event *event)
{
    if (device->asleep_bytes && sleep_remove_tensor(model, event->address))
        return;
    if (event->flags & (FLAG_PENDING | FLAG_COLLECTOR) ||
        nursery_find(model->nursery, event->address))
        empty_nursery(model);
    struct block pending = new_block(model, event, ROLE_PENDING);
    struct place place = ordmap_seek(&model->tables[TABLE_TENSORS], event->address);
    const struct block *block = ordmap_after(&model->tables[TABLE_TENSORS], place);
    if (block && block->address == event->address) {
        if (event->flags & FLAG_COLLECTOR)
            walks_see_collected(model, block);
        pending.stack = block->stack;
        pending.label = block->label;
        pending.module = block->module;
        pending.born = block->born;
        drop(model, place, block);
    } else {
        fold_release(model, event, ROLE_TENSOR);
    }
    if (event->flags & FLAG_PENDING) {
        *insert(model, pending.address, pending.size) = pending;
        count_in(model, device, &pending, true);
    }
}

FLATTEN void on_tensor_free(struct model *model, const struct event *event)
{
    struct device *device = tensor_device(model, event);
    if (event->thread != device->steps.updates.backward_thread &&
        updates_are_due(&device->steps.updates))
        gradients_see_free(model, device, event->address);
    struct block *young = nursery_find(model->nursery, event->address);
    if (young && young->device == event->device &&
        !(event->flags & (FLAG_PENDING | FLAG_COLLECTOR))) {
        count_out(model, device, event->address, young, false);
        nursery_remove(model->nursery, event->address, young);
    } else {
        release(model, device, event);
    }
    tensors_reconcile(model, device, event);
}

FLATTEN size_t tensors_apply(struct model *model, const struct event *events, size_t count)
{
    const struct event *event = events;
    for (; event < events + count && event->time < model->interval_end; event++) {
        if (event->kind == EVENT_TENSOR_ALLOC) {
            begin_event(model, event);
            on_tensor_alloc(model, event);
        } else if (event->kind == EVENT_TENSOR_FREE) {
            begin_event(model, event);
            on_tensor_free(model, event);
        } else {
            break;
        }
    }
    return (size_t)(event - events);
}

void model_describe_free(const struct model *model, struct event *event)
{
    const struct block *block = NULL;
    if (event->kind == EVENT_TENSOR_FREE) {
        if ((block = nursery_find(model->nursery, event->address)) ||
            (block = ordmap_find(&model->tables[TABLE_TENSORS], event->address)) ||
            (block = ordmap_find(&model->tables[TABLE_ASLEEP], event->address)))
            event->stack = block->stack;
    } else if (event->kind == EVENT_FREE &&
               (block = ordmap_find(&model->tables[TABLE_DIRECT], event->address))) {
        event->stack = block->stack;
        event->size = block->size;
        event->device = block->device;
        event->owner = block->owner;
    }
}

/* The nursery holds no pending block. */
static struct block *find_pending(const struct model *model, uint64_t address)
{
    struct block *block = ordmap_find(&model->tables[TABLE_TENSORS], address);
    return block && block->role == ROLE_PENDING ? block : NULL;
}

void on_wait(struct model *model, const struct event *event)
{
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

void on_wait_done(struct model *model, const struct event *event)
{
    struct block *wait = ordmap_find(&model->tables[TABLE_WAITS], event->cuda_event);
    struct block *block = wait ? find_pending(model, wait->pending_address) : NULL;
    ordmap_erase(&model->tables[TABLE_WAITS], event->cuda_event);
    if (!block || --block->waits)
        return;
    struct device *device = model->devices[block->device];
    drop(model, ordmap_seek(&model->tables[TABLE_TENSORS], block->address), block);
    watermarks_observe(model, device);
}

/* The rules that turn events into state, and what they ask of each other. Only the model's own
 * files and core/checkpoint include this. */
#pragma once

#include "core/model/state.h"

/* One function for each kind of event. */
typedef void model_rule(struct model *model, const struct event *event);
typedef void payload_rule(struct model *model, const struct event *event, const uint8_t *payload);

model_rule on_tensor_alloc, on_tensor_free, on_wait, on_wait_done;
model_rule on_alloc, on_free, on_undo, on_pool, on_pool_destroy, on_context_end;
model_rule on_handle_create, on_handle_retain, on_handle_release, on_map, on_unmap;
model_rule on_retry, on_capture, on_device_sample, on_peer, on_step, on_holder, on_walk;
payload_rule on_failure, on_range;

struct device *model_add_device(struct model *model, uint16_t index);

static inline struct device *model_device(struct model *model, uint16_t index)
{
    return model->devices[index] ? model->devices[index] : model_add_device(model, index);
}

/* Comes before each event's rule. */
static inline void begin_event(struct model *model, const struct event *event)
{
    model->time = event->time;
    model->serial++;
    model->coverage.events += event_is_counted(event);
}

static inline uint64_t block_end(const struct block *block)
{
    return block->address + block->size;
}

/* Member by member: a copy of a whole block would wait for the stores that made it. */
static inline void block_begin(struct block *block, const struct model *model,
                               const struct event *event, enum role role)
{
    block->address = event->address;
    block->size = event->size;
    block->serial = model->serial;
    block->born = event->time;
    block->link = 0;
    block->stack = event->stack;
    block->label = event->label;
    block->module = event->module;
    block->device = event->device;
    block->role = role;
    block->flags = (event->flags & FLAG_TORCH ? BLOCK_TORCH : 0) |
                   (model->captures && role != ROLE_TENSOR ? BLOCK_CAPTURED : 0);
}

static inline struct block new_block(const struct model *model, const struct event *event,
                                     enum role role)
{
    struct block block;
    block_begin(&block, model, event, role);
    return block;
}

/* The gap before the first block of `table` that ends after `address`. */
static inline struct place seek_overlap(const struct ordmap *table, uint64_t address)
{
    struct place place = ordmap_seek(table, address + 1), earlier = place;
    const struct block *before = ordmap_previous(table, &earlier);
    return before && block_end(before) > address ? earlier : place;
}

/* The first block of `table` that overlaps `range`, or NULL. */
static inline struct block *first_overlap(const struct model *model, enum table table,
                                          const struct block *range)
{
    if (block_end(range) < range->address) /* only a damaged trace has such a block */
        return NULL;
    const struct ordmap *blocks = model_table(model, table);
    struct block *block = ordmap_after(blocks, seek_overlap(blocks, range->address));
    return block && block->address < block_end(range) ? block : NULL;
}

static inline void store_region(struct model *model, enum table table, const struct region *region)
{
    ASSERT(table != TABLE_TENSORS);
    *(struct region *)ordmap_obtain(&model->tables[table], region->block.address) = *region;
}

/* watermarks.c */
void watermarks_keep_freed(struct device *device, const struct block *block);
void watermarks_move(struct model *model, struct device *device);
void watermarks_forget(struct device *device);

/* Every rule calls these as a block starts and stops counting in its device's totals. */
static inline void block_added(const struct model *model, const struct block *block)
{
    if (model->observer)
        model->observer->added(model->observer->context, block);
}

static inline void block_removed(const struct model *model, struct device *device,
                                 const struct block *block)
{
    if (block->serial <= device->newest_watermark)
        watermarks_keep_freed(device, block);
    if (model->observer)
        model->observer->removed(model->observer->context, block);
}

/* Call this once an event has changed a device. */
static inline void watermarks_observe(struct model *model, struct device *device)
{
    struct totals now = device_totals(device);
    const struct watermark *watermarks = device->watermarks;
    device->changed = model->time;
    if (!device->interval_open || now.allocated > watermarks[WATERMARK_HIGH].totals.allocated ||
        now.allocated < watermarks[WATERMARK_LOW].totals.allocated ||
        now.reserved > watermarks[WATERMARK_RESERVED].totals.reserved)
        watermarks_move(model, device);
}

/* tensors.c */
/* Applies the tensors' events at the start of `events`, up to the end of the timeline's interval,
 * and returns their number. No failure may be open. */
size_t tensors_apply(struct model *model, const struct event *events, size_t count);
/* Takes PyTorch's own totals from `event`, and keeps what the known blocks lack of them. */
void tensors_reconcile(struct model *model, struct device *device, const struct event *event);
void tensors_begin(struct model *model, struct device *device);
/* For a tensor that goes or comes with no event of its own. */
void tensors_remove(struct model *model, uint64_t address);
void tensors_restore(struct model *model, const struct block *tensor);

/* driver.c: turns direct allocations and mappings into PyTorch's segments. */
void adopt_range(struct model *model, uint64_t address, uint64_t size);
void adopt_requested(struct model *model, const struct device *device);
void pool_change_use(struct model *model, uint64_t pool, uint64_t difference);

/* sleep.c */
/* Call this before a segment is removed for an unmapping that PyTorch did not make. */
void sleep_begin(struct model *model, struct region segment);
/* Call this once there is memory at `range` again. */
void sleep_end(struct model *model, const struct block *range);
/* Whether a new mapping gives PyTorch a segment back. */
bool sleep_awaits(const struct model *model, const struct block *mapping);
/* Whether the tensor's pages were mapped by another allocator than PyTorch's. */
bool sleep_may_come(const struct model *model, const struct block *tensor);
/* Adds a new tensor as asleep, if its pages are unmapped. */
bool sleep_takes_tensor(struct model *model, const struct event *event);
bool sleep_remove_tensor(struct model *model, uint64_t address);
/* `reserved` is PyTorch's total. */
void sleep_reconcile(struct model *model, struct device *device, uint64_t reserved);

/* walks.c: Python's cycle collector frees this tensor. */
void walks_see_collected(struct model *model, const struct block *tensor);

/* weights.c: for a free, while an update is due, by another thread than the backward pass's. */
void gradients_see_free(struct model *model, struct device *device, uint64_t address);
/* For a new tensor whose frames say that it is a weight, and before one is freed. */
void weights_see_made(struct model *model, uint64_t address);
void weights_see_freed(struct model *model, const struct block *weight);

/* annotations.c: sees each change of a device while a range is open. */
void ranges_observe(struct model *model, const struct device *device);

/* pressure.c: notes the site of the largest pending block. */
void pressure_note_pending(const struct model *model, struct device *device);

/* fold.c */
/* Whether the block is a tensor or a direct allocation, the two roles that fold. */
static inline bool block_can_fold(const struct block *block)
{
    return block->role == ROLE_TENSOR || block->role == ROLE_DIRECT;
}

/* Adds a block to its site's total in `folds`, a map of struct region. */
void fold_add(struct ordmap *folds, struct block block);
/* Takes a freed block out of its site's total; false if there is no such total. */
bool fold_release(struct model *model, const struct event *event, enum role role);

/* failures.c: sees every event while a failure is open. */
void failures_follow(struct model *model, const struct event *event);
void failures_free(struct model *model);

/* processes.c: `processes` is the rest of a failure's payload, from this process's pid. */
void failure_find_this_process(struct failure *failure, struct cursor processes);

/* The end of each rule for an allocation. */
static inline void follow_allocation(struct model *model, struct device *device,
                                     const struct event *event)
{
    model->allocations_since_failure++;
    if (model->annotations.open.count)
        ranges_observe(model, device);
    if (model->lacks_steps || (device->has_tensors && event->kind != EVENT_TENSOR_ALLOC))
        return;
    struct allocation allocation = {.stack = event->stack,
                                    .label = event->label,
                                    .thread = event->thread,
                                    .time = event->time,
                                    .size = event->size,
                                    .level = device_totals(device).allocated};
    if (!device->steps.allocations)
        steps_mark(&device->steps, model->annotations.steps, event->time, 0);
    device->pressure.retrying = false;
    enum phase phase = steps_see(&device->steps, model->catalog, &allocation);
    if (phase == PHASE_SETUP || phase == PHASE_LOAD)
        weights_see_made(model, event->address);
}

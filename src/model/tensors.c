/* The tensor layer: PyTorch's blocks, and how they fill its segments. */
#include "model/rules.h"

#include "model/layout.h"
#include "model/nursery.h"

/* For the code that nearly every event takes. */
#define FLATTEN __attribute__((flatten))

static uint64_t overlap(const struct block *a, const struct block *b)
{
    uint64_t start = max_u64(a->address, b->address), end = min_u64(block_end(a), block_end(b));
    return minus_or_zero(end, start);
}

static uint64_t *use_of(struct region *segment, const struct block *block)
{
    return block->role == ROLE_PENDING ? &segment->pending : &segment->live;
}

static inline void change_use(struct model *model, struct region *segment,
                              const struct block *block, uint64_t bytes)
{
    struct device *device = model->devices[segment->block.device];
    device->stranded_bytes -= segment_stranded(segment);
    *use_of(segment, block) += bytes;
    device->stranded_bytes += segment_stranded(segment);
    segment->hole_state = HOLE_CHANGING;
    if (segment->block.flags & BLOCK_FRESH) {
        segment->block.flags &= ~BLOCK_FRESH;
        device->fresh_bytes -= segment->block.size;
    }
}

/* No segment is smaller than 2 MiB. */
static struct region **recent_segment(struct model *model, uint64_t address)
{
    return &model->recent_segments[(address >> 21) * 0x9e3779b97f4a7c15 /
                                   (UINT64_MAX / RECENT_SEGMENTS + 1)];
}

__attribute__((noinline)) static uint64_t occupy_each(struct model *model,
                                                      const struct block *block, uint64_t sign)
{
    const struct ordmap *segments = &model->tables[TABLE_SEGMENTS];
    struct place place = seek_overlap(segments, block->address);
    uint64_t covered = 0;
    for (struct region *segment;
         covered < block->size && (segment = ordmap_next(segments, &place));) {
        uint64_t bytes = overlap(&segment->block, block);
        if (!bytes)
            break;
        if (!covered)
            *recent_segment(model, block->address) = segment;
        change_use(model, segment, block, sign * bytes);
        covered += bytes;
    }
    return covered;
}

/* Adds a block to the segments under it, or with `sign` -1 takes it out. Returns the bytes of it
 * that segments cover. */
static inline uint64_t occupy(struct model *model, const struct block *block, uint64_t sign)
{
    struct region *segment = *recent_segment(model, block->address);
    uint64_t offset = segment ? block->address - segment->block.address : 0;
    if (!segment || offset >= segment->block.size ||
        block->size - 1 >= segment->block.size - offset)
        return occupy_each(model, block, sign);
    change_use(model, segment, block, sign * block->size);
    return block->size;
}

static void count_use(const struct model *model, struct region *segment)
{
    const struct ordmap *tensors = &model->tables[TABLE_TENSORS];
    struct place place = seek_overlap(tensors, segment->block.address);
    segment->live = segment->pending = 0;
    for (struct block *block;
         (block = ordmap_next(tensors, &place)) && overlap(block, &segment->block);)
        *use_of(segment, block) += overlap(block, &segment->block);
}

void segments_recount(struct model *model)
{
    struct region *segment;
    map_each (segment, &model->tables[TABLE_SEGMENTS]) {
        count_use(model, segment);
        model->devices[segment->block.device]->stranded_bytes += segment_stranded(segment);
    }
}

void segment_remove(struct model *model, uint64_t address)
{
    struct region *segment = ordmap_find(&model->tables[TABLE_SEGMENTS], address);
    if (!segment)
        return;
    struct device *device = model->devices[segment->block.device];
    device->segment_bytes -= segment->block.size;
    device->stranded_bytes -= segment_stranded(segment);
    device->fresh_bytes -= segment->block.flags & BLOCK_FRESH ? segment->block.size : 0;
    marks_bury(device, &segment->block);
    ordmap_erase(&model->tables[TABLE_SEGMENTS], address);
    memset(model->recent_segments, 0, sizeof model->recent_segments);
}

void segment_add(struct model *model, struct region segment)
{
    struct ordmap *segments = &model->tables[TABLE_SEGMENTS];
    /* Only a lost free leaves a segment in the way. */
    for (struct block *old;
         (old = ordmap_after(segments, seek_overlap(segments, segment.block.address))) &&
         overlap(old, &segment.block);)
        segment_remove(model, old->address);

    count_use(model, &segment);
    segment.block.role = ROLE_SEGMENT;
    segment.hole_state = HOLE_CHANGING;
    segment.block.serial = model->serial;
    struct device *device = model_device(model, segment.block.device);
    if (!segment.live && !segment.pending) {
        segment.block.flags |= BLOCK_FRESH;
        device->fresh_bytes += segment.block.size;
    }
    device->segment_bytes += segment.block.size;
    device->stranded_bytes += segment_stranded(&segment);
    *(struct region *)ordmap_obtain(segments, segment.block.address) = segment;
    memset(model->recent_segments, 0, sizeof model->recent_segments);
}

static uint64_t *total_of(struct device *device, const struct block *block)
{
    return block->role == ROLE_PENDING ? &device->pending_bytes : &device->tensor_bytes;
}

static inline void count_out(struct model *model, const struct block *block)
{
    struct device *device = model->devices[block->device];
    *total_of(device, block) -= block->size;
    occupy(model, block, -1);
    marks_bury(device, block);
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
__attribute__((noinline)) static void tensors_gather(struct model *model)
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
    if (occupy(model, block, 1) < block->size) {
        tensors_gather(model);
        adopt_range(model, block->address, block->size);
    }
}

/* Whether no block can be in the new one's way. A pending one is in neither total. */
static bool is_plain_allocation(const struct model *model, const struct device *device,
                                const struct event *event)
{
    return coverage_is_exact(&model->coverage) && !device->pending_bytes &&
           event->a == device->tensor_bytes + event->size;
}

void tensors_begin(struct model *model, struct device *device)
{
    if (device->has_tensors)
        return;
    /* Until now "allocated" meant direct allocations, which from here on are "other". */
    device->has_tensors = model->coverage.saw_tensors = true;
    tensors_gather(model);
    marks_forget(device);
    steps_free(&device->steps);
    adopt_requested(model, device);
}

void tensors_reconcile(struct model *model, struct device *device, const struct event *event)
{
    uint64_t allocated_gap = event->a - device->tensor_bytes;
    /* PyTorch may count a segment only after another thread's event: it can drop its lock for
     * cudaMalloc. */
    bool confirmed = device->segment_bytes - event->b <= device->fresh_bytes;
    uint64_t reserved_gap = confirmed ? 0 : event->b - device->segment_bytes;
    if (allocated_gap != device->allocated_gap ||
        (reserved_gap && !device->reserved_gap && device->segment_bytes))
        model->coverage.mismatches++;
    device->allocated_gap = allocated_gap;
    device->reserved_gap = reserved_gap;
    marks_observe(model, device);
}

FLATTEN void on_tensor_alloc(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct device *device = model_device(model, event->device);
    struct block block = new_block(model, event, ROLE_TENSOR);
    tensors_begin(model, device);
    bool may_wait = model->nursery && is_plain_allocation(model, device, event);
    if (!may_wait)
        tensors_gather(model);
    struct block *home = may_wait ? nursery_admit(model->nursery, &block) : NULL;
    home = home ? home : enter_in_table(model, &block);
    *home = new_block(model, event, ROLE_TENSOR); /* a copy would wait for `block`'s stores */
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
        struct habit *habit = steps_habit(&model->devices[block->device]->steps, block->stack);
        if (habit)
            habit->collected += block->size;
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

FLATTEN size_t tensors_apply_run(struct model *model, struct nursery *nursery,
                                 const decoded_list *events, size_t first, uint64_t until)
{
    enum { LOOK_AHEAD = 4 };
    uint64_t end_time = until < model->interval_end ? until + 1 : model->interval_end;
    const struct decoded_event *next = events->items + first, *end = events->items + events->count;
    if (model->open_failure)
        return first;
    model->nursery = nursery;
    for (; next < end && next->event.time < end_time; next++) {
        const struct event *event = &next->event;
        __builtin_prefetch(next + PREFETCHED_EVENTS);
        if (end - next > LOOK_AHEAD)
            __builtin_prefetch(nursery_cell(nursery, next[LOOK_AHEAD].event.address));
        if (event->kind == EVENT_TENSOR_ALLOC) {
            count_event(model, event);
            on_tensor_alloc(model, event, NULL);
            follow_allocation(model, event);
        } else if (event->kind == EVENT_TENSOR_FREE) {
            count_event(model, event);
            on_tensor_free(model, event, NULL);
        } else if (event->kind == EVENT_REQUEST) {
            count_event(model, event);
        } else {
            break;
        }
    }
    tensors_gather(model);
    model->nursery = NULL;
    return (size_t)(next - events->items);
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
    block->link++;
    struct block *wait = ordmap_obtain(&model->tables[TABLE_WAITS], event->a);
    *wait = (struct block){
        .address = event->a, .link = block->address, .device = block->device, .role = ROLE_WAIT};
}

void on_wait_done(struct model *model, const struct event *event, const uint8_t *payload)
{
    (void)payload;
    struct block *wait = ordmap_find(&model->tables[TABLE_WAITS], event->a);
    struct block *block = wait ? find_pending(model, wait->link) : NULL;
    ordmap_erase(&model->tables[TABLE_WAITS], event->a);
    if (!block || --block->link)
        return;
    struct device *device = model->devices[block->device];
    drop(model, ordmap_seek(&model->tables[TABLE_TENSORS], block->address), block);
    marks_observe(model, device);
}

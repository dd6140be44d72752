/* The rules for the driver's memory: plain allocations, pools and virtual memory. Each is direct
 * memory until PyTorch turns out to own it, when it is adopted as a segment. */
#include "core/model/rules.h"

#include "core/model/segments.h"
#include "core/pytorch/conf.h"

enum { MAX_UNDOS = 1024 };

static struct region *find(const struct model *model, enum table table, uint64_t key)
{
    return ordmap_find(&model->tables[table], key);
}

static struct region new_region(struct model *model, const struct event *event, enum role role)
{
    model->coverage.saw_driver |= !coverage_has(&model->coverage, TROUBLE_SNAPSHOT);
    model_device(model, event->device);
    return (struct region){.block = new_block(model, event, role), .stream = event->stream};
}

static struct device *device_of(const struct model *model, const struct region *region)
{
    return model->devices[region->block.device];
}

static void begin_counting(struct model *model, struct region *region)
{
    region->block.serial = model->serial;
    device_of(model, region)->direct_bytes += region->block.size;
    block_added(model, &region->block);
}

static void stop_counting(struct model *model, const struct region *region)
{
    device_of(model, region)->direct_bytes -= region->block.size;
    block_removed(model, device_of(model, region), &region->block);
}

static uint64_t pool_idle(const struct region *pool)
{
    return minus_or_zero(pool->block.size, pool->live);
}

static void pool_update(struct model *model, struct region *pool, uint64_t reserved, uint64_t used)
{
    struct device *device = device_of(model, pool);
    bool destroyed = pool->block.flags & BLOCK_DESTROYED;
    device->pool_idle_bytes -= pool_idle(pool);
    pool->live = used;
    pool->block.size = destroyed && !used ? 0 : reserved;
    device->pool_idle_bytes += pool_idle(pool);
    if (destroyed && !used)
        ordmap_erase(&model->tables[TABLE_POOLS], pool->block.address);
}

void pool_change_use(struct model *model, uint64_t handle, uint64_t difference)
{
    struct region *pool = handle ? find(model, TABLE_POOLS, handle) : NULL;
    if (pool)
        pool_update(model, pool, pool->block.size, pool->live + difference);
}

void on_pool(struct model *model, const struct event *event)
{
    struct region *pool = find(model, TABLE_POOLS, event->address);
    if (!pool) {
        struct region added = new_region(model, event, ROLE_POOL);
        added.block.size = 0;
        store_region(model, TABLE_POOLS, &added);
        pool = find(model, TABLE_POOLS, event->address);
    }
    pool->block.flags &= ~BLOCK_DESTROYED;
    pool_update(model, pool, event->size, pool->live);
    watermarks_observe(model, device_of(model, pool));
}

void on_pool_destroy(struct model *model, const struct event *event)
{
    struct region *pool = find(model, TABLE_POOLS, event->address);
    if (!pool)
        return;
    struct device *device = device_of(model, pool);
    pool->block.flags |= BLOCK_DESTROYED;
    pool_update(model, pool, pool->block.size, pool->live);
    watermarks_observe(model, device);
}

static void direct_remove(struct model *model, uint64_t address)
{
    struct region *direct = find(model, TABLE_DIRECT, address);
    if (!direct)
        return;
    stop_counting(model, direct);
    pool_change_use(model, direct->block.owner, -direct->block.size);
    ordmap_erase(&model->tables[TABLE_DIRECT], address);
}

static void direct_add(struct model *model, struct region direct)
{
    direct_remove(model, direct.block.address);
    segment_remove(model, direct.block.address);
    begin_counting(model, &direct);
    pool_change_use(model, direct.block.owner, direct.block.size);
    store_region(model, TABLE_DIRECT, &direct);
    if (!(direct.block.flags & BLOCK_OPAQUE))
        sleep_end(model, &direct.block);
}

static void adopt_direct(struct model *model, struct region direct)
{
    direct_remove(model, direct.block.address);
    segment_add(model, direct);
}

static void adopt_mapping(struct model *model, struct region mapping)
{
    if (find(model, TABLE_SEGMENTS, mapping.block.address))
        return;
    struct region *handle = find(model, TABLE_HANDLES, mapping.block.handle);
    if (handle && !(handle->block.flags & BLOCK_ADOPTED)) {
        stop_counting(model, handle);
        handle->block.flags |= BLOCK_ADOPTED;
    }
    mapping.block.flags |= BLOCK_PAGE;
    mapping.block.owner = 0;
    segment_add(model, mapping);
}

/* Tensors in managed or pinned memory stay without a segment: that memory is kept apart. */
static bool is_gpu_range(const struct region *region)
{
    return is_gpu(region->block.device) && !(region->block.flags & BLOCK_OPAQUE);
}

void adopt_range(struct model *model, uint64_t address, uint64_t size)
{
    const struct ordmap *directs = &model->tables[TABLE_DIRECT];
    const struct ordmap *mappings = &model->tables[TABLE_MAPPINGS];
    struct region *region = ordmap_after(directs, seek_overlap(directs, address));
    if (region && region->block.address <= address && is_gpu_range(region))
        adopt_direct(model, *region);
    struct place place = seek_overlap(mappings, address);
    while ((region = ordmap_next(mappings, &place)) && region->block.address < address + size)
        if (is_gpu_range(region))
            adopt_mapping(model, *region);
}

static bool bypasses_cache(const struct catalog *catalog, uint32_t id)
{
    const struct stack *stack = catalog_stack(catalog, id);
    size_t count = 0;
    for (size_t i = 0; stack && i < stack->native_count && count < 2; i++) {
        const struct frame *frame = stack_frame(catalog, stack, i);
        count += frame && is_allocator_library(frame->file);
    }
    return cache_is_off(NULL, count);
}

static bool is_adoptable(const struct model *model, const struct region *region)
{
    return region->block.flags & BLOCK_TORCH && device_of(model, region)->has_tensors &&
           !bypasses_cache(model->catalog, region->block.stack);
}

void adopt_requested(struct model *model, const struct device *device)
{
    AUTO_FREE VEC(struct region) requested = {0};
    struct region *region;
    map_each (region, &model->tables[TABLE_DIRECT])
        if (region->block.device == device->index && is_adoptable(model, region))
            *vec_push(&requested) = *region;
    vec_each (direct, &requested)
        adopt_direct(model, *direct);
    map_each (region, &model->tables[TABLE_MAPPINGS])
        if (region->block.device == device->index && is_adoptable(model, region))
            adopt_mapping(model, *region);
}

void on_alloc(struct model *model, const struct event *event)
{
    struct region region = new_region(model, event, ROLE_DIRECT);
    region.block.owner = event->owner;
    model->coverage.recovered += (event->flags & FLAG_RETRIED) != 0;
    if (event->flags & FLAG_OPAQUE)
        region.block.flags = BLOCK_OPAQUE;
    if (event->flags & FLAG_ASYNC)
        region.block.flags &= ~BLOCK_TORCH; /* that backend has no segments */
    if (is_adoptable(model, &region))
        adopt_direct(model, region);
    else
        direct_add(model, region);
    watermarks_observe(model, device_of(model, &region));
    follow_allocation(model, device_of(model, &region), event);
}

static void keep_for_undo(struct model *model, const struct event *event,
                          const struct region *region)
{
    if (!region) {
        ordmap_erase(&model->undos, event->thread);
        return;
    }
    if (model->undos.count >= MAX_UNDOS)
        ordmap_clear(&model->undos);
    struct undo *undo = ordmap_obtain(&model->undos, event->thread);
    *undo = (struct undo){event->thread, *region};
    if (region->block.role == ROLE_DIRECT) {
        /* A destroyed pool goes with its last block, so the undo keeps the pool's size. */
        const struct region *pool = find(model, TABLE_POOLS, region->block.owner);
        undo->region.live = pool && pool->block.flags & BLOCK_DESTROYED ? pool->block.size : 0;
    }
}

void on_free(struct model *model, const struct event *event)
{
    struct region *region = find(model, TABLE_DIRECT, event->address);
    if (!region)
        region = find(model, TABLE_SEGMENTS, event->address);
    keep_for_undo(model, event, region);
    if (region) {
        struct device *device = device_of(model, region);
        direct_remove(model, event->address);
        segment_remove(model, event->address);
        watermarks_observe(model, device);
    } else if (fold_release(model, event, ROLE_DIRECT)) {
        struct region freed = new_region(model, event, ROLE_DIRECT);
        freed.block.owner = event->owner;
        keep_for_undo(model, event, &freed);
        pool_change_use(model, event->owner, -event->size);
        watermarks_observe(model, device_of(model, &freed));
    }
}

void on_context_end(struct model *model, const struct event *event)
{
    static const enum table tables[] = {TABLE_DIRECT, TABLE_SEGMENTS};
    AUTO_FREE block_list dropped = {0};
    const struct block *block;
    for (size_t i = 0; event->address && i < COUNT_OF(tables); i++)
        map_each (block, &model->tables[tables[i]])
            if (block->owner == event->address)
                *vec_push(&dropped) = *block;
    vec_each (gone, &dropped) {
        direct_remove(model, gone->address);
        segment_remove(model, gone->address);
    }
    vec_each (gone, &dropped)
        watermarks_observe(model, model->devices[gone->device]);
}

static void handle_add(struct model *model, struct region handle)
{
    handle.block.flags &= ~BLOCK_ADOPTED;
    begin_counting(model, &handle);
    store_region(model, TABLE_HANDLES, &handle);
}

/* Memory goes when its last reference and its last mapping have. */
static void handle_drop(struct model *model, struct region *handle)
{
    if (--handle->block.references)
        return;
    if (!(handle->block.flags & BLOCK_ADOPTED))
        stop_counting(model, handle);
    ordmap_erase(&model->tables[TABLE_HANDLES], handle->block.address);
}

/* The driver reused the value of a handle that was released but is still mapped, so that one goes
 * on under a key that no handle has. */
static void handle_rename(struct model *model, struct region old)
{
    struct region renamed = old;
    bool counts = !(old.block.flags & BLOCK_ADOPTED);
    ordmap_erase(&model->tables[TABLE_HANDLES], old.block.address);
    renamed.block.references = 0;
    struct region *mapping;
    map_each (mapping, &model->tables[TABLE_MAPPINGS]) {
        if (mapping->block.handle != old.block.address)
            continue;
        if (!renamed.block.references++)
            renamed.block.address = ~mapping->block.address;
        mapping->block.handle = renamed.block.address;
    }
    if (!renamed.block.references) {
        if (counts)
            stop_counting(model, &old);
        return;
    }
    store_region(model, TABLE_HANDLES, &renamed);
    if (counts && model->observer) {
        model->observer->removed(model->observer->context, &old.block);
        block_added(model, &renamed.block);
    }
}

void on_handle_create(struct model *model, const struct event *event)
{
    struct region *old = find(model, TABLE_HANDLES, event->address);
    if (old)
        handle_rename(model, *old);
    struct region handle = new_region(model, event, ROLE_HANDLE);
    handle.block.references = 1;
    handle_add(model, handle);
    watermarks_observe(model, device_of(model, &handle));
    follow_allocation(model, device_of(model, &handle), event);
}

void on_handle_retain(struct model *model, const struct event *event)
{
    struct region *handle = find(model, TABLE_HANDLES, event->address);
    if (handle)
        handle->block.references++;
}

void on_handle_release(struct model *model, const struct event *event)
{
    struct region *handle = find(model, TABLE_HANDLES, event->address);
    keep_for_undo(model, event, handle);
    if (!handle)
        return;
    struct device *device = device_of(model, handle);
    handle_drop(model, handle);
    watermarks_observe(model, device);
}

static void restore_direct(struct model *model, struct region direct)
{
    if (direct.live && !find(model, TABLE_POOLS, direct.block.owner)) {
        struct region pool = {.block = {.address = direct.block.owner,
                                        .size = direct.live,
                                        .device = direct.block.device,
                                        .role = ROLE_POOL,
                                        .flags = BLOCK_DESTROYED}};
        store_region(model, TABLE_POOLS, &pool);
        device_of(model, &pool)->pool_idle_bytes += pool_idle(&pool);
    }
    direct.live = 0;
    direct_add(model, direct);
}

void on_undo(struct model *model, const struct event *event)
{
    struct undo *undo = ordmap_find(&model->undos, event->thread);
    if (!undo || undo->region.block.address != event->address)
        return;
    struct region region = undo->region;
    ordmap_erase(&model->undos, event->thread);
    if (region.block.role == ROLE_SEGMENT)
        segment_add(model, region);
    else if (region.block.role == ROLE_DIRECT)
        restore_direct(model, region);
    else if (find(model, TABLE_HANDLES, event->address))
        on_handle_retain(model, event);
    else
        handle_add(model, region);
    watermarks_observe(model, device_of(model, &region));
}

/* An allocator may hand out addresses first, and map pages there only once they are needed. */
static bool lands_under_tensors(const struct model *model, const struct block *mapping)
{
    return first_overlap(model, TABLE_TENSORS, mapping) && !model->coverage.lost;
}

void on_map(struct model *model, const struct event *event)
{
    struct region *handle = find(model, TABLE_HANDLES, event->handle);
    if (!handle)
        return; /* imported or host memory: not this process's device memory */
    handle->block.references++;
    struct region mapping = {.block = new_block(model, event, ROLE_MAPPING),
                             .stream = event->stream};
    mapping.block.device = handle->block.device;
    mapping.block.stack = handle->block.stack;
    mapping.block.label = handle->block.label;
    mapping.block.handle = event->handle;
    store_region(model, TABLE_MAPPINGS, &mapping);
    struct device *device = device_of(model, &mapping);
    if (!is_gpu_range(&mapping))
        return;
    if (lands_under_tensors(model, &mapping.block)) {
        if ((int64_t)device->reserved_gap > 0) /* PyTorch has counted it already */
            device->reserved_gap = minus_or_zero(device->reserved_gap, event->size);
    } else if (!is_adoptable(model, &mapping) && !sleep_awaits(model, &mapping.block)) {
        sleep_end(model, &mapping.block);
        return;
    }
    adopt_mapping(model, mapping);
    watermarks_observe(model, device);
    if (model->annotations.open.count)
        ranges_observe(model, device);
}

static void unmap(struct model *model, struct block mapping, bool by_pytorch)
{
    const struct region *segment = find(model, TABLE_SEGMENTS, mapping.address);
    if (segment && !by_pytorch && !(segment->block.flags & BLOCK_TORCH))
        sleep_begin(model, *segment);
    ordmap_erase(&model->tables[TABLE_MAPPINGS], mapping.address);
    segment_remove(model, mapping.address);
    struct region *handle = find(model, TABLE_HANDLES, mapping.handle);
    if (handle && handle->block.flags & BLOCK_ADOPTED)
        handle_add(model, *handle);
    if (handle)
        handle_drop(model, handle);
    watermarks_observe(model, model->devices[mapping.device]);
}

void on_unmap(struct model *model, const struct event *event)
{
    const struct ordmap *mappings = &model->tables[TABLE_MAPPINGS];
    for (struct block *mapping;
         (mapping = ordmap_after(mappings, ordmap_seek(mappings, event->address))) &&
         mapping->address - event->address < event->size;)
        unmap(model, *mapping, event->flags & FLAG_TORCH);
}

#include "core/model/layout.h"

#include "core/model/rules.h"

static block_list *list_for(struct layout *layout, const struct block *block)
{
    if (block->role == ROLE_TENSOR || block->role == ROLE_PENDING)
        return &layout->tensors;
    return block->role == ROLE_SEGMENT ? &layout->segments : &layout->direct;
}

/* Orders `count` blocks whose first `sorted` are in order already. `spare` has room for the rest.
 * qsort is slow on items this large. */
static void sort_rest(struct block *blocks, size_t sorted, size_t count, struct block *spare)
{
    size_t rest = count - sorted;
    if (rest > 1) {
        sort_rest(blocks + sorted, 1, (rest + 1) / 2, spare);
        sort_rest(blocks + sorted, (rest + 1) / 2, rest, spare);
    }
    for (size_t i = 0; i < rest; i++)
        spare[i] = blocks[sorted + i];
    while (rest) {
        bool from_sorted = sorted && blocks[sorted - 1].address > spare[rest - 1].address;
        blocks[--count] = from_sorted ? blocks[--sorted] : spare[--rest];
    }
}

static void merge_rest(block_list *list, size_t sorted)
{
    if (list->count == sorted)
        return;
    AUTO_FREE struct block *spare = memory_zeroed((list->count - sorted) * sizeof *spare);
    sort_rest(list->items, sorted, list->count, spare);
}

static void collect(struct layout *layout, const struct ordmap *table, uint16_t device,
                    uint64_t serial)
{
    const struct block *block;
    map_each (block, table) {
        if (block->device == device && block->serial <= serial && !(block->flags & BLOCK_ADOPTED)) {
            block_list *list = list_for(layout, block);
            *vec_push(list) = *block;
        }
    }
}

static void add_freed(struct layout *layout, const struct watermark *watermark)
{
    for (size_t i = 0; watermark && i < watermark->freed_since.count; i++) {
        block_list *list = list_for(layout, &watermark->freed_since.items[i]);
        *vec_push(list) = watermark->freed_since.items[i];
    }
}

void layout_gather(struct layout *layout, const struct model *model, const struct device *device,
                   const struct watermark *watermark)
{
    uint64_t serial = watermark ? watermark->serial : UINT64_MAX;
    layout->tensors.count = layout->segments.count = layout->direct.count = 0;
    collect(layout, model_table(model, TABLE_TENSORS), device->index, serial);
    collect(layout, &model->tables[TABLE_SEGMENTS], device->index, serial);
    collect(layout, &model->tables[TABLE_DIRECT], device->index, serial);
    size_t tensors = layout->tensors.count, segments = layout->segments.count;
    size_t direct = layout->direct.count;

    collect(layout, &model->tables[TABLE_HANDLES], device->index, serial);
    collect(layout, &model->tables[TABLE_FOLDS], device->index, serial);
    add_freed(layout, watermark);
    merge_rest(&layout->tensors, tensors);
    merge_rest(&layout->segments, segments);
    merge_rest(&layout->direct, direct);
}

/* A hole can span pages, so no page stands on its own. */
static bool is_quiet(const struct region *segment)
{
    return segment->hole_state != HOLE_CHANGING && !(segment->block.flags & BLOCK_PAGE);
}

static void collect_inside(struct layout *layout, const struct model *model,
                           const struct block *segment, uint64_t serial)
{
    const struct ordmap *tensors = model_table(model, TABLE_TENSORS);
    struct place place = ordmap_seek(tensors, segment->address);
    for (const struct block *block;
         (block = ordmap_next(tensors, &place)) && block->address < block_end(segment);)
        if (block->serial <= serial)
            *vec_push(&layout->tensors) = *block;
    if (segment->serial <= serial)
        *vec_push(&layout->segments) = *segment;
}

void layout_gather_changing(struct layout *layout, const struct model *model,
                            const struct device *device, const struct watermark *watermark)
{
    const struct region *segment;
    layout->tensors.count = layout->segments.count = layout->direct.count = 0;
    map_each (segment, &model->tables[TABLE_SEGMENTS])
        if (segment->block.device == device->index && !is_quiet(segment))
            collect_inside(layout, model, &segment->block,
                           watermark ? watermark->serial : UINT64_MAX);
    size_t tensors = layout->tensors.count, segments = layout->segments.count;
    add_freed(layout, watermark);
    merge_rest(&layout->tensors, tensors);
    merge_rest(&layout->segments, segments);
}

uint64_t layout_largest_quiet_hole(struct model *model, const struct device *device)
{
    CLEANUP(layout_free) struct layout one = {0};
    struct region *segment;
    uint64_t largest = 0;
    map_each (segment, &model->tables[TABLE_SEGMENTS]) {
        if (segment->block.device != device->index || !is_quiet(segment))
            continue;
        if (segment->hole_state == HOLE_STALE) {
            one.tensors.count = one.segments.count = 0;
            collect_inside(&one, model, &segment->block, UINT64_MAX);
            segment->hole = layout_largest_hole(&one);
            segment->hole_state = HOLE_KNOWN;
        }
        largest = max_u64(largest, segment->hole);
    }
    return largest;
}

void layout_settle(struct model *model, const struct device *device)
{
    struct region *segment;
    map_each (segment, &model->tables[TABLE_SEGMENTS])
        if (segment->block.device == device->index && segment->hole_state == HOLE_CHANGING)
            segment->hole_state = HOLE_STALE;
}

void layout_free(struct layout *layout)
{
    vec_free(&layout->tensors);
    vec_free(&layout->segments);
    vec_free(&layout->direct);
}

struct block layout_next_run(const struct layout *layout, size_t *index)
{
    struct block run = layout->segments.items[(*index)++];
    for (; run.flags & BLOCK_PAGE && *index < layout->segments.count; ++*index) {
        const struct block *next = &layout->segments.items[*index];
        if (!(next->flags & BLOCK_PAGE) || next->address != run.address + run.size)
            break;
        run.size += next->size;
    }
    return run;
}

uint64_t layout_largest_hole(const struct layout *layout)
{
    uint64_t largest = 0;
    for (size_t segment = 0, tensor = 0; segment < layout->segments.count;) {
        struct block run = layout_next_run(layout, &segment);
        uint64_t at = run.address, end = run.address + run.size;
        tensor = layout_skip_to(layout, tensor, at);
        for (; tensor < layout->tensors.count; tensor++) {
            const struct block *block = &layout->tensors.items[tensor];
            if (block->address >= end)
                break;
            largest = max_u64(largest, minus_or_zero(block->address, at));
            at = block->address + block->size;
        }
        largest = max_u64(largest, minus_or_zero(end, at));
    }
    return largest;
}

/* The driver charges a plain allocation in whole pages. Blocks of up to half a page share pages. */
#define DRIVER_PAGE (2 * MIB)

/* The owner of a plain allocation is a context. */
static uint64_t rounding_of(const struct model *model, const struct block *block)
{
    bool is_plain = block->role != ROLE_HANDLE && block->owner &&
                    !(block->flags & (BLOCK_OPAQUE | BLOCK_PAGE)) &&
                    !ordmap_find(&model->tables[TABLE_POOLS], block->owner);
    return is_plain && block->size > DRIVER_PAGE / 2 ? -block->size % DRIVER_PAGE : 0;
}

uint64_t layout_rounding(const struct layout *layout, const struct model *model)
{
    uint64_t bytes = 0;
    vec_each (block, &layout->direct) {
        if (block->flags & BLOCK_FOLDED)
            return UNKNOWN;
        bytes += rounding_of(model, block);
    }
    vec_each (segment, &layout->segments)
        bytes += rounding_of(model, segment);
    return bytes;
}

/* Sleep mode. vLLM and torch_memory_saver give PyTorch segments from an allocator of their own,
 * later unmap them to lend the GPU out, and map new pages there to wake. PyTorch is not told, and
 * counts it all throughout. Here such segments and their tensors wait in tables of their own, out
 * of every total. */
#include "core/model/rules.h"

static void sleep_add_tensor(struct model *model, struct block tensor)
{
    sleep_remove_tensor(model, tensor.address);
    tensor.role = ROLE_ASLEEP;
    model->devices[tensor.device]->asleep_bytes += tensor.size;
    store_region(model, TABLE_ASLEEP, &(struct region){.block = tensor});
}

bool sleep_remove_tensor(struct model *model, uint64_t address)
{
    const struct block *tensor = ordmap_find(&model->tables[TABLE_ASLEEP], address);
    if (!tensor)
        return false;
    model->devices[tensor->device]->asleep_bytes -= tensor->size;
    ordmap_erase(&model->tables[TABLE_ASLEEP], address);
    return true;
}

static bool sleep_covers(const struct model *model, const struct block *block)
{
    return first_overlap(model, TABLE_UNMAPPED, block);
}

bool sleep_takes_tensor(struct model *model, const struct event *event)
{
    struct block tensor = new_block(model, event, ROLE_TENSOR);
    bool is_asleep = sleep_covers(model, &tensor);
    if (is_asleep)
        sleep_add_tensor(model, tensor);
    return is_asleep;
}

void sleep_begin(struct model *model, struct region segment)
{
    for (const struct block *found;
         (found = first_overlap(model, TABLE_TENSORS, &segment.block));) {
        struct block tensor = *found;
        tensors_remove(model, tensor.address);
        if (tensor.role == ROLE_TENSOR)
            sleep_add_tensor(model, tensor);
    }
    struct device *device = model->devices[segment.block.device];
    device->unmapped_bytes += segment.block.size;
    device->most_unmapped += segment.block.size;
    segment.block.role = ROLE_UNMAPPED;
    store_region(model, TABLE_UNMAPPED, &segment);
}

/* NULL if the stack has no native frame. */
static const char *calling_binary(const struct catalog *catalog, uint32_t id)
{
    const struct stack *stack = catalog_stack(catalog, id);
    const struct frame *frame =
        stack && stack->native_count ? stack_frame(catalog, stack, 0) : NULL;
    return frame ? frame->file : NULL;
}

bool sleep_awaits(const struct model *model, const struct block *mapping)
{
    const struct block *segment = first_overlap(model, TABLE_UNMAPPED, mapping);
    if (!segment || first_overlap(model, TABLE_ASLEEP, mapping))
        return segment;
    /* An empty one may have been freed for good, and its addresses given to another library. */
    const char *before = calling_binary(model->catalog, segment->stack);
    const char *now = calling_binary(model->catalog, mapping->stack);
    return !before || !now || strcmp(before, now) == 0;
}

/* The pages that come back need not be as large as those that went. */
static void cut_out(struct model *model, struct region segment, const struct block *range)
{
    struct device *device = model->devices[segment.block.device];
    struct region below = segment, above = segment;
    below.block.size = minus_or_zero(range->address, segment.block.address);
    above.block.size = minus_or_zero(block_end(&segment.block), block_end(range));
    above.block.address = block_end(range);
    ordmap_erase(&model->tables[TABLE_UNMAPPED], segment.block.address);
    if (below.block.size)
        store_region(model, TABLE_UNMAPPED, &below);
    if (above.block.size)
        store_region(model, TABLE_UNMAPPED, &above);
    uint64_t mapped = segment.block.size - below.block.size - above.block.size;
    device->unmapped_bytes = minus_or_zero(device->unmapped_bytes, mapped);
    device->most_unmapped = minus_or_zero(device->most_unmapped, mapped);
}

void sleep_end(struct model *model, const struct block *range)
{
    if (!range->size || !sleep_covers(model, range))
        return;
    for (const struct block *segment; (segment = first_overlap(model, TABLE_UNMAPPED, range));)
        cut_out(model, *(const struct region *)segment, range);

    const struct ordmap *asleep = &model->tables[TABLE_ASLEEP];
    AUTO_FREE block_list woken = {0};
    struct place place = seek_overlap(asleep, range->address);
    for (const struct block *tensor;
         (tensor = ordmap_next(asleep, &place)) && tensor->address < block_end(range);)
        if (!sleep_covers(model, tensor))
            *vec_push(&woken) = *tensor;
    vec_each (tensor, &woken) {
        sleep_remove_tensor(model, tensor->address);
        tensor->role = ROLE_TENSOR;
        tensor->serial = model->serial;
        tensors_restore(model, tensor);
    }
}

/* Forgets the empty segments, if the others make up all that PyTorch can be counting. */
static void forget_freed(struct model *model, struct device *device, uint64_t counted)
{
    AUTO_FREE block_list empty = {0};
    uint64_t in_use = 0;
    const struct block *segment;
    map_each (segment, &model->tables[TABLE_UNMAPPED]) {
        if (segment->device != device->index)
            continue;
        if (first_overlap(model, TABLE_ASLEEP, segment))
            in_use += segment->size;
        else
            *vec_push(&empty) = *segment;
    }
    if (counted <= in_use) {
        vec_each (freed, &empty)
            ordmap_erase(&model->tables[TABLE_UNMAPPED], freed->address);
        device->most_unmapped = in_use;
    }
}

/* An empty segment that is unmapped has either gone to sleep or been freed through its allocator.
 * Only PyTorch's next total tells which, and it does not tell which segments. */
void sleep_reconcile(struct model *model, struct device *device, uint64_t reserved)
{
    uint64_t before = device->unmapped_bytes, mapped = device->segment_bytes + device->reserved_gap;
    device->unmapped_bytes = min_u64(minus_or_zero(reserved, mapped), device->most_unmapped);
    if (device->unmapped_bytes < before)
        forget_freed(model, device, max_u64(device->unmapped_bytes, device->asleep_bytes));
}

bool sleep_may_come(const struct model *model, const struct block *tensor)
{
    const struct block *segment = first_overlap(model, TABLE_SEGMENTS, tensor);
    return segment && (segment->flags & (BLOCK_PAGE | BLOCK_TORCH)) == BLOCK_PAGE;
}

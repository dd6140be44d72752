/* Folding: when a checkpoint has no room for every block, it keeps a total for each site. */
#include "core/model/rules.h"

static uint64_t fold_key(uint64_t device, uint64_t role, uint32_t stack)
{
    return device << 40 | role << 32 | stack;
}

void fold_add(struct ordmap *folds, struct block block)
{
    uint64_t key = fold_key(block.device, block.role, block.stack);
    struct block *total = ordmap_obtain(folds, key);
    if (!total->flags) {
        *total = block;
        total->address = key;
        total->flags = BLOCK_FOLDED;
        total->size = total->count = total->label = total->module = 0;
    }
    total->size += block.size;
    total->count += block.flags & BLOCK_FOLDED ? block.count : 1;
    total->born = min_u64(total->born, block.born);
}

bool fold_release(struct model *model, const struct event *event, enum role role)
{
    struct ordmap *folds = &model->tables[TABLE_FOLDS];
    struct block *total = ordmap_find(folds, fold_key(event->device, role, event->stack));
    if (!total) /* its stack was dropped too */
        total = ordmap_find(folds, fold_key(event->device, role, 0));
    if (!total || !event->size || event->size > total->size)
        return false;

    struct device *device = model->devices[total->device];
    struct block part = *total;
    part.size = event->size;
    part.count = 1;
    if (part.serial <= device->newest_watermark)
        watermarks_keep_freed(device, &part);
    if (model->observer) {
        struct block freed = new_block(model, event, role);
        freed.flags = BLOCK_FOLDED;
        model->observer->removed(model->observer->context, &freed);
    }
    *(role == ROLE_TENSOR ? &device->tensor_bytes : &device->direct_bytes) -= part.size;
    device->folded_tensor_bytes -= role == ROLE_TENSOR ? part.size : 0;
    total->count--;
    total->size -= part.size;
    if (!total->size)
        ordmap_erase(folds, part.address);
    return true;
}

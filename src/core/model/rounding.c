/* What the driver charges for plain allocations beyond their sizes. */
#include "core/model/layout.h"

/* Blocks of up to half a page share pages. */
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

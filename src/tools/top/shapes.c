/* The shapes of the tensors that top lists. */
#include "tools/top/top.h"

struct evidence *shapes_born_in(const struct model *model, const struct device *device,
                                uint64_t from, uint64_t to)
{
    if (!model->catalog->labels.count)
        return NULL;
    struct evidence *evidence = memory_zeroed(sizeof *evidence);
    CLEANUP(layout_free) struct layout layout = {0};
    layout_gather(&layout, model, device, NULL);
    vec_each (block, &layout.tensors)
        if (block->role == ROLE_TENSOR && block->label && block->born >= from && block->born < to)
            *vec_push(&evidence->sets) = (struct tensor_set){
                .stack = block->stack, .label = block->label, .bytes = block->size, .blocks = 1};
    sets_normalize(&evidence->sets, SETS_KEPT);
    return evidence;
}

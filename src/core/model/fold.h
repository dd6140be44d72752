/* Folding: when a checkpoint has no room for every block, it keeps a total for each site. */
#pragma once

#include "core/model/state.h"

/* Whether the block is a tensor or a direct allocation, the two roles that fold. */
static inline bool block_can_fold(const struct block *block)
{
    return block->role == ROLE_TENSOR || block->role == ROLE_DIRECT;
}

/* Adds a block to its site's total in `folds`, a map of struct region. */
void fold_add(struct ordmap *folds, struct block block);

static inline bool model_is_folded(const struct model *model)
{
    return model->tables[TABLE_FOLDS].count;
}

#include "tools/replay/block_tree.h"

static bool precedes(const struct pool_block *a, const struct pool_block *b)
{
    if (a->key != b->key)
        return a->key < b->key;
    if (a->segment_key != b->segment_key)
        return a->segment_key < b->segment_key;
    /* Only a damaged trace puts two blocks at one address. */
    return a->address != b->address ? a->address < b->address : (uintptr_t)a < (uintptr_t)b;
}

void block_tree_insert(struct pool_block **tree, struct pool_block *block)
{
    while (*tree && (*tree)->priority > block->priority)
        tree = &(*tree)->children[precedes(*tree, block)];
    struct pool_block *rest = *tree, **ends[2] = {&block->children[0], &block->children[1]};
    *tree = block;
    while (rest) {
        bool side = precedes(block, rest);
        *ends[side] = rest;
        ends[side] = &rest->children[!side];
        rest = *ends[side];
    }
    *ends[0] = *ends[1] = NULL;
}

void block_tree_remove(struct pool_block **tree, struct pool_block *block)
{
    while (*tree != block)
        tree = &(*tree)->children[precedes(*tree, block)];
    struct pool_block *halves[2] = {block->children[0], block->children[1]};
    while (halves[0] && halves[1]) {
        bool side = halves[1]->priority > halves[0]->priority;
        *tree = halves[side];
        tree = &halves[side]->children[!side];
        halves[side] = *tree;
    }
    *tree = halves[0] ? halves[0] : halves[1];
}

struct pool_block *block_tree_first_from(struct pool_block *tree, uint64_t key)
{
    struct pool_block *found = NULL;
    for (; tree; tree = tree->children[tree->key < key])
        found = tree->key < key ? found : tree;
    return found;
}

struct pool_block *block_tree_last_below(struct pool_block *tree, uint64_t key)
{
    struct pool_block *found = NULL;
    for (; tree; tree = tree->children[tree->key < key])
        found = tree->key < key ? tree : found;
    return found;
}

struct pool_block *block_tree_next(struct pool_block *tree, const struct pool_block *block)
{
    struct pool_block *found = NULL;
    while (tree) {
        bool is_later = precedes(block, tree);
        found = is_later ? tree : found;
        tree = tree->children[!is_later];
    }
    return found;
}

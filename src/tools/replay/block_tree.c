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

/* It rises with the key: the position of the top bit, and the few bits below that. */
static uint32_t class_of(uint64_t key)
{
    enum { LEAST_TOP_BIT = 9 };
    if (!(key >> LEAST_TOP_BIT))
        return 0;
    unsigned top = 63 - (unsigned)__builtin_clzll(key);
    uint64_t below = key >> (top - CLASS_BITS) & ((1 << CLASS_BITS) - 1);
    return (uint32_t)min_u64((top - LEAST_TOP_BIT) << CLASS_BITS | below, KEY_CLASSES - 1);
}

static void treap_insert(struct pool_block **tree, struct pool_block *block)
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

static void treap_remove(struct pool_block **tree, struct pool_block *block)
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

void block_tree_insert(struct block_tree *tree, struct pool_block *block)
{
    if (!tree->roots)
        tree->roots = memory_zeroed(KEY_CLASSES * sizeof(struct pool_block *));
    uint32_t class = block->class = class_of(block->key);
    treap_insert(&tree->roots[class], block);
    tree->occupied[class / 64] |= (uint64_t)1 << class % 64;
}

void block_tree_remove(struct block_tree *tree, struct pool_block *block)
{
    uint32_t class = block->class;
    treap_remove(&tree->roots[class], block);
    tree->occupied[class / 64] &= ~((uint64_t)!tree->roots[class] << class % 64);
}

void block_tree_free(struct block_tree *tree)
{
    free((void *)tree->roots);
    *tree = (struct block_tree){0};
}

static struct pool_block *first_above_class(const struct block_tree *tree, uint32_t class)
{
    size_t word = class / 64;
    uint64_t bits = tree->occupied[word] & ~(uint64_t)1 << class % 64;
    while (!bits) {
        if (++word == COUNT_OF(tree->occupied))
            return NULL;
        bits = tree->occupied[word];
    }
    struct pool_block *first = tree->roots[word * 64 + (size_t)__builtin_ctzll(bits)];
    while (first->children[0])
        first = first->children[0];
    return first;
}

struct pool_block *block_tree_first_from(const struct block_tree *tree, uint64_t key)
{
    uint32_t class = class_of(key);
    struct pool_block *found = NULL, *at = tree->roots ? tree->roots[class] : NULL;
    for (; at; at = at->children[at->key < key])
        found = at->key < key ? found : at;
    return found ? found : first_above_class(tree, class);
}

struct pool_block *block_tree_last_below(const struct block_tree *tree, uint64_t key)
{
    struct pool_block *found = NULL;
    for (size_t class = class_of(key) + 1; tree->roots && !found && class -- > 0;)
        for (struct pool_block *at = tree->roots[class]; at; at = at->children[at->key < key])
            found = at->key < key ? at : found;
    return found;
}

struct pool_block *block_tree_next(const struct block_tree *tree, const struct pool_block *block)
{
    struct pool_block *found = NULL, *at = tree->roots[block->class];
    while (at) {
        bool is_later = precedes(block, at);
        found = is_later ? at : found;
        at = at->children[!is_later];
    }
    return found ? found : first_above_class(tree, block->class);
}

/* The blocks that a segment is split into, and the ordered sets in which the allocator looks for
 * one: PyTorch's Block and BlockPool. A set is a treap whose links are in the blocks, since a
 * replay inserts and removes millions of times. */
#pragma once

#include "base/memory.h"

enum block_state {
    STATE_FREE,
    STATE_UNMAPPED, /* addresses of an expandable segment that have no memory behind them */
    STATE_ALLOCATED,
    STATE_PENDING, /* freed, but another stream may still use it */
};

struct pool_block {
    uint64_t key;         /* a tree is ordered by key, then segment_key, then address */
    uint64_t segment_key; /* see placement.h */
    uint64_t address, size;
    struct pool_block *children[2];    /* in its tree */
    struct pool_block *before, *after; /* in its segment */
    uint64_t base;                     /* where its segment starts */
    uint32_t priority, pool;
    enum block_state state;
};

void block_tree_insert(struct pool_block **tree, struct pool_block *block);
void block_tree_remove(struct pool_block **tree, struct pool_block *block);

/* Each returns NULL if there is no such block. */
struct pool_block *block_tree_first_from(struct pool_block *tree, uint64_t key);
struct pool_block *block_tree_last_below(struct pool_block *tree, uint64_t key);
struct pool_block *block_tree_next(struct pool_block *tree, const struct pool_block *block);

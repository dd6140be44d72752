/* The blocks that a segment is split into, and the ordered sets in which the allocator looks for
 * one: PyTorch's Block and BlockPool. A set is made of treaps whose links are in the blocks, since
 * a replay inserts and removes millions of times. */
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
    uint64_t releasable;               /* while it is in a tree */
    uint32_t priority, pool;
    uint32_t class; /* of its key, likewise */
    enum block_state state;
};

enum { CLASS_BITS = 3, KEY_CLASSES = 320 };

/* One treap for each narrow range of keys, so that most hold a block or two. */
struct block_tree {
    uint64_t occupied[KEY_CLASSES / 64]; /* a bit for each class */
    struct pool_block **roots;           /* NULL until the first insertion */
};

void block_tree_insert(struct block_tree *tree, struct pool_block *block);
void block_tree_remove(struct block_tree *tree, struct pool_block *block);
void block_tree_free(struct block_tree *tree);

/* Each returns NULL if there is no such block. */
struct pool_block *block_tree_first_from(const struct block_tree *tree, uint64_t key);
struct pool_block *block_tree_last_below(const struct block_tree *tree, uint64_t key);
struct pool_block *block_tree_next(const struct block_tree *tree, const struct pool_block *block);

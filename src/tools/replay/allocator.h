/* A model of PyTorch's caching allocator (c10/cuda/CUDACachingAllocator.cpp) on one GPU. It holds
 * no memory, and only does the arithmetic. The caller numbers the streams from 0, and refers to
 * each live block by a small number of its own choice, the block's slot. */
#pragma once

#include "core/pytorch/conf.h"
#include "tools/replay/block_tree.h"
#include "tools/replay/placement.h"

struct pool {
    struct block_tree free, unmapped;
    bool has_empty_segment; /* PyTorch made an expandable one, and the driver refused pages */
};

struct allocator {
    /* The caller sets these, and may change the last three at any time. */
    struct conf conf;
    uint64_t capacity;
    struct placement placement;
    uint64_t room;         /* the most that the driver will let it reserve */
    uint64_t cap;          /* the most that the memory fraction will let it reserve */
    uint64_t next_address; /* of the next segment */

    uint64_t reserved, in_blocks;
    uint64_t pending_bytes; /* of those in blocks */
    uint64_t releasable;    /* what emptying the cache would release, pending blocks aside */
    uint64_t shortfall;     /* by how much the last refused growth passed `room` or `cap` */
    uint64_t nearest_miss;  /* the least of all those; 0 if none was refused */

    VEC(struct pool) pools; /* a small and a large one for each stream */
    VEC(struct pool_block *) slots;
    VEC(struct pool_block *) slabs;
    struct pool_block *spare;
};

/* One block of a segment that is given to allocator_add_segment. */
struct span {
    uint64_t size;
    enum block_state state;
    uint32_t slot;
};

typedef VEC(struct span) span_list;

static inline uint32_t pool_for(uint32_t stream, bool is_large)
{
    return stream * 2 + is_large;
}

/* Adds a segment that exists already. No two neighbouring spans are both free or both unmapped. */
void allocator_add_segment(struct allocator *allocator, uint32_t pool, uint64_t address,
                           uint64_t segment_key, const span_list *spans);
void allocator_destroy(struct allocator *allocator);

/* `size` is rounded already. Returns the block, or NULL for an OOM. */
const struct pool_block *allocator_malloc(struct allocator *allocator, uint32_t slot,
                                          uint32_t stream, uint64_t size);
/* For a block that record_stream() holds up. It becomes free at allocator_free, or earlier if the
 * cache is emptied. */
void allocator_defer_free(struct allocator *allocator, uint32_t slot);
void allocator_free(struct allocator *allocator, uint32_t slot);
void allocator_empty_cache(struct allocator *allocator);

/* Equal for two moments from which the allocator would answer all requests alike. */
uint64_t allocator_fingerprint(const struct allocator *allocator);
/* Whether `bytes` more stay within `limit`. If not, it sets `shortfall` and `nearest_miss`. */
bool allocator_stays_within(struct allocator *allocator, uint64_t limit, uint64_t bytes);

/* The free block that would serve a request, or NULL: PyTorch's get_free_block. */
struct pool_block *allocator_find_free(struct allocator *allocator, uint32_t stream, uint64_t size);
/* The size of the largest free block under `size` in a stream's large pool, or 0. */
uint64_t allocator_largest_free_below(struct allocator *allocator, uint32_t stream, uint64_t size);
uint64_t allocator_page_size(const struct allocator *allocator, uint32_t pool);
/* The length of the address range that an expandable segment reserves. */
uint64_t allocator_address_space(const struct allocator *allocator, uint32_t pool);

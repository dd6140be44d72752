/* A model of PyTorch's caching allocator on one device. It holds no memory, only the arithmetic.
 * The caller numbers streams from 0, and names each block by a small number of its own, a slot. */
#pragma once

#include "core/pytorch/conf.h"
#include "tools/whatif/block_tree.h"
#include "tools/whatif/placement.h"

#define SMALL_REQUEST MIB /* the largest that the small pool serves */
#define SMALL_SEGMENT (2 * MIB)

struct pool {
    struct piece *free, *unmapped;
    bool has_blank; /* an expandable segment that was made for pages which the driver refused */
};

struct allocator {
    /* The caller sets these, and may change the last three at any time. */
    struct conf conf;
    uint64_t capacity;
    struct placement placement;
    uint64_t room;         /* the most that the driver will let it reserve */
    uint64_t cap;          /* the most that its memory fraction will */
    uint64_t next_address; /* of the next segment */

    uint64_t reserved, in_blocks;
    uint64_t releasable; /* of which a flush would return this, pending blocks aside */
    uint64_t shortfall;  /* of the last refusal */

    VEC(struct pool) pools; /* a small and a large one for each stream */
    VEC(struct piece *) slots;
    VEC(struct piece *) slabs;
    struct piece *spare;
    uint64_t pending_count;
};

/* Part of a segment that exists already. */
struct span {
    uint64_t size;
    enum piece_state state;
    uint32_t slot;
};

typedef VEC(struct span) span_list;

static inline uint32_t pool_for(uint32_t stream, bool is_large)
{
    return stream * 2 + is_large;
}

/* Takes in a segment, with no two neighbouring spans both free or both unmapped. */
void allocator_adopt(struct allocator *allocator, uint32_t pool, uint64_t address, uint64_t rank,
                     const span_list *spans);
void allocator_destroy(struct allocator *allocator);

/* `size` is rounded already. Returns the block, or NULL for an OOM. */
const struct piece *allocator_take(struct allocator *allocator, uint32_t slot, uint32_t stream,
                                   uint64_t size);
/* Frees a block once other streams are done: at allocator_give_back, or at a flush before it. */
void allocator_defer(struct allocator *allocator, uint32_t slot);
void allocator_give_back(struct allocator *allocator, uint32_t slot);
/* empty_cache() */
void allocator_flush(struct allocator *allocator);

/* The cached piece that would serve a request, or NULL. */
struct piece *allocator_find(struct allocator *allocator, uint32_t stream, uint64_t size);
/* The size of the largest free piece under `size` in a stream's large pool, or 0. */
uint64_t allocator_hole_below(struct allocator *allocator, uint32_t stream, uint64_t size);
uint64_t allocator_segment_size(const struct allocator *allocator, uint64_t size);
uint64_t allocator_page_size(const struct allocator *allocator, uint32_t pool);
/* The addresses that an expandable segment sets aside. */
uint64_t allocator_reach(const struct allocator *allocator, uint32_t pool);

static inline uint64_t round_up_to(uint64_t size, uint64_t step)
{
    return (size + step - 1) / step * step;
}

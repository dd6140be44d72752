/* Most tensors die within a step, before anyone asks for blocks in order. So new tensors wait in a
 * hash table, as in a garbage collector's nursery, and only the survivors enter the ordered one. */
#pragma once

#include "core/model/state.h"

enum { NURSERY_BLOCKS = 4096, NURSERY_CELLS = 32768 };

struct nursery {
    size_t used, vacant_count;
    uint16_t vacant[NURSERY_BLOCKS];
    uint16_t cells[NURSERY_CELLS];           /* by an address's hash: an index of `blocks`, or 0 */
    struct block blocks[NURSERY_BLOCKS + 1]; /* a vacant one has size 0 */
};

/* Of the blocks, only the first is read before it is filled: an empty cell leads there. */
static inline struct nursery *nursery_new(void)
{
    return memory_partly_zeroed(sizeof(struct nursery), offsetof(struct nursery, blocks[1]));
}

static inline uint16_t *nursery_cell(struct nursery *nursery, uint64_t address)
{
    return &nursery->cells[(address >> 9) * 0x9e3779b97f4a7c15 / (UINT64_MAX / NURSERY_CELLS + 1)];
}

static inline bool nursery_is_full(const struct nursery *nursery)
{
    return !nursery->vacant_count && nursery->used == NURSERY_BLOCKS;
}

/* A new block's place, for the caller to fill; NULL if another address has its cell. */
static inline struct block *nursery_admit(struct nursery *nursery, uint64_t address)
{
    uint16_t *cell = nursery_cell(nursery, address);
    ASSERT(!nursery_is_full(nursery));
    if (*cell)
        return NULL;
    *cell = nursery->vacant_count ? nursery->vacant[--nursery->vacant_count]
                                  : (uint16_t)++nursery->used;
    return &nursery->blocks[*cell];
}

static inline struct block *nursery_find(struct nursery *nursery, uint64_t address)
{
    struct block *block = &nursery->blocks[*nursery_cell(nursery, address)];
    return block->size && block->address == address ? block : NULL;
}

static inline void nursery_remove(struct nursery *nursery, uint64_t address, struct block *block)
{
    uint16_t *cell = nursery_cell(nursery, address);
    ASSERT(&nursery->blocks[*cell] == block);
    nursery->vacant[nursery->vacant_count++] = *cell;
    *cell = 0;
    block->size = 0;
}

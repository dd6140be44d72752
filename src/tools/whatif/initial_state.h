/* The segments and blocks that a wrapped ring starts with, and ways to start a replay from them. */
#pragma once

#include "tools/whatif/requests.h"

struct old_segment {
    uint64_t address, rank;
    uint32_t pool;
    span_list spans;
};

/* Its index is its slot. */
struct old_block {
    uint64_t address, size, born;
    uint32_t request;
    bool is_pending;
};

struct opening {
    VEC(struct old_segment) segments;
    VEC(struct old_block) blocks;
};

struct model;

/* The number of a stream, given by its handle; new ones are added. */
uint32_t stream_number(struct ordmap *streams, uint64_t handle);

/* Reads one device's map, for an allocator like `recorded`. False if a block is in no segment. */
bool opening_read(struct opening *opening, const struct model *model, uint16_t device,
                  const struct allocator *recorded, struct ordmap *streams,
                  struct requests *requests);
void opening_free(struct opening *opening);

/* Whether the recorded map shows how scattered the blocks would be under `conf`. */
bool opening_carries_over(const struct conf *recorded, const struct conf *conf);
/* Leaves the blocks as scattered as they were, but for those that the allocator's settings would
 * have put elsewhere. `sizes` come from habits_guess. */
void opening_lay(const struct opening *opening, const struct conf *recorded,
                 struct allocator *allocator, const uint64_t *sizes);
/* Allocates each block that has no place yet, oldest first. False if one does not fit. */
bool opening_pack(const struct opening *opening, const struct requests *requests,
                  struct allocator *allocator, const uint64_t *sizes);

/* The segments and live blocks at the start of a log that begins in mid-run, as when the ring has
 * wrapped. How they would lie under other settings is unknown, so a replay either restores them
 * where they were or allocates them again in an empty cache. */
#pragma once

#include "core/model/state.h"
#include "tools/replay/requests.h"

struct initial_segment {
    uint64_t address, segment_key;
    uint32_t pool;
    span_list spans;
};

/* Its index is its slot. */
struct initial_block {
    uint64_t address, size, born;
    uint32_t request;
    bool is_pending;
    uint32_t stack, label, module;
};

struct initial_state {
    VEC(struct initial_segment) segments;
    VEC(struct initial_block) blocks;
};

/* The number of a stream, given by its handle; new ones are added. */
uint32_t stream_number(struct ordmap *streams, uint64_t handle);

/* Reads one device's map, for an allocator like `recorded`. False if a block is in no segment. */
bool initial_state_read(struct initial_state *initial, const struct model *model, uint16_t device,
                        const struct allocator *recorded, struct ordmap *streams,
                        struct requests *requests);
void initial_state_free(struct initial_state *initial);

/* Whether the recorded layout says anything of how fragmented the cache would be under `conf`. */
bool initial_state_applies(const struct conf *recorded, const struct conf *conf);
/* Puts the blocks back where they were, except those that the allocator's settings would have put
 * elsewhere. `sizes` come from guess_sizes. */
void initial_state_restore(const struct initial_state *initial, const struct conf *recorded,
                           struct allocator *allocator, const uint64_t *sizes);
/* Allocates each block that has no place yet, oldest first. False if one does not fit. */
bool initial_state_pack(const struct initial_state *initial, const struct requests *requests,
                        struct allocator *allocator, const uint64_t *sizes);
/* What the lost start of a run may have stranded beside this many large blocks. Each can cost a
 * page or a shared segment more or less, and such errors add up as the square root of their number.
 */
uint64_t stranded_by_history(const struct conf *conf, uint64_t blocks);

/* Every block of one device at a series of moments. A block is stored once, as a record of its
 * first moment and of how many it spans, so a moment costs only what is new in it. */
#pragma once

#include "core/model/profile.h"
#include "core/model/uses.h"
#include "tools/html/names.h"

/* About what a record takes in the page, before base64. */
enum { RECORD_BYTES = 8, LAYOUT_LISTS = 3 };

/* Every block of one of a timeline's rows. */
struct row_blocks {
    uint64_t row;
    struct layout layout;
    bool has_tensors;
    uint8_t *kinds; /* of each that counts as allocated, or KINDS; NULL if none is known */
};

static inline const block_list *row_blocks_allocated(const struct row_blocks *blocks)
{
    return blocks->has_tensors ? &blocks->layout.tensors : &blocks->layout.direct;
}

void row_blocks_free(struct row_blocks *blocks);

/* What tells a block from one that needs a record of its own. */
struct recorded_block {
    uint64_t address, size, born, count;
    uint32_t stack, label, module;
    uint8_t form, kind;
    uint32_t record;
};

typedef VEC(struct recorded_block) recorded_list;

struct block_history {
    recorded_list latest[LAYOUT_LISTS]; /* the last moment's blocks */
    recorded_list spares[LAYOUT_LISTS]; /* memory for the next moment's */
    VEC(uint32_t) spans;                /* of each record: how many moments it is in */
    struct column firsts, kinds, addresses, sizes, stacks, births, counts, labels, modules, uses;
    uint32_t moments;
};

/* How many records `blocks` would add. */
size_t block_history_cost(const struct block_history *history, const struct row_blocks *blocks);
/* Each returns the new moment's number. */
uint32_t block_history_add(struct block_history *history, const struct row_blocks *blocks,
                           struct names *names);
/* For a moment that has only totals by site; at most `most` of them are kept. */
uint32_t block_history_add_sites(struct block_history *history, const struct profile *profile,
                                 struct names *names, size_t most);
/* Frees the history. */
json_t *block_history_encode(struct block_history *history, struct buffer *data);

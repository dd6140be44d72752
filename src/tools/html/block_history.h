/* Every block of one device at a series of moments. A block is stored once, as a record of its
 * first moment and of how many it spans, so a moment costs only what is new in it. */
#pragma once

#include "core/model/profile.h"
#include "tools/html/names.h"

/* About what a record takes in the page, before base64. */
enum { RECORD_BYTES = 8, LAYOUT_LISTS = 3 };

struct recorded_block {
    struct block block;
    size_t record;
};

typedef VEC(struct recorded_block) recorded_list;

struct block_history {
    recorded_list latest[LAYOUT_LISTS]; /* the last moment's blocks */
    recorded_list spare;                /* memory for the next moment's */
    VEC(uint32_t) spans;                /* of each record: how many moments it is in */
    struct column firsts, kinds, addresses, sizes, stacks, births, counts, labels, modules;
    uint32_t moments;
};

/* How many records `layout` would add. */
size_t block_history_cost(const struct block_history *history, const struct layout *layout);
/* Each returns the new moment's number. */
uint32_t block_history_add(struct block_history *history, const struct layout *layout,
                           struct names *names);
/* For a moment that has only totals by site; at most `most` of them are kept. */
uint32_t block_history_add_sites(struct block_history *history, const struct profile *profile,
                                 struct names *names, size_t most);
/* Frees the history. */
json_t *block_history_encode(struct block_history *history, struct buffer *data);

/* Every block of one device at a series of moments. A block is stored once, with the moments that
 * it spans, so a moment costs only what is new in it. */
#pragma once

#include "core/model/profile.h"
#include "tools/html/names.h"

/* About what a block takes in the page, before base64. */
enum { ALBUM_BLOCK_BYTES = 8, LAYOUT_LISTS = 3 };

struct held_block {
    struct block block;
    size_t record;
};

typedef VEC(struct held_block) held_list;

struct album {
    held_list held[LAYOUT_LISTS], spare; /* the last moment's blocks */
    VEC(uint32_t) spans;                 /* of each record: how many moments it is in */
    struct column firsts, kinds, addresses, sizes, stacks, births, counts;
    uint32_t moments;
};

/* How many records `layout` would add. */
size_t album_cost(const struct album *album, const struct layout *layout);
/* Each returns the new moment's number. */
uint32_t album_add(struct album *album, const struct layout *layout, struct names *names);
/* For a moment that has only totals by site; at most `most` of them are kept. */
uint32_t album_add_sites(struct album *album, const struct profile *profile, struct names *names,
                         size_t most);
/* Frees the history. */
json_t *album_encode(struct album *album, struct buffer *data);

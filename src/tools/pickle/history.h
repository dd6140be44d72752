/* The state in which a snapshot's history began, and the moves from there to its end.
 *
 * A snapshot gives only the end, so this is found by undoing its entries. No two blocks or segments
 * ever overlap in it, whatever the entries say. */
#pragma once

#include "base/ordmap.h"
#include "tools/pickle/pytorch_snapshot.h"

enum move_kind {
    MOVE_ALLOC, /* these four have a life */
    MOVE_FREE,
    MOVE_DEFER,
    MOVE_COMPLETE,
    MOVE_GROW, /* these two have an extent */
    MOVE_SHRINK,
    MOVE_OOM, /* this has an entry of the dump */
};

struct move {
    uint64_t time;
    uint32_t index;
    uint8_t kind;
};

struct past {
    VEC(struct life) lives;
    VEC(struct extent) extents;
    VEC(struct move) moves;
    size_t opening; /* the first moves, all at time 0, build what was there at the start */
    bool has_gaps;  /* entries were missing, so some moves are made up or left out */
    bool has_rough_sizes;
};

/* Returns NULL, or why there is no such past. Free it either way. */
const char *past_rebuild(struct past *past, const struct dump *dump);
/* Works out the size of each block from its request and its neighbours. */
void past_measure(struct past *past, const struct allocator_rules *rules);
void past_free(struct past *past);

/* The items of these maps start with a range, and are keyed by its start. */
struct range {
    uint64_t address, size;
};

/* The last item that overlaps `range`, or NULL. */
static inline void *last_overlap(const struct ordmap *map, struct range range)
{
    struct range *item = ordmap_before(map, ordmap_seek(map, range.address + range.size));
    return item && item->address + item->size > range.address ? item : NULL;
}

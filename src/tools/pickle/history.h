/* A snapshot's history, completed: the state in which it began, and each operation from there to
 * the end.
 *
 * A snapshot gives the state only at the end, so the start is found by undoing its entries, newest
 * first. No two blocks or segments ever overlap in the result, whatever the entries say. */
#pragma once

#include "base/ordmap.h"
#include "tools/pickle/pytorch_snapshot.h"

enum history_op_kind {
    HISTORY_ALLOC, /* the index of these four is into `blocks` */
    HISTORY_FREE,
    HISTORY_DEFER,    /* a free that waits for other streams */
    HISTORY_COMPLETE, /* the end of that wait */
    HISTORY_GROW,     /* of these two, into `extents` */
    HISTORY_SHRINK,
    HISTORY_OOM, /* and of this, into the snapshot's entries */
};

struct history_op {
    uint64_t time;
    uint32_t index;
    uint8_t kind;
};

struct snapshot_history {
    VEC(struct snapshot_block) blocks;
    VEC(struct extent) extents;
    VEC(struct history_op) ops;
    size_t initial_ops;   /* this many, all at time 0, build the state at the start */
    bool has_gaps;        /* entries were missing, so some operations are made up or left out */
    bool has_rough_sizes; /* the size of some block could not be worked out exactly */
};

/* Returns NULL, or why the snapshot cannot be read. Free the history either way. */
const char *snapshot_history_rebuild(struct snapshot_history *history,
                                     const struct pytorch_snapshot *snapshot);
/* Works out the size of each block from its request and its neighbours. */
void snapshot_history_size_blocks(struct snapshot_history *history,
                                  const struct pytorch_snapshot *snapshot);
void snapshot_history_free(struct snapshot_history *history);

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

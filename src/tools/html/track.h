/* One device's timeline in the page. Every row is a state that the device really was in, with its
 * totals. Some rows are also moments, which means that the block history has their blocks. */
#pragma once

#include "tools/html/block_history.h"
#include "tools/html/findings.h"
#include "tools/html/stacking.h"
#include "tools/html/step_list.h"

/* unpack.js has the same list. */
enum row_flag {
    TRACK_PEAK = 1,
    TRACK_OOM = 2,
    TRACK_ASKED = 4,   /* by --at */
    TRACK_COARSE = 8,  /* from a checkpoint's intervals, so it has no sites */
    TRACK_SUMMED = 16, /* its moment has totals by site, since the page had no room for blocks */
    TRACK_END = 32,
};

struct row {
    uint64_t time, order;
    struct totals totals;
    uint64_t requested; /* by an OOM, or UNKNOWN */
    uint64_t moment;    /* in the block history, or UNKNOWN */
    unsigned flags;
    uint64_t kinds[KINDS + 1]; /* its allocated bytes by use; the last are those of unknown use */
};

typedef VEC(struct row) row_list;

struct track {
    row_list rows;
    struct stacking lines, modules;
    struct block_history blocks;
    struct step_list steps;
    struct findings findings;
};

/* Returns the row, which holds until the next is added. */
struct row *track_add(struct track *track, uint64_t time, struct totals totals);
/* Call it once for each row, when the stackings have all its bytes. */
void track_end_row(struct track *track);
/* Adds the rows, the stackings' bands and the block history to `object`, and frees them. */
void track_encode(struct track *track, json_t *object, const struct names *names,
                  struct buffer *data);

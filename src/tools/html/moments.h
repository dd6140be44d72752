/* Chooses which of one device's rows become moments, and so have all their blocks in the page.
 * Both the page's room and the time to make it are handed out as the trace is read, so that the
 * whole run gets a share. */
#pragma once

#include "tools/html/track.h"

enum { WORK_TO_RECORD = 20 }; /* for each block of a moment; see splitter.h */

struct moments {
    struct track *track;
    struct names *names;
    uint64_t most_records, first_records; /* of the block history; those of its first moment */
    uint64_t most_work, work;
    uint64_t last_work, last_allocated; /* of the row that was offered last */
    /* The fullest row since the last moment, which may become the next one. */
    struct row_blocks fullest;
    /* An OOM whose search for holders is still to come, and may change its tensors' uses. */
    struct row_blocks failed;
    bool has_fullest, has_failed;
};

/* Whether to offer this row. `progress` runs from 0 to 1 over the trace. */
bool moments_want(const struct moments *moments, const struct row *row, bool is_highest,
                  double progress);
/* Takes over `blocks`, and leaves other memory there. `work` is what it took to split them. */
void moments_offer(struct moments *moments, struct row_blocks *blocks, uint64_t work,
                   double progress);
/* For the peak, an OOM and the like, which may go over the page's room by half. If the blocks do
 * not fit even so, it flags the row as summed and returns false. With `awaits_holders` it takes
 * over `blocks` likewise. */
bool moments_require(struct moments *moments, struct row_blocks *blocks, bool awaits_holders);
/* Makes a moment of totals by site. */
void moments_add_summed(struct moments *moments, struct row *row, const struct profile *profile);
/* Call it after each event of a search for holders. */
void moments_see_search(struct moments *moments, const struct model *model);
/* Stores the rows that are still held back, and frees their memory. */
void moments_flush(struct moments *moments);

/* Which process of one job is compared with which of the other. */
#pragma once

#include "tools/diff/sides.h"
#include "tools/input/job.h"

struct member_pair {
    const struct member *members[SIDES];
    bool is_new; /* BEFORE has no such process, so its one with the highest peak is used */
};

struct rank_pairs {
    VEC(struct member_pair) pairs;      /* one for each process of AFTER */
    VEC(const struct member *) dropped; /* those of BEFORE that AFTER has none for */
};

/* The jobs' summaries must be up to date. */
struct rank_pairs ranks_pair(const struct job jobs[SIDES]);
void rank_pairs_free(struct rank_pairs *ranks);

/* Which process of one job is compared with which of the other, and their comparison at the peak of
 * each device. */
#pragma once

#include "tools/diff/setup.h"
#include "tools/diff/sites.h"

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

struct device_change {
    const struct device *devices[SIDES]; /* one may be NULL, and then counts as empty */
    uint16_t index;                      /* AFTER's, if it has the device */
    uint64_t peak[SIDES], peak_reserved[SIDES];
    uint64_t other[SIDES]; /* at the peak; both UNKNOWN unless both are known */
    bool is_comparable;    /* the two peaks count the same kind of block */
    change_list sites, other_sites;
};

struct process_change {
    const struct member *members[SIDES];
    struct trace traces[SIDES]; /* with their stacks normalized */
    VEC(struct device_change) devices;
    setup_list setup;
};

void stacks_normalize(struct trace traces[SIDES]);
/* Fills in the rest, given the members and their loaded traces. */
void process_compare(struct process_change *change);
/* Closes the traces too. */
void process_change_free(struct process_change *change);

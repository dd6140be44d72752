/* One process of each run, compared at the peak of each device. */
#pragma once

#include "tools/diff/setup.h"
#include "tools/diff/sites.h"
#include "tools/input/job.h"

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

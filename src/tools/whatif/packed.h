/* The capacity that a job would need if no byte were idle. It takes no replay, and no allocator
 * does with less. */
#pragma once

#include "tools/whatif/inquiry.h"

struct packed {
    /* Each is at least the one before, and 0 if nothing is known. */
    uint64_t recorded;  /* for what the trace holds */
    uint64_t this_step; /* with the least that the failed step has still to allocate */
    uint64_t next_step;
};

/* Under a memory fraction they are capacities only if they are above the question's. */
struct packed packed_capacity(const struct inquiry *inquiry, const struct question *question);

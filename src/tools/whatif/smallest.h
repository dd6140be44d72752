/* The search for the smallest GPU that a job fits on. */
#pragma once

#include "tools/whatif/answer.h"

struct smallest {
    struct conf conf;
    uint64_t capacity; /* about the least for which the answer is that it fits; or UNKNOWN */
    uint64_t floor;    /* none below this can fit; or UNKNOWN */
    bool is_cut_short; /* the search gave up for the work that it would take */
};

/* It starts nothing that would take the inquiry's work past `work_limit`. */
struct smallest smallest_capacity(struct inquiry *inquiry, const struct conf *conf,
                                  uint64_t work_limit);

/* What a job would go on to ask for if its failed request were met. Getting past one request is not
 * fitting, so whatever says "fits" or advises an allocator setting asks this first. need.h has the
 * least that is to come, and this has the most. */
#pragma once

#include "core/causes/situation.h"

struct outlook {
    const char *to_come; /* a clause on what nothing bounds; else NULL */
    /* With no such clause: how much more the step can allocate, beyond the request, if it is like
     * the earlier ones. */
    uint64_t rest;
    bool has_like_step; /* so the step goes on, even if it rises no higher */
};

/* The situation is a failure's. */
struct outlook outlook_of(const struct situation *situation);

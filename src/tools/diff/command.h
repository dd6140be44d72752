/* `cutrace diff`: compares two jobs at their peaks, and may hold the growth to a limit. */
#pragma once

#include "tools/diff/sides.h"
#include "tools/input/job.h"

struct diff_options {
    struct job_request requests[SIDES];
    uint64_t max_growth; /* UNKNOWN for no limit */
    bool as_recorded, json;
};

/* Returns an exit status. */
int diff_command(const struct diff_options *options);

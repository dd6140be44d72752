/* `cutrace diff` compares two jobs at their peaks, and may hold the growth to a limit. It keeps
 * every figure as a pair, indexed by side. */
#pragma once

#include "tools/input/job.h"

enum side { BEFORE, AFTER, SIDES };

struct diff_options {
    struct job_request requests[SIDES];
    uint64_t max_growth; /* UNKNOWN for no limit */
    bool as_recorded, json;
};

/* Returns an exit status. */
int diff_command(const struct diff_options *options);

static inline enum side other_side(enum side side)
{
    return side == BEFORE ? AFTER : BEFORE;
}

static inline const char *side_name(enum side side)
{
    return side == BEFORE ? "BEFORE" : "AFTER";
}

static inline bool is_snapshot(const struct trace *trace)
{
    return coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT);
}

/* Wraps, as the model's sums do, so that no file's numbers can overflow it. */
static inline int64_t growth_of(const uint64_t bytes[SIDES])
{
    return (int64_t)(bytes[AFTER] - bytes[BEFORE]);
}

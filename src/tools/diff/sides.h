/* The two runs that diff compares. It keeps every figure as a pair, indexed by side. */
#pragma once

#include "base/hash.h"
#include "tools/input/trace.h"

enum side { BEFORE, AFTER, SIDES };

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

/* How much of a run shows what all its later steps will need. */
#pragma once

#include "core/model/state.h"

/* How many passes an optimizer step has; 0 if none has been seen. */
uint64_t passes_per_update(const struct steps *steps);
/* How many finished steps that takes, or UNKNOWN while the run does not tell. */
uint64_t steps_enough(const struct steps *steps);
/* Whether a run that has got to `time` can be stopped. `wanted` is the user's count, or 0. */
bool run_can_stop(const struct steps *steps, uint64_t time, uint64_t wanted);

static inline uint64_t steps_finished(const struct steps *steps)
{
    return steps->series[SERIES_OUTER].kind ? steps->series[SERIES_OUTER].count : 0;
}

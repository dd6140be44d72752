/* What a whole run shows, with or without an OOM: its steps, its headroom, and causes such as a
 * leak that have not yet ended it. */
#pragma once

#include "core/causes/diagnosis.h"
#include "tools/input/trace.h"

struct findings {
    struct diagnosis diagnosis;
    /* The rest is of the GPU that failed or peaked highest; NULL if there is none. */
    const struct device *device;
    struct profile peak;
    struct evidence *evidence; /* at the peak, with the whole run's steps; NULL in an old trace */
};

void findings_gather(struct findings *findings, const struct trace *trace);
void findings_free(struct findings *findings);

/* `cutrace top`: follows a running job, on the whole screen or as one frame after another. */
#pragma once

#include "tools/input/job.h"

/* Returns an exit status. */
int top_command(const struct job_request *request, uint64_t interval_us, bool once);

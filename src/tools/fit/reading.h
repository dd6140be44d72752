/* Fills a trial from its trace. */
#pragma once

#include "tools/fit/trial.h"

/* Reads the first `steps` steps of the loaded trace, or with UNKNOWN all of it. If that cannot be
 * done, the log has the problem. */
void trial_read(struct trial *trial, uint64_t steps);

/* Reads the same part of each trial, and checks that they are runs of one job. */
#pragma once

#include "tools/fit/trial.h"

/* `steps` is the user's count, or 0. Returns false, with a sentence in `refusal`, if the trials
 * cannot be compared. Clear them either way. */
bool trials_read(struct trial *trials, size_t count, uint64_t steps, struct text *refusal);

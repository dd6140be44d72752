/* A ring that has wrapped begins in the middle of a step, at another point in every trial. */
#pragma once

#include "tools/fit/trial.h"

/* Rewrites the trial to begin with its first whole step. The blocks that are alive then become its
 * set-up, oldest first. `initial` describes those that the log started with, by slot. */
void trial_start_afresh(struct trial *trial, const struct trial_block *initial);

/* A sum over many rows, such as a bias's gradient, takes scratch memory that no small trial shows.
 * It starts at about 1,000 rows, rises to 130 MiB, stays there, and rises again. So it is worked
 * out as PyTorch does it, and not fitted. */
#pragma once

#include "tools/fit/scaling.h"

/* Gives each such sum its scratch, in place of any that the trial had. */
void add_reduction_scratch(struct scaling *scaling);

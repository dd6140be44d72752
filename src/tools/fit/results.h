/* A loop that keeps a result for every sample of a data set has fewer and larger blocks at a larger
 * size, and the same bytes in all. */
#pragma once

#include "tools/fit/scaling.h"

/* Gives each block of such a site its place in the whole. */
void find_kept_results(struct scaling *scaling, const struct trial *trials, size_t count);

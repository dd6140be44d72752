/* Gives each block of the largest trial a curve, from the same block in the other trials. */
#pragma once

#include "tools/fit/scaling.h"

/* Fills the scaling's `requests` and `request_of`. The trials are in rising order of size. */
void pair_blocks(struct scaling *scaling, const struct trial *trials, size_t count);

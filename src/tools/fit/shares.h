/* Divides the peak at one size by use and by module. */
#pragma once

#include "tools/fit/forecast.h"
#include "tools/fit/scaling.h"

/* Fills the forecast's `uses` and `modules`, largest first. */
void find_shares(struct forecast *forecast, const struct scaling *scaling, uint64_t size);
/* Fills its `doubtful` likewise, and returns the doubt that has the most bytes. */
enum doubt find_doubtful_sites(struct forecast *forecast, const struct scaling *scaling,
                               uint64_t size);

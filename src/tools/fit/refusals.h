/* Whether the curves can be trusted, and the words for why not. */
#pragma once

#include "tools/fit/forecast.h"
#include "tools/fit/scaling.h"

/* Whether little enough of the peak at `size` is in doubt. */
bool curves_hold(const struct scaling *scaling, uint64_t size);
/* Returns whether they hold and nothing leaks, or else fills the forecast's refusal. */
bool check_curves(struct forecast *forecast, const struct scaling *scaling, uint64_t size);
void refuse_constant(struct forecast *forecast);

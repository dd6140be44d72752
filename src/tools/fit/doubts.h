/* What single blocks do not show: sites whose curves hold in the trials, and say nothing of other
 * sizes or of later steps. */
#pragma once

#include "tools/fit/scaling.h"

/* Marks the scaling's requests, and finds its leak. */
void find_doubts(struct scaling *scaling, const struct trial *trials, size_t count);

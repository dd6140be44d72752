/* The rows of a report that say whose a device's memory is. */
#pragma once

#include "core/model/profile.h"

/* What this process was traced to hold: allocated, idle, and by library. */
void text_holdings(struct buffer *out, const struct catalog *catalog,
                   const struct profile *profile);
/* The same, and the rest of the GPU's capacity. Nothing for memory that is no GPU's. */
void text_balance(struct buffer *out, const struct catalog *catalog, const struct failure *failure);

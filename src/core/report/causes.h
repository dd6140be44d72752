/* A diagnosis as text. */
#pragma once

#include "core/causes/diagnosis.h"

/* The causes with their evidence, what to try, and what will not help. `heading` is "CAUSE" or
 * "WARNING". */
void text_causes(struct buffer *out, const struct diagnosis *diagnosis, const char *heading);
/* What was ruled out, and what could not be judged. */
void text_remarks(struct buffer *out, const struct diagnosis *diagnosis);
/* Two lines for stderr. */
void text_causes_briefly(struct buffer *out, const struct diagnosis *diagnosis);

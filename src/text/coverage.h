/* What a report rests on, and what it does not know. */
#pragma once

#include "model/model.h"

enum { LAYERS = 4 };

/* Fills `names` with the layers that were seen, and returns how many. */
size_t coverage_layers(const struct coverage *coverage, const char *names[LAYERS]);
/* Appends a line for each thing that limits the report, behind `prefix`. */
void append_caveats(struct buffer *out, const struct coverage *coverage, const char *prefix);
void text_coverage(struct buffer *out, const struct coverage *coverage);

/* The lines that say which layers a trace recorded, and what is missing from it. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "core/model/model.h"

/* The names of the layers that were seen. The caller frees them. */
text_list coverage_layers(const struct coverage *coverage);
/* A sentence for each thing that limits the report. The caller frees them. */
text_list coverage_caveats(const struct coverage *coverage);
/* Appends a line that begins with "Note:"; text_caveats appends one for each caveat. */
PRINTF(2) void text_note(struct text *out, const char *format, ...);
void text_caveats(struct text *out, const struct coverage *coverage);
/* What was recorded, and then the caveats. */
void text_coverage(struct text *out, const struct coverage *coverage);

/* What goes before a peak and before a headroom: these words and a space, or nothing. */
const char *at_least(enum loss loss);
const char *at_most(enum loss loss);
/* "4.64 GiB", "at least 4.64 GiB" or "unknown". */
struct short_text format_peak(uint64_t bytes, enum loss loss);
/* As JSON has it. */
const char *loss_name(enum loss loss);

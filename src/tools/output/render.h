/* Styled text as a terminal shows it: wrapped, and in colour. */
#pragma once

#include "base/text.h"
#include "base/units.h"

/* Appends `text`, with its lines broken at spaces to fit `width` columns. No word is lost or split,
 * so one that is wider stays whole. No colour escape spans a line. */
void render_text(struct buffer *out, const struct text *text, size_t width, bool colour);
/* Writes `text` to stdout, and frees it. Only a terminal gets it wrapped and in colour. */
void print_text(struct text *text);

/* For a table's cell. */
static inline struct short_text number_or_dash(uint64_t number, uint64_t missing)
{
    return number == missing ? format_short("-") : format_short("%" PRIu64, number);
}

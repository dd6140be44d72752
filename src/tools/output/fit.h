/* Fits plain text to a width, losing none of it. */
#pragma once

#include "base/bytes.h"

/* The columns that `size` bytes of printable UTF-8 take on a terminal. */
size_t text_width(const char *text, size_t size);

/* Appends one line, which has no newline, as one or more that do. It breaks only at spaces, never
 * between a number and its unit or inside a command to copy, and a table's row goes on under its
 * last column. A word wider than `width` stays whole. */
void fit_line(struct buffer *out, const char *line, size_t width);
/* The same for every line of `text`. */
void fit_text(struct buffer *out, const char *text, size_t width);

/* Colours plain text by what it says, so that whatever writes a report knows no terminal. */
#pragma once

#include "base/bytes.h"

/* Appends `text`, adding nothing but colour escapes. None spans a line. */
void colour_text(struct buffer *out, const char *text);

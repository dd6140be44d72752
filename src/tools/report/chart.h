/* One device's timeline, drawn in ASCII. */
#pragma once

#include "base/text.h"
#include "core/analysis/history.h"

/* `rows` are one device's, in time order. A column shows the highest value in its stretch. */
void text_timeline(struct text *out, const struct history_row *rows, size_t count, size_t width,
                   enum loss loss);

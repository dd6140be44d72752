/* One frame of top, as plain text. */
#pragma once

#include "tools/top/watch.h"

struct frame_plan {
    size_t first, end, selected; /* rows */
    size_t width;                /* columns are left out to fit it; SIZE_MAX for all */
};

/* The heading, then the table, then the selected process's sites. The watch must have a row. */
void top_frame(struct buffer *out, const struct watch *watch, const struct frame_plan *plan);

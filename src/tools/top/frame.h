/* What top shows at one moment: a heading, the table of processes, and one process's sites. */
#pragma once

#include "tools/top/watch.h"

struct frame_plan {
    size_t first, end, selected; /* rows */
    size_t width;                /* columns are left out to fit it; SIZE_MAX for all */
    bool highlights;             /* the selected row, beside pointing at it */
};

/* The watch must have a row. */
void top_frame(struct text *out, const struct watch *watch, const struct frame_plan *plan);

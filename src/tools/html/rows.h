/* Turns a model's states into the rows of its devices' tracks, each with its split and perhaps its
 * moment. thinning.c says which states. */
#pragma once

#include "tools/html/moments.h"
#include "tools/html/splitter.h"

struct row_maker {
    const struct model *final; /* as the trace ends */
    struct splitter splitter;
    struct row_blocks blocks;
    struct moments moments[MAX_DEVICES]; /* each has its device's track */
    bool has_peak[MAX_DEVICES];
    double progress;   /* through the trace, from 0 to 1 */
    uint64_t row_work; /* what a row has lately taken */
};

/* The failure that the model took in last, whether or not it is final. */
static inline const struct failure *newest_failure(const struct model *model)
{
    const struct failure *newest = model->last_failure;
    open_failures_each (failure, model)
        newest = failure;
    return newest;
}

/* Adds a row for each state that the watermarks of the device's open interval keep, in order, and
 * for its last. */
void rows_add_extremes(struct row_maker *maker, const struct model *model,
                       const struct device *device);
/* Adds the device as it is. A row with flags is always a moment, and has the report's uses. */
struct row *rows_add_current(struct row_maker *maker, const struct model *model,
                             const struct device *device, uint64_t time, unsigned flags);
/* Adds totals from a checkpoint's intervals. */
struct row *rows_add_coarse(struct row_maker *maker, uint16_t device, const struct sample *sample);
/* Adds the peaks and the OOMs that the ring has lost, and then the end, with `end_flags`. Frees the
 * maker, and returns all the work that it did. */
uint64_t rows_finish(struct row_maker *maker, unsigned end_flags);

/* The whole run in a bounded number of intervals, which double in width as it goes on. Every
 * sample is a state that the device really was in, and thinning keeps each interval's extremes. */
#pragma once

#include "core/model/state.h"

/* Closes the open intervals, and starts the one that holds `time`. */
void timeline_advance(struct model *model, uint64_t time);
/* Drops the closed intervals. */
void timeline_forget(struct model *model);
/* From now on keeps up to `limit` intervals, starting as narrow as a `span` of time allows. */
void timeline_refine(struct model *model, size_t limit, uint64_t span);
/* Drops the closed intervals, and from now on keeps up to `limit`, starting with this width. */
void timeline_restart(struct model *model, size_t limit, uint64_t width);
/* Puts the intervals of `earlier` before those of `model`, which goes on from where that ends. */
void timeline_prepend(struct model *model, struct model *earlier);

/* For a reader that chooses its own intervals, and takes their extremes from the watermarks: no
 * event closes one from now on, and the next after timeline_drop_open begins a new one. */
void timeline_suspend(struct model *model);
void timeline_drop_open(struct model *model);

/* The device at `watermark`, or now if that is NULL. */
struct sample timeline_sample(const struct model *model, const struct device *device,
                              const struct watermark *watermark);

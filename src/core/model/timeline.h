/* The whole run in a bounded number of intervals, which double in width as it goes on. Every
 * sample is a state that the device really was in, and thinning keeps each interval's extremes. */
#pragma once

#include "core/model/model.h"

/* Closes the open intervals, and starts the one that holds `time`. */
void timeline_advance(struct model *model, uint64_t time);

/* The device at `mark`, or now if that is NULL. */
struct sample timeline_sample(const struct model *model, const struct device *device,
                              const struct watermark *watermark);

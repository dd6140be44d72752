/* Whether a device's memory is growing, and at which sites. It is judged by each step's floor,
 * the least that was allocated during it. */
#pragma once

#include "core/model/profile.h"

struct trend {
    bool is_known;
    bool by_clock; /* the program repeats nothing, so its "steps" are windows of time */
    double per_step, per_second; /* bytes; 0 if flat */
    /* The steps that it was measured from and to, and one between them. */
    uint64_t first, middle, last;
};

struct trend trend_of(const struct series *series);
/* The highest peak of the recent steps. */
uint64_t trend_recent_peak(const struct device *device);
/* The live blocks born from trend->first to before trend->last, by site; but only of sites that
 * kept some from both halves of that. */
site_list trend_sites(const struct trend *trend, const struct model *model,
                      const struct device *device);

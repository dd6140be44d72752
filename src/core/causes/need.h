/* The least that a job needs to finish the step in which it failed, and the next one, if it goes on
 * as it has begun. The loss, which has often not run yet, is never in it. */
#pragma once

#include "base/text.h"
#include "core/causes/inventory.h"

struct need {
    uint64_t bytes;     /* 0 if nothing is known */
    uint64_t this_step; /* the same, without the next step */
    uint64_t room;      /* may be UNKNOWN */
    uint64_t lack;      /* beyond the room */
    /* What `bytes` counts that is not allocated yet. */
    uint64_t layers, gradients, state;
    /* All that is to come of each kind, whether or not at the moment that needs the most. */
    uint64_t to_come[KINDS];
    uint64_t at_update;   /* weights, gradients and state alone */
    uint64_t likely;      /* no floor, and never shown: it counts layers that may be smaller too */
    uint64_t layers_left; /* the failing one included; 0 unless they were counted */
};

struct need need_of(const struct catalog *catalog, const struct failure *failure,
                    const struct inventory *inventory, uint64_t room);

/* A sentence that sets the need against the room; nothing if either is unknown. */
void text_need(struct text *out, const struct need *need);

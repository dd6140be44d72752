/* Adds to a request log the GPU's memory outside PyTorch's default pools, which a replay takes as
 * given: other libraries', the private pools of CUDA graphs, and what no traced call explains. */
#pragma once

#include "tools/replay/request_log.h"

struct outside_memory {
    struct request_log *log;
    const struct model *model;
    const struct allocator *allocator; /* which holds the default pools */
    uint64_t direct_bytes;             /* the model's count, as of the last event */
    uint64_t library_bytes; /* direct_bytes, less PyTorch's pages that are not mapped yet */
    uint64_t untraced;      /* at the last reading of free memory; UNKNOWN before the first */
    /* The most traced memory since that reading, with and without what the cache could release. */
    uint64_t traced_peak, unreleasable_peak;
    /* A trace does not say which CUDA graphs share a pool, or when a pool is let go, so their
     * segments are not modelled. They come and go as recorded. */
    struct ordmap private_segments; /* sizes, by address; the caller clears it */
    uint64_t private_bytes, open_captures;
};

/* Writes the log's first two entries. */
void outside_begin(struct outside_memory *outside, struct request_log *log,
                   const struct model *model, const struct allocator *allocator);
/* Call these after the model has taken in an event, and after the allocator has grown. */
void outside_follow(struct outside_memory *outside, const struct event *event);
void outside_update_peaks(struct outside_memory *outside);
/* Ends the time since the last reading. `untraced` is the new one, or UNKNOWN at the end. */
void outside_end_interval(struct outside_memory *outside, uint64_t untraced);

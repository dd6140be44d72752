/* Where a device's memory was at a failure. The known parts sum to its capacity. */
#pragma once

#include "base/text.h"
#include "core/model/profile.h"

/* Any part but the first four may be UNKNOWN. */
struct balance {
    uint64_t allocated, idle;
    uint64_t traced_other; /* what libraries took beside PyTorch */
    uint64_t rounding;     /* of the traced blocks, up to whole pages */
    uint64_t untraced; /* the rest of this process's: its context, modules and kernels' stacks */
    uint64_t other_processes;
    uint64_t free;
    uint64_t capacity;
    bool has_remainder;
    int64_t remainder; /* negative if memory changed hands between two readings */
};

struct balance balance_of(const struct failure *failure);

/* If the failure's figures cannot all be true, appends a sentence that says so and returns true. */
bool text_contradiction(struct text *out, const struct failure *failure);

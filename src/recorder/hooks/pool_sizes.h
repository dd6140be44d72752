/* The sizes of CUDA's memory pools. A pool grows and shrinks with no call of its own, so its size
 * is asked for after every call that can change it, and before a failure is recorded. */
#pragma once

#include "base/memory.h"

struct pool {
    uint64_t handle, reserved;
    uint16_t device;
    bool is_recorded; /* the trace has had its size */
};

/* Adds a pool, unless it is known. */
void pools_add(struct pool pool);
/* The same, and records its size. Returns its device, which for a known pool may be another. */
uint16_t pools_use(struct pool pool);
/* Returns whether there was such a pool, and if so copies it to `removed`. */
bool pools_remove(uint64_t handle, struct pool *removed);

/* Records what each pool has reserved, where that has changed. */
void pools_refresh(void);

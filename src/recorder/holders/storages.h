/* The pieces of GPU memory that the walk has found, each with the visit that is said to hold it. */
#pragma once

#include "recorder/holders/tensors.h"
#include "recorder/holders/visits.h"

struct storage {
    struct device_memory memory;
    const void *impl; /* the first tensor on it, or the one that gave it its role; or NULL */
    uint64_t covered; /* the bytes of all the tensors on it, added up */
    uint32_t holder;
    uint8_t role;
    bool is_named_by_role;
};

struct storages {
    struct storage *items;
    size_t count;
};

extern struct storages storages;

/* `impl` is NULL for a storage's own object. The first visit becomes the holder. */
void storage_see(struct device_memory memory, const void *impl, uint32_t visit);
/* NULL if it has not been seen. */
struct storage *storage_of(const void *impl);

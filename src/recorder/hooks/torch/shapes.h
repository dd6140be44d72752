/* A tensor's shape and dtype, which PyTorch's allocator is never told. Nearly every tensor is made
 * by a function that has them as its arguments, and asks the allocator next. */
#pragma once

#include "base/memory.h"

/* The allocator rounds every request up to this. */
enum { REQUEST_UNIT = 512 };

/* What this thread is about to allocate. It is small, since thread storage is scarce. */
struct coming_tensor {
    uint32_t label; /* 0 if nothing is known to come */
    uint32_t units; /* its size, in REQUEST_UNITs, as far as this holds it */
};

extern PER_THREAD struct coming_tensor coming_tensor;

/* The label for a block of `size`, or 0. `asked` is the request, or 0 if that was not seen. */
static inline uint32_t shape_take(uint64_t asked, uint64_t size)
{
    struct coming_tensor tensor = coming_tensor;
    uint64_t expected = (uint64_t)tensor.units * REQUEST_UNIT;
    coming_tensor.label = 0;
    return (asked && tensor.units != UINT32_MAX ? asked == expected : expected <= size)
               ? tensor.label
               : 0;
}

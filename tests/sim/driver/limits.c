/* A context's limits. Every thread that the GPU can hold has a stack, so a limit above the default,
 * which CUSIM_CONTEXT covers, takes memory at once. */
#include <string.h>

#include "driver.h"

static const size_t defaults[LIMIT_COUNT] = {
    [CU_LIMIT_STACK_SIZE] = 1024,
    [CU_LIMIT_PRINTF_FIFO_SIZE] = MIB,
    [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 * MIB,
};

static uint64_t stack_bytes(size_t limit)
{
    const uint64_t threads = (uint64_t)CUSIM_MULTIPROCESSORS * CUSIM_THREADS_PER_MULTIPROCESSOR;
    const size_t covered = defaults[CU_LIMIT_STACK_SIZE];
    return round_up((larger(limit, covered) - covered) * threads, PAGE_BYTES);
}

static CUresult resize_stacks(CUcontext context, size_t limit)
{
    enum { LARGEST_STACK = 512 << 10 };
    if (limit > LARGEST_STACK)
        return CUDA_ERROR_INVALID_VALUE;
    struct device *device = context->device;
    uint64_t held = stack_bytes(context->limits[CU_LIMIT_STACK_SIZE]), wanted = stack_bytes(limit);
    if (wanted <= held)
        device_give_back(device, &device->totals.context, held - wanted);
    else if (!device_take(device, &device->totals.context, wanted - held))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

void limits_reset(CUcontext context)
{
    resize_stacks(context, 0);
    memcpy(context->limits, defaults, sizeof defaults);
}

static CUresult enter_limit(const char *function, int limit)
{
    CUresult status = call_enter(function, NEEDS_CONTEXT);
    return !status && (limit < 0 || limit >= LIMIT_COUNT) ? CUDA_ERROR_INVALID_VALUE : status;
}

CUresult cuCtxSetLimit(int limit, size_t value)
{
    CUresult status = enter_limit(__func__, limit);
    if (!status && limit == CU_LIMIT_STACK_SIZE)
        status = resize_stacks(context_current(), value);
    if (!status)
        context_current()->limits[limit] = value;
    return call_leave(status);
}

CUresult cuCtxGetLimit(size_t *value, int limit)
{
    CUresult status = enter_limit(__func__, limit);
    if (!status)
        *value = context_current()->limits[limit];
    return call_leave(status);
}

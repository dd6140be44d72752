/* Contexts, and each thread's stack of current ones. */
#include "driver.h"

enum { MAX_PUSHED = 32 };

static _Thread_local CUcontext current, pushed[MAX_PUSHED];
static _Thread_local int pushed_count;

static CUcontext primary_of(CUdevice device)
{
    return &device_of(device)->primary;
}

static bool is_primary(CUcontext context)
{
    return context == &context->device->primary;
}

CUcontext context_current(void)
{
    return current && current->active ? current : NULL;
}

CUresult context_check(void)
{
    if (context_current())
        return CUDA_SUCCESS;
    return current && !is_primary(current) ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                           : CUDA_ERROR_INVALID_CONTEXT;
}

static CUresult activate(CUcontext context)
{
    struct device *device = context->device;
    if (context->active)
        return CUDA_SUCCESS;
    limits_reset(context);
    context->active = device_take(device, &device->totals.context, settings()->context_bytes);
    return context->active ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    memory_drop_context(context);
    holdings_drop_context(context);
    kernels_drop_context(context);
    limits_reset(context);
    device_give_back(context->device, &context->device->totals.context, settings()->context_bytes);
    context->active = false;
}

static void push(CUcontext context)
{
    pushed[pushed_count++] = current;
    current = context;
}

static void pop(void)
{
    current = pushed_count ? pushed[--pushed_count] : NULL;
}

/* Never freed, because streams and other threads keep pointing at it. */
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    (void)flags;
    if (!context || pushed_count == MAX_PUSHED)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = call_enter_device(__func__, device);
    struct CUctx_st created = {.device = device_of(device)};
    if (!status)
        status = activate(&created);
    if (!status) {
        *context = new_object(sizeof created);
        **context = created;
        push(*context);
    }
    return call_leave(status);
}

CUresult cuCtxCreate_v3(CUcontext *context, void *affinities, int count, unsigned flags,
                        CUdevice device)
{
    (void)affinities, (void)count;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, void *parameters, unsigned flags, CUdevice device)
{
    (void)parameters;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !context)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    if (!context->active || is_primary(context))
        return call_leave(CUDA_ERROR_INVALID_CONTEXT);
    deactivate(context);
    if (current == context)
        pop();
    return call_leave(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        status = activate(primary_of(device));
    if (!status) {
        *context = primary_of(device);
        (*context)->references++;
    }
    return call_leave(status);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (status)
        return call_leave(status);
    CUcontext context = primary_of(device);
    if (context->references == 0)
        return call_leave(CUDA_ERROR_INVALID_CONTEXT);
    if (--context->references == 0)
        deactivate(context);
    return call_leave(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        deactivate(primary_of(device));
    return call_leave(status);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    return cuDevicePrimaryCtxReset_v2(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status) {
        *flags = 0;
        *active = primary_of(device)->active;
    }
    return call_leave(status);
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        *context = current;
    return call_leave(status);
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        current = context;
    return call_leave(status);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (!context || pushed_count == MAX_PUSHED)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        push(context);
    return call_leave(status);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !current)
        return call_leave(status ? status : CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current;
    pop();
    return call_leave(CUDA_SUCCESS);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    CUresult status = call_enter(__func__, context ? NEEDS_INIT : NEEDS_CONTEXT);
    if (!status)
        *device = (context ? context : current)->device->ordinal;
    return call_leave(status);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    return cuCtxGetDevice_v2(device, NULL);
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    unsigned needs = context ? NEEDS_INIT : NEEDS_CONTEXT;
    CUresult status = call_enter(__func__, needs | NEEDS_NO_CAPTURE);
    if (!status) {
        context = context ? context : current;
        context->synchronizations++;
        pool_release_idle(context->device);
    }
    return call_leave(status);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}

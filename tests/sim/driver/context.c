/* Primary contexts, and each thread's stack of current ones. */
#include "driver.h"

enum { MAX_PUSHED = 32 };

static struct CUctx_st contexts[CUSIM_MAX_GPUS];
static _Thread_local CUcontext current, pushed[MAX_PUSHED];
static _Thread_local int pushed_count;

CUcontext context_of(CUdevice device)
{
    if (device < 0 || device >= settings()->visible_count)
        return NULL;
    contexts[device].ordinal = device;
    contexts[device].gpu = settings()->visible_gpus[device];
    return &contexts[device];
}

CUcontext context_current(void)
{
    return current && current->active ? current : NULL;
}

static CUresult activate(CUcontext context)
{
    if (context->active)
        return CUDA_SUCCESS;
    if (!ledger_take(context->gpu, settings()->context_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    context->totals.context = settings()->context_bytes;
    context->active = true;
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context)
{
    memory_drop_context(context);
    ledger_give_back(context->gpu, context->totals.context);
    context->totals.context = 0;
    context->active = false;
}

void cusim_ledger(int device, struct cusim_totals *out)
{
    call_enter(__func__, NEEDS_NOTHING);
    CUcontext context = context_of(device);
    *out = context ? context->totals : (struct cusim_totals){0};
    call_leave(CUDA_SUCCESS);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        status = activate(context_of(device));
    if (!status) {
        *context = context_of(device);
        (*context)->references++;
    }
    return call_leave(status);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (status)
        return call_leave(status);
    CUcontext context = context_of(device);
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
        deactivate(context_of(device));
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
        *active = context_of(device)->active;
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
    if (!status) {
        pushed[pushed_count++] = current;
        current = context;
    }
    return call_leave(status);
}

CUresult cuCtxPopCurrent_v2(CUcontext *context)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !current)
        return call_leave(status ? status : CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current;
    current = pushed_count ? pushed[--pushed_count] : NULL;
    return call_leave(CUDA_SUCCESS);
}

CUresult cuCtxGetDevice_v2(CUdevice *device, CUcontext context)
{
    CUresult status = call_enter(__func__, context ? NEEDS_INIT : NEEDS_CONTEXT);
    if (!status)
        *device = (context ? context : current)->ordinal;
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
        pool_release_idle(context);
    }
    return call_leave(status);
}

CUresult cuCtxSynchronize(void)
{
    return cuCtxSynchronize_v2(NULL);
}

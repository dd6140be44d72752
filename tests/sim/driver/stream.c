/* Streams. They run nothing; they carry a device, a capture, and a count of synchronizations.
 * None is ever freed, because events keep pointing at the stream that they were recorded on. */
#include "driver.h"

static CUstream streams;
static _Thread_local CUstream thread_streams[CUSIM_MAX_GPUS];

static CUstream create_stream(CUcontext context, int priority)
{
    CUstream stream = new_object(sizeof *stream);
    *stream = (struct CUstream_st){.context = context, .priority = priority, .next = streams};
    streams = stream;
    return stream;
}

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUstream stream_first(void)
{
    return streams;
}

CUresult stream_resolve(CUstream *stream)
{
    if (!is_default(*stream))
        return (*stream)->destroyed ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
    CUcontext context = context_current();
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    CUstream *slot = *stream == CU_STREAM_PER_THREAD ? &thread_streams[context->device->ordinal]
                                                     : &context->legacy_stream;
    if (!*slot || (*slot)->context != context)
        *slot = create_stream(context, 0);
    *stream = *slot;
    return CUDA_SUCCESS;
}

CUresult stream_enter(const char *function, CUstream *stream)
{
    CUresult status = call_enter(function, NEEDS_INIT);
    return status ? status : stream_resolve(stream);
}

static CUresult create(const char *function, CUstream *stream, int priority)
{
    CUresult status = call_enter(function, NEEDS_CONTEXT);
    if (!status)
        *stream = create_stream(context_current(), priority);
    return call_leave(status);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    (void)flags;
    return create(__func__, stream, 0);
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)flags;
    return create(__func__, stream, priority);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    if (is_default(stream))
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult status = stream_enter(__func__, &stream);
    if (!status)
        stream->destroyed = true;
    return call_leave(status);
}

CUresult cuStreamGetPriority(CUstream stream, int *priority)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status)
        *priority = stream->priority;
    return call_leave(status);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status)
        *context = stream->context;
    return call_leave(status);
}

CUresult cuStreamQuery(CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status && stream->capture)
        status = capture_refuse(stream->capture);
    return call_leave(status);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status)
        status = stream->capture ? capture_refuse(stream->capture) : capture_check_unsafe_call();
    if (!status) {
        stream->synchronizations++;
        pool_release_idle(stream->context->device);
    }
    return call_leave(status);
}

CUresult cuStreamSynchronize_ptsz(CUstream stream)
{
    return cuStreamSynchronize(per_thread(stream));
}

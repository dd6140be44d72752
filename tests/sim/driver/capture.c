/* Stream capture. Only allocations and frees are captured. A call that capture forbids
 * fails and also spoils the capture, so a tracer that makes one breaks the job, as on a GPU. */
#include <pthread.h>
#include <stdlib.h>

#include "driver.h"

struct capture {
    uint64_t id;
    int mode;
    bool invalidated;
    pthread_t thread;
    CUstream origin;
    struct capture *next;
};

static struct capture *captures;
static _Thread_local int thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

uint64_t capture_id(const struct capture *capture)
{
    return capture ? capture->id : 0;
}

struct capture *capture_find(uint64_t id)
{
    struct capture *capture = captures;
    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

CUresult capture_refuse(struct capture *capture)
{
    capture->invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

static bool binds_this_thread(const struct capture *capture)
{
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult status = CUDA_SUCCESS;
    for (struct capture *capture = captures; capture; capture = capture->next)
        if (binds_this_thread(capture))
            status = capture_refuse(capture);
    return status;
}

static bool is_mode(int mode)
{
    return mode >= CU_STREAM_CAPTURE_MODE_GLOBAL && mode <= CU_STREAM_CAPTURE_MODE_RELAXED;
}

static CUresult begin(CUstream stream, int mode)
{
    if (!is_mode(mode))
        return CUDA_ERROR_INVALID_VALUE;
    if (stream == stream->context->legacy_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    struct capture *capture = new_object(sizeof *capture);
    *capture = (struct capture){graph_create(), mode, false, pthread_self(), stream, captures};
    captures = stream->capture = capture;
    return CUDA_SUCCESS;
}

static void forget(struct capture *capture)
{
    for (CUstream stream = stream_first(); stream; stream = stream->next)
        if (stream->capture == capture)
            stream->capture = NULL;
    struct capture **link = &captures;
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    free(capture);
}

static CUresult end(CUstream stream, CUgraph *graph)
{
    struct capture *capture = stream->capture;
    if (!capture || capture->origin != stream)
        return CUDA_ERROR_ILLEGAL_STATE;
    bool invalidated = capture->invalidated;
    if (graph)
        *graph = invalidated ? NULL : (CUgraph)(uintptr_t)capture->id;
    forget(capture);
    return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode)
{
    CUresult status = stream_enter(__func__, &stream);
    return call_leave(status ? status : begin(stream, mode));
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, int mode)
{
    return cuStreamBeginCapture_v2(per_thread(stream), mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    CUresult status = stream_enter(__func__, &stream);
    return call_leave(status ? status : end(stream, graph));
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph *graph)
{
    return cuStreamEndCapture(per_thread(stream), graph);
}

static CUresult describe(const char *function, CUstream stream, int *state, uint64_t *id)
{
    CUresult status = stream_enter(function, &stream);
    if (status)
        return call_leave(status);
    if (!stream->capture)
        *state = CU_STREAM_CAPTURE_STATUS_NONE;
    else if (stream->capture->invalidated)
        *state = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    else
        *state = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = capture_id(stream->capture);
    return call_leave(CUDA_SUCCESS);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, int *state, uint64_t *id)
{
    return describe(__func__, stream, state, id);
}

CUresult cuStreamIsCapturing(CUstream stream, int *state)
{
    return describe(__func__, stream, state, NULL);
}

CUresult cuStreamIsCapturing_ptsz(CUstream stream, int *state)
{
    return cuStreamIsCapturing(per_thread(stream), state);
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode)
{
    if (!mode || !is_mode(*mode))
        return CUDA_ERROR_INVALID_VALUE;
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

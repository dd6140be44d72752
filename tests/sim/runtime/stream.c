/* Streams, events and capture. */
#include "runtime.h"

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
    return cudaStreamCreateWithFlags(stream, 0);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return IN_CONTEXT(cuStreamCreate(stream, flags));
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    return IN_CONTEXT(cuStreamCreateWithPriority(stream, flags, priority));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
    return IN_DRIVER(cuStreamDestroy_v2(stream));
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority)
{
    return IN_CONTEXT(cuStreamGetPriority(stream, priority));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamSynchronize_ptsz(cudaStream_t stream)
{
    return IN_CONTEXT(cuStreamSynchronize_ptsz(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return IN_CONTEXT(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, 0);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return IN_CONTEXT(cuEventCreate(event, flags));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
    return IN_DRIVER(cuEventDestroy_v2(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return IN_CONTEXT(cuEventRecord(event, stream));
}

cudaError_t cudaEventRecord_ptsz(cudaEvent_t event, cudaStream_t stream)
{
    return IN_CONTEXT(cuEventRecord_ptsz(event, stream));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    return IN_CONTEXT(cuEventRecordWithFlags(event, stream, flags));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
    return IN_DRIVER(cuEventQuery(event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    return IN_DRIVER(cuEventSynchronize(event));
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    return IN_DRIVER(cuEventElapsedTime(milliseconds, start, end));
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode)
{
    return IN_CONTEXT(cuStreamBeginCapture_v2(stream, mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    return IN_CONTEXT(cuStreamEndCapture(stream, graph));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, int *state)
{
    return IN_CONTEXT(cuStreamIsCapturing(stream, state));
}

cudaError_t cudaThreadExchangeStreamCaptureMode(int *mode)
{
    return IN_DRIVER(cuThreadExchangeStreamCaptureMode(mode));
}

static cudaError_t describe_capture(cudaStream_t stream, int *state, uint64_t *id,
                                    cudaGraph_t *graph, const void **dependencies,
                                    const void **edges, size_t *dependency_count)
{
    uint64_t capture = 0;
    cudaError_t status = IN_CONTEXT(cuStreamGetCaptureInfo(stream, state, &capture));
    if (id)
        *id = capture;
    if (graph)
        *graph = (cudaGraph_t)(uintptr_t)capture;
    if (dependencies)
        *dependencies = NULL;
    if (edges)
        *edges = NULL;
    if (dependency_count)
        *dependency_count = 0;
    return status;
}

#if CUSIM_RUNTIME_MAJOR >= 13
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, int *state, uint64_t *id,
                                     cudaGraph_t *graph, const void **dependencies,
                                     const void **edges, size_t *dependency_count)
{
    return describe_capture(stream, state, id, graph, dependencies, edges, dependency_count);
}
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, int *state, uint64_t *id)
{
    return describe_capture(stream, state, id, NULL, NULL, NULL, NULL);
}

cudaError_t cudaStreamGetCaptureInfo_v2(cudaStream_t stream, int *state, uint64_t *id,
                                        cudaGraph_t *graph, const void **dependencies,
                                        size_t *dependency_count)
{
    return describe_capture(stream, state, id, graph, dependencies, NULL, dependency_count);
}
#endif

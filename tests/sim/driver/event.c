/* Events. A recorded event answers "not ready" to CUSIM_EVENT_DELAY queries, unless it, its stream
 * or its device is synchronized first. */
#include <stdlib.h>
#include <time.h>

#include "driver.h"

struct CUevent_st {
    CUstream stream; /* NULL until recorded */
    uint64_t queries_left;
    uint64_t synchronizations; /* of its stream and device, when it was recorded */
    uint64_t capture_id;
    struct timespec time;
};

static uint64_t count_synchronizations(CUstream stream)
{
    return stream->synchronizations + stream->context->synchronizations;
}

static bool is_pending(CUevent event)
{
    return event->queries_left > 0 &&
           event->synchronizations == count_synchronizations(event->stream);
}

static CUresult enter_event(const char *function, CUevent event, unsigned needs)
{
    CUresult status = call_enter(function, NEEDS_INIT | needs);
    return event ? status : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    if (!status)
        *event = new_object(sizeof **event);
    return call_leave(status);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    CUresult status = enter_event(__func__, event, NEEDS_NOTHING);
    if (!status)
        free(event);
    return call_leave(status);
}

static CUresult record(const char *function, CUevent event, CUstream stream)
{
    CUresult status = enter_event(function, event, NEEDS_NOTHING);
    if (!status)
        status = stream_resolve(&stream);
    if (!status) {
        event->stream = stream;
        event->queries_left = settings()->event_delay;
        event->synchronizations = count_synchronizations(stream);
        event->capture_id = capture_id(stream->capture);
        clock_gettime(CLOCK_MONOTONIC, &event->time);
    }
    return call_leave(status);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    return record(__func__, event, stream);
}

CUresult cuEventRecord_ptsz(CUevent event, CUstream stream)
{
    return record(__func__, event, per_thread(stream));
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    (void)flags;
    return record(__func__, event, stream);
}

CUresult cuEventRecordWithFlags_ptsz(CUevent event, CUstream stream, unsigned flags)
{
    return cuEventRecordWithFlags(event, per_thread(stream), flags);
}

CUresult cuEventQuery(CUevent event)
{
    CUresult status = enter_event(__func__, event, NEEDS_NO_CAPTURE);
    if (!status && is_pending(event)) {
        event->queries_left--;
        status = CUDA_ERROR_NOT_READY;
    }
    return call_leave(status);
}

CUresult cuEventSynchronize(CUevent event)
{
    CUresult status = enter_event(__func__, event, NEEDS_NO_CAPTURE);
    if (!status && event->stream) {
        event->queries_left = 0;
        pool_release_idle(event->stream->context->device);
    }
    return call_leave(status);
}

/* Host time between the two records, plus a microsecond: autotuners divide by the answer. */
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    CUresult status = enter_event(__func__, start, NEEDS_NOTHING);
    if (!status && (!end || !start->stream || !end->stream))
        status = CUDA_ERROR_INVALID_HANDLE;
    if (!status)
        *milliseconds = (float)(end->time.tv_sec - start->time.tv_sec) * 1e3F +
                        (float)(end->time.tv_nsec - start->time.tv_nsec + 1000) / 1e6F;
    return call_leave(status);
}

/* Waiting for a captured event draws the stream into that capture. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    (void)flags;
    CUresult status = enter_event(__func__, event, NEEDS_NOTHING);
    if (!status)
        status = stream_resolve(&stream);
    if (!status && !stream->capture)
        stream->capture = capture_find(event->capture_id);
    return call_leave(status);
}

/* Failures of PyTorch's cudaMallocAsync backend, which has no OOM hook. Recent releases trim the
 * pool and try again, so a failure is held back. Every release asks how much memory is free just
 * before it raises its error, and that makes the held failure final. */
#include "intercept/memory.h"

#include "record/dump.h"
#include "record/recorder.h"

static PER_THREAD struct event held;

static bool release_held(void)
{
    bool was_held = held.kind == EVENT_FAILURE;
    held.kind = 0;
    return was_held;
}

bool torch_async_holds(struct event failure)
{
    if (!(failure.flags & FLAG_TORCH))
        return false;
    held = failure;
    held.kind = EVENT_FAILURE;
    return true;
}

uint8_t torch_async_retry_flag(void)
{
    return release_held() ? FLAG_RETRIED : 0;
}

/* (free, total) */
int on_memory_query_call(struct call *call)
{
    struct event failure = held;
    if (call_is_from_torch(call) && release_held() && recorder_is_active()) {
        pools_refresh();
        dump_failure(failure);
    }
    return call_real(call);
}

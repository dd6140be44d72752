/* Failures of PyTorch's cudaMallocAsync backend, which has no OOM hook. Recent releases trim the
 * pool and try again, so a failure is held back. Every release asks how much memory is free just
 * before it raises its error, and that makes the held failure final. */
#include "recorder/hooks/cuda/memory.h"

#include "recorder/record/reporter.h"
#include "recorder/shared/state.h"

/* Less than an event, since thread storage is scarce. */
static PER_THREAD struct {
    uint64_t size;
    uint32_t stack;
    uint16_t device;
    uint8_t flags; /* 0 if nothing is held */
} held;

static bool release_held(void)
{
    bool was_held = held.flags;
    held.flags = 0;
    return was_held;
}

bool torch_async_holds(struct event failure)
{
    if (!(failure.flags & FLAG_TORCH))
        return false;
    held = (__typeof__(held)){failure.size, failure.stack, failure.device, failure.flags};
    return true;
}

uint8_t torch_async_retry_flag(void)
{
    return release_held() ? FLAG_RETRIED : 0;
}

/* (free, total) */
int on_memory_query_call(struct call *call)
{
    struct event failure = {EVENT_FAILURE, held.flags, held.device, .stack = held.stack,
                            .size = held.size};
    if (call_is_from_torch(call) && release_held() && recorder_is_active()) {
        pools_refresh();
        dump_failure(failure);
    }
    return call_real(call);
}

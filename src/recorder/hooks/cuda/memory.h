/* What the driver layer's hooks share. */
#pragma once

#include "recorder/capture/cuda_abi.h"
#include "recorder/hooks/call.h"
#include "trace/event.h"

/* Whether this call's effects are to be recorded, if recording has begun. */
bool driver_layer_is_active(void);

/* Calls the real function. Sets `*is_ours` unless a hook further in recorded the call. */
int call_once(struct call *call, bool *is_ours);
/* Records the outcome of an allocating call: `event` on success, a failure if memory ran out. */
void record_outcome(const struct call *call, int result, struct event event);
/* Records a free before the call, so that a reuse of the address cannot overtake it, and takes it
 * back if the call fails. */
int call_freeing(struct call *call, enum event_kind kind, uint8_t flags);

uint8_t origin_flag(const struct call *call);
uint16_t current_device(void);
uint16_t device_at(const struct cuda_memory_properties *properties);

static inline uint64_t capped_product(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* direct.c */
/* Calls the real function; true if it took memory or ran out, and nothing has recorded that. */
bool must_record(struct call *call, int *result);
/* What the call left behind its first argument. */
uint64_t new_address(const struct call *call, int result);
/* `event` needs its address and size; any GPU's number in it stands for the current one. */
void record_allocation(const struct call *call, int result, struct event event);

/* contexts.c: the context whose end would free what this thread allocates now. */
uint64_t owning_context(uint16_t current_device);

/* graphs.c */
bool graphs_are_being_captured(void);
/* Has later launches look at the graph memory of `device`, besides their own device's. */
void graphs_watch(uint16_t device);

/* torch.c: whether PyTorch itself will say how this failed driver call ends. */
bool torch_takes_failure(const struct call *call);
/* The innermost return address in PyTorch's CUDA library, or NULL. It unwinds the stack. */
const void *torch_find_caller(void);
/* Has this thread's next free of a tensor say whether an exception is unwinding. */
void torch_expect_exception(void);
/* Marks the trace if this allocation shows that the allocator's CUDA events are out of sight. */
void torch_check_runtime(const struct call *call);
/* `in` are the arguments of a tensor's report. A routine one can be recorded without the loader. */
bool torch_tensor_is_routine(const uintptr_t *in);
void torch_record_tensor(const uintptr_t *in, const void *caller);
/* For torch_requests.c: this thread's next report of a block or an OOM is for `size` bytes. */
void torch_see_request(uint64_t size);
/* The stream that PyTorch's allocator is working for, or 0. */
uint64_t torch_current_stream(const struct call *call, int device);

/* torch_async.c: whether this failed stream-ordered call is PyTorch's, and will be reported once
 * it proves final. */
bool torch_async_holds(struct event failure);
/* For a stream-ordered call that succeeded: FLAG_RETRIED if it follows a held failure. */
uint8_t torch_async_retry_flag(void);

/* pools.c: records what each pool has reserved, where that has changed. */
void pools_refresh(void);

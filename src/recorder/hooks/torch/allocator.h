/* The tensor layer: what PyTorch's allocator reports of blocks and OOMs, and the CUDA events that
 * delay its frees. The reports come under the allocator's lock, so they are in order. */
#pragma once

#include "recorder/hooks/call.h"
#include "trace/event.h"

/* `in` are the arguments of a tensor's report. The first says whether the second may be called at
 * once, with no need to start the recorder or to ask the loader. */
bool torch_tensor_has_fast_path(const uintptr_t *in);
void torch_record_tensor(const uintptr_t *in, const void *caller);
/* This thread's next report of a block or an OOM is for `size` bytes. */
void torch_see_request(uint64_t size);

/* The rest is for the hooks of the CUDA calls that the allocator makes. */

/* Gives a call its shape and its module, if it takes one tensor straight from the driver. The stack
 * has just been captured. */
void torch_describe_direct(struct event *event);
/* Whether PyTorch itself will show how this failed call ends, so that it is not yet an OOM. */
bool torch_takes_failure(const struct call *call, struct event failure);
/* For a stream-ordered call that succeeded: FLAG_RETRIED if it follows such a failure. */
uint8_t torch_async_retry_flag(void);
/* Has this thread's next free of a tensor say whether an exception is unwinding. */
void torch_expect_exception(void);
/* The innermost return address in PyTorch's CUDA library, or NULL. It unwinds the stack. */
const void *torch_find_caller(void);
/* The stream that the allocator is working for, or 0. */
uint64_t torch_current_stream(const struct call *call, int device);
/* Notes in the trace if this allocation shows that the allocator's CUDA events are out of sight. */
void torch_check_runtime(const struct call *call);

/* Records failed CUDA calls, and then watches the thread for how each one ends: a retry that
 * succeeds, or PyTorch asking for the error's text in order to raise it. */
#pragma once

#include "base/hash.h"
#include "recorder/hooks/call.h"
#include "trace/event.h"

enum { CURRENT_DEVICE = -1 };

struct last_failure {
    uint32_t key;         /* of a call with no size, whose success would be its retry; or 0 */
    uint32_t returned_at; /* in milliseconds, and odd; 0 once the thread has moved on */
};

extern PER_THREAD struct last_failure last_failure;

/* Tells a call from the thread's other ones: the function, and what it works on. Never 0. */
static inline uint32_t key_of_call(const void *function, uintptr_t subject)
{
    return (uint32_t)hash_step((uintptr_t)function, subject) | 1;
}

static inline uint32_t call_key(const struct call *call)
{
    return key_of_call(call->real, call->arguments[0]);
}

/* `event` has its flags, device, stack and size. `key` is 0 for an allocation. */
void failure_record(struct event event, uint32_t key);
void failure_record_sizeless(enum attempt attempt, int device, uint32_t key);
/* When the thread has got memory again. */
void failure_forget(void);

/* For a call that holds nothing that can be counted, yet can run out of memory. */
void failure_see_result(int result, enum attempt attempt, int device, uint32_t key);
/* Calls the real function, and then the above unless a hook further in saw the failure. */
int call_needing_memory(struct call *call, enum attempt attempt, int device);

/* `caller` asks for the text of the error that means out of memory. */
void failure_see_error_text(const void *caller);

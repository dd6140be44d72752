/* What the driver layer's hooks share. */
#pragma once

#include "intercept/hooks.h"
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

uint16_t current_device(void);

/* torch.c: whether PyTorch itself will say how this failed driver call ends. */
bool torch_takes_failure(const struct call *call);
/* The stream that PyTorch's allocator is working for, or 0. */
uint64_t torch_current_stream(const struct call *call, int device);

/* pools.c: records what each pool has reserved, where that has changed. */
void pools_refresh(void);

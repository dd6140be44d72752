/* Records the CUDA calls that allocate or free, whatever the kind of memory. */
#pragma once

#include "recorder/hooks/call.h"
#include "trace/event.h"

/* Calls the real function; true if it took memory or ran out, and nothing has recorded that. */
bool must_record(struct call *call, int *result);
/* Records the outcome of an allocating call: `event` on success, a failure if memory ran out. */
void record_outcome(const struct call *call, int result, struct event event);
/* The same for memory that a context owns. `event` needs its address and size; any GPU's number in
 * it stands for the current one. */
void record_allocation(const struct call *call, int result, struct event event);
/* Records a free before the call, so that a reuse of the address cannot overtake it, and takes it
 * back if the call fails. */
int call_freeing(struct call *call, enum event_kind kind, uint8_t flags);

/* FLAG_TORCH if PyTorch made the call, or else 0. */
uint8_t origin_flag(const struct call *call);
uint16_t device_at(const struct cuda_memory_properties *properties);

static inline uint64_t capped_product(uint64_t a, uint64_t b)
{
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* contexts.c: the context whose end would free what this thread allocates now. */
uint64_t owning_context(uint16_t current_device);

/* graphs.c */
bool graphs_are_being_captured(void);
/* Has later launches look at the graph memory of `device`, besides their own device's. */
void graphs_watch(uint16_t device);

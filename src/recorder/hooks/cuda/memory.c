#include "recorder/hooks/cuda/memory.h"

#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/hooks/pool_sizes.h"
#include "recorder/hooks/torch/allocator.h"
#include "recorder/record/facts.h"
#include "recorder/record/lifecycle.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

uint8_t origin_flag(const struct call *call)
{
    return call->torch_caller ? FLAG_TORCH : 0;
}

uint16_t device_at(const struct cuda_memory_properties *properties)
{
    if (properties->allocation_type == CUDA_ALLOCATION_MANAGED)
        return DEVICE_MANAGED;
    return properties->location_type == CUDA_LOCATION_DEVICE ? (uint16_t)properties->location_id
                                                             : DEVICE_PINNED_HOST;
}

static void record_failure(const struct call *call, struct event event)
{
    event = (struct event){.flags = event.flags,
                           .device = event.device,
                           .stack = event.stack,
                           .label = event.label,
                           .module = event.module,
                           .size = event.size};
    if (torch_takes_failure(call, event)) {
        event.kind = EVENT_RETRY;
        record(event);
    } else {
        failure_record(event, 0);
    }
}

void record_outcome(const struct call *call, int result, struct event event)
{
    if ((result != CUDA_OK && result != CUDA_OUT_OF_MEMORY) || !recorder_start())
        return;
    facts_describe_device(event.device);
    event.flags |= origin_flag(call);
    event.stack = result == CUDA_OK ? stacks_capture() : stacks_capture_failure();
    if (call->torch_caller && event.kind == EVENT_ALLOC && is_gpu(event.device))
        torch_describe_direct(&event);
    if (result == CUDA_OUT_OF_MEMORY) {
        record_failure(call, event);
        return;
    }
    failure_forget();
    event.flags |= event.flags & FLAG_ASYNC ? torch_async_retry_flag() : 0;
    record(event);
    facts_sample_device(event.device);
}

int call_freeing(struct call *call, enum event_kind kind, uint8_t flags)
{
    uint64_t address = call->arguments[0], outer = nesting.freeing;
    bool is_ours = address && address != outer && driver_layer_is_active();
    if (is_ours)
        record(
            (struct event){.kind = kind, .flags = flags | origin_flag(call), .address = address});
    nesting.freeing = address;
    /* cudaFree(0) is how programs make their context. */
    int result =
        call_needing_memory(call, address ? ATTEMPT_RESOURCE : ATTEMPT_CONTEXT, CURRENT_DEVICE);
    nesting.freeing = outer;
    if (is_ours && result != CUDA_OK)
        record((struct event){.kind = EVENT_UNDO, .address = address});
    return result;
}

bool must_record(struct call *call, int *result)
{
    return call_once(call, result) && (*result == CUDA_OK || *result == CUDA_OUT_OF_MEMORY);
}

void record_allocation(const struct call *call, int result, struct event event)
{
    uint16_t device = current_device();
    if (!event.size)
        return;
    event.kind = EVENT_ALLOC;
    event.device = is_gpu(event.device) ? device : event.device;
    event.owner = owning_context(device);
    if (result == CUDA_OK && is_gpu(event.device))
        event.stream = torch_current_stream(call, device);
    record_outcome(call, result, event);
    torch_check_runtime(call);
}

/* The handlers for what a context owns: plain, pitched, managed and pinned memory. */

/* (address, size, ...) */
static int allocate(struct call *call, uint16_t device)
{
    int result;
    if (must_record(call, &result))
        record_allocation(call, result,
                          (struct event){.device = device,
                                         .address = new_address(call, result),
                                         .size = call->arguments[1]});
    return result;
}

int on_alloc_call(struct call *call)
{
    return allocate(call, 0);
}

int on_alloc_managed_call(struct call *call)
{
    return allocate(call, DEVICE_MANAGED);
}

int on_alloc_host_call(struct call *call)
{
    return allocate(call, DEVICE_PINNED_HOST);
}

/* (address, size, flags) */
int on_register_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result;
    if (must_record(call, &result))
        record_allocation(
            call, result,
            (struct event){.device = DEVICE_PINNED_HOST, .address = in[0], .size = in[1]});
    return result;
}

/* (address, pitch, width, height, ...) */
int on_alloc_pitch_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result;
    if (must_record(call, &result)) {
        uint64_t row = result == CUDA_OK ? *(const uint64_t *)in[1] : in[2];
        record_allocation(call, result,
                          (struct event){.address = new_address(call, result),
                                         .size = capped_product(row, in[3])});
    }
    return result;
}

/* (pitched pointer, extent) */
int on_alloc_3d_call(struct call *call)
{
    call_take_extent(call, 1);
    const uintptr_t *extent = call->arguments + FIRST_OF_EXTENT;
    const struct cuda_pitched *pitched = (const void *)call->arguments[0];
    int result;
    if (must_record(call, &result)) {
        uint64_t row = result == CUDA_OK ? pitched->pitch : extent[0];
        uint64_t size = capped_product(row, capped_product(extent[1], extent[2]));
        record_allocation(call, result,
                          (struct event){.address = new_address(call, result), .size = size});
    }
    return result;
}

/* (address), or an array's handle */
int on_free_call(struct call *call)
{
    int result = call_freeing(call, EVENT_FREE, 0);
    pools_refresh();
    return result;
}

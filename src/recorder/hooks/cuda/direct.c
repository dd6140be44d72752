/* Allocations that a context owns: plain, pitched, managed and pinned. */
#include "recorder/hooks/cuda/memory.h"

bool must_record(struct call *call, int *result)
{
    bool is_ours;
    *result = call_once(call, &is_ours);
    return is_ours && (*result == CUDA_OK || *result == CUDA_OUT_OF_MEMORY);
}

uint64_t new_address(const struct call *call, int result)
{
    return result == CUDA_OK ? *(const uint64_t *)call->arguments[0] : 0;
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

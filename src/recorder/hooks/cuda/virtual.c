/* Virtual memory: handles hold the memory, and mappings give it addresses. */
#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/hooks/cuda/memory.h"
#include "recorder/hooks/torch/allocator.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

/* (handle, size, properties, flags) */
int on_handle_create_call(struct call *call)
{
    const struct cuda_memory_properties *properties = (const void *)call->arguments[2];
    int result;
    if (!call_once(call, &result) || !properties)
        return result;
    struct event event = {.kind = EVENT_HANDLE_CREATE, .size = call->arguments[1]};
    event.device = device_at(properties);
    event.address = new_address(call, result);
    record_outcome(call, result, event);
    return result;
}

/* (handle, address) */
int on_handle_retain_call(struct call *call)
{
    int result;
    if (call_once(call, &result) && result == CUDA_OK && recorder_is_active())
        record((struct event){.kind = EVENT_HANDLE_RETAIN, .address = new_address(call, result)});
    return result;
}

/* (handle) */
int on_handle_release_call(struct call *call)
{
    return call_freeing(call, EVENT_HANDLE_RELEASE, 0);
}

/* (address, size, offset, handle, flags) */
int on_map_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result;
    if (!call_once(call, &result) || !recorder_is_active())
        return result;
    struct event event = {.kind = EVENT_MAP, .address = in[0], .size = in[1], .handle = in[3]};
    event.device = current_device();
    event.stream = torch_current_stream(call, event.device);
    if (result == CUDA_OUT_OF_MEMORY)
        failure_record_sizeless(ATTEMPT_RESOURCE, event.device, 0);
    else
        record_outcome(call, result, event);
    return result;
}

/* (address, size). The addresses stay the caller's, so this can be recorded afterwards. */
int on_unmap_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result;
    if (call_once(call, &result) && result == CUDA_OK && recorder_is_active())
        record((struct event){
            .kind = EVENT_UNMAP, .flags = origin_flag(call), .address = in[0], .size = in[1]});
    return result;
}

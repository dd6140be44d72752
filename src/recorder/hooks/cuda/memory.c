#include "recorder/hooks/cuda/memory.h"

#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/record/facts.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

bool driver_layer_is_active(void)
{
    return recorder_is_active() && settings_allow(PART_DRIVER);
}

uint16_t current_device(void)
{
    int device = driver_current_device();
    return device < 0 ? 0 : (uint16_t)device;
}

uint8_t origin_flag(const struct call *call)
{
    return call_is_from_torch(call) ? FLAG_TORCH : 0;
}

int call_once(struct call *call, bool *is_ours)
{
    uint32_t records = nesting.records;
    int result = call_real(call);
    *is_ours = nesting.records == records && settings_allow(PART_DRIVER) &&
               recorder.state != RECORDER_STOPPED;
    nesting.records++;
    return result;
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
    event = (struct event){
        .flags = event.flags, .device = event.device, .stack = event.stack, .size = event.size};
    if (event.flags & FLAG_ASYNC ? torch_async_holds(event)
                                 : is_gpu(event.device) && torch_takes_failure(call)) {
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
    facts_introduce(event.device);
    event.flags |= origin_flag(call);
    event.stack = result == CUDA_OK ? stacks_capture() : stacks_capture_failure();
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

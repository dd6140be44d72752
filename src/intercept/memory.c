/* Plain allocations, virtual memory and graph capture, in the driver and the runtime alike. */
#include "intercept/memory.h"

#include "capture/cuda_abi.h"
#include "capture/driver.h"
#include "record/dump.h"
#include "record/facts.h"
#include "record/recorder.h"
#include "record/stacks.h"

static _Atomic int captures_under_way;

bool driver_layer_is_active(void)
{
    return recorder_is_active() && settings_allow(PART_DRIVER);
}

uint16_t current_device(void)
{
    int device = driver_current_device();
    return device < 0 ? 0 : (uint16_t)device;
}

static uint8_t origin_flag(const struct call *call)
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

static void record_failure(const struct call *call, struct event event)
{
    event = (struct event){
        .flags = event.flags, .device = event.device, .stack = event.stack, .size = event.size};
    if (!(event.flags & FLAG_ASYNC) && torch_takes_failure(call)) {
        event.kind = EVENT_RETRY;
        record(event);
    } else {
        event.kind = EVENT_FAILURE;
        pools_refresh();
        dump_failure(event);
    }
}

void record_outcome(const struct call *call, int result, struct event event)
{
    if ((result != CUDA_OK && result != CUDA_OUT_OF_MEMORY) || !recorder_start())
        return;
    facts_introduce(event.device);
    event.flags |= origin_flag(call);
    event.stack = stacks_capture();
    if (result == CUDA_OUT_OF_MEMORY) {
        record_failure(call, event);
        return;
    }
    record(event);
    /* A query that the driver refuses would spoil the job's capture. */
    if (captures_under_way <= 0)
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
    int result = call_real(call);
    nesting.freeing = outer;
    if (is_ours && result != CUDA_OK)
        record((struct event){.kind = EVENT_UNDO, .address = address});
    return result;
}

/* (address, size) */
int on_alloc_call(struct call *call)
{
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (!is_ours || !call->arguments[1])
        return result;
    struct event event = {.kind = EVENT_ALLOC, .size = call->arguments[1]};
    event.device = current_device();
    if (result == CUDA_OK) {
        event.address = *(const uint64_t *)call->arguments[0];
        event.b = torch_current_stream(call, event.device);
    }
    record_outcome(call, result, event);
    return result;
}

/* (address) */
int on_free_call(struct call *call)
{
    int result = call_freeing(call, EVENT_FREE, 0);
    pools_refresh();
    return result;
}

/* (handle, size, properties, flags) */
int on_handle_create_call(struct call *call)
{
    const struct cuda_memory_properties *properties = (const void *)call->arguments[2];
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (!is_ours || !properties || properties->location_type != CUDA_LOCATION_DEVICE)
        return result;
    struct event event = {.kind = EVENT_HANDLE_CREATE, .size = call->arguments[1]};
    event.device = (uint16_t)properties->location_id;
    if (result == CUDA_OK)
        event.address = *(const uint64_t *)call->arguments[0];
    record_outcome(call, result, event);
    return result;
}

/* (handle, address) */
int on_handle_retain_call(struct call *call)
{
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (is_ours && result == CUDA_OK && recorder_is_active())
        record((struct event){.kind = EVENT_HANDLE_RETAIN,
                              .address = *(const uint64_t *)call->arguments[0]});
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
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (!is_ours || !recorder_is_active())
        return result;
    struct event event = {.kind = EVENT_MAP, .address = in[0], .size = in[1], .a = in[3]};
    event.device = current_device();
    event.b = torch_current_stream(call, event.device);
    record_outcome(call, result, event);
    return result;
}

/* (address, size). The addresses stay the caller's, so this can be recorded afterwards. */
int on_unmap_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (is_ours && result == CUDA_OK && recorder_is_active())
        record((struct event){
            .kind = EVENT_UNMAP, .flags = origin_flag(call), .address = in[0], .size = in[1]});
    return result;
}

/* (stream, mode) */
int on_capture_begin_call(struct call *call)
{
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (is_ours && result == CUDA_OK) {
        captures_under_way++;
        if (recorder_is_active())
            record((struct event){.kind = EVENT_CAPTURE_BEGIN, .b = call->arguments[0]});
    }
    return result;
}

/* (stream, graph). A spoiled capture ends too, with an error. */
int on_capture_end_call(struct call *call)
{
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (is_ours && captures_under_way > 0) {
        captures_under_way--;
        if (recorder_is_active())
            record((struct event){.kind = EVENT_CAPTURE_END, .b = call->arguments[0]});
    }
    return result;
}

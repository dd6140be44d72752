#include "recorder/hooks/torch/allocator.h"

#include "core/pytorch/conf.h"
#include "recorder/hooks/pool_sizes.h"
#include "recorder/hooks/torch/shapes.h"
#include "recorder/record/facts.h"
#include "recorder/record/lifecycle.h"
#include "recorder/record/modules.h"
#include "recorder/record/oom_report.h"
#include "recorder/shared/breakpoints.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

#define OOM_REPORT "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define OOM_REPORT_1_13 "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"
#define UNCAUGHT_EXCEPTION "_ZSt18uncaught_exceptionv"
#define CURRENT_STREAM "_ZN3c104cuda20getCurrentCUDAStreamEa"
#define RAW_STREAM "_ZNK3c104cuda10CUDAStream6streamEv"

enum { DEVICE_TYPE_CUDA = 1, MAX_WAITS = 128 };

static PER_THREAD struct {
    uint64_t *events;     /* that the allocator recorded since this thread's last report */
    uint32_t asked;       /* for the coming report, in REQUEST_UNITs; 0 if unseen */
    uint16_t last_device; /* as a c10::Device */
    uint8_t event_count;
    bool retrying : 1;
    bool just_failed : 1; /* this thread's last report was of an OOM */
} allocator;

/* The cudaMallocAsync backend has no OOM hook. Recent releases trim the pool and try again, so its
 * failure is held back here. Every release asks how much memory is free just before it raises its
 * error, and that makes the failure final. It is less than an event: thread storage is scarce. */
static PER_THREAD struct {
    uint64_t size;
    uint32_t stack, label, module;
    uint16_t device;
    uint8_t flags; /* 0 if nothing is held */
} held;

static void forget_events(void)
{
    if (!allocator.events)
        return;
    free(allocator.events);
    allocator.events = NULL;
    allocator.event_count = 0;
}

/* Gives up to `most` of the innermost return addresses in PyTorch's CUDA library, and their count.
 * Each address that is tested costs a walk of the libraries. */
static size_t find_allocator_frames(const void **found, size_t most)
{
    struct callers callers = stacks_callers();
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(callers.addresses) && callers.addresses[i] && count < most; i++)
        if (is_in_torch_library(callers.addresses[i]))
            found[count++] = callers.addresses[i];
    return count;
}

bool torch_takes_failure(const struct call *call, struct event failure)
{
    if (failure.flags & FLAG_ASYNC) {
        if (failure.flags & FLAG_TORCH)
            held = (__typeof__(held)){failure.size,   failure.stack,  failure.label,
                                      failure.module, failure.device, failure.flags};
        return failure.flags & FLAG_TORCH;
    }
    if (!is_gpu(failure.device))
        return false;
    const void *caller = call->torch_caller, *frames[2];
    /* Without its cache PyTorch neither retries nor reports. */
    allocator.retrying =
        call->torch_caller && settings_allow(PART_TENSOR) &&
        (function_seen_from(OOM_REPORT, caller) || function_seen_from(OOM_REPORT_1_13, caller)) &&
        !cache_is_off(getenv(CACHE_OFF_VARIABLE), find_allocator_frames(frames, 2));
    return allocator.retrying;
}

void torch_expect_exception(void)
{
    allocator.just_failed = true;
}

const void *torch_find_caller(void)
{
    const void *caller;
    return find_allocator_frames(&caller, 1) ? caller : NULL;
}

/* The allocator imports cudaMalloc. If its call comes by a looked-up address instead, then the
 * runtime is inside its library, as in the wheels of 1.x, and no runtime hook is ever reached. */
void torch_check_runtime(const struct call *call)
{
    static atomic_flag noted = ATOMIC_FLAG_INIT;
    if (call->site->in_torch && !call->site->real && recorder_is_active() &&
        !atomic_flag_test_and_set(&noted))
        record_trouble(TROUBLE_STATIC_RUNTIME);
}

uint64_t torch_current_stream(const struct call *call, int device)
{
    struct stream {
        uint64_t device, id;
    };
    if (!call->torch_caller)
        return 0;
    struct stream (*current)(int8_t) = function_seen_from(CURRENT_STREAM, call->torch_caller);
    uint64_t (*raw)(const struct stream *) = function_seen_from(RAW_STREAM, call->torch_caller);
    if (!current || !raw)
        return 0;
    struct stream stream = current((int8_t)device);
    return raw(&stream);
}

/* c10::Device is a type and an index, a byte each. Returns the index, or -1 if not recorded. */
static int recorded_device(uintptr_t device)
{
    int index = (int)(device >> 8 & 0xff);
    if ((device & 0xff) != DEVICE_TYPE_CUDA || index >= MAX_DEVICES ||
        !settings_allow(PART_TENSOR) || !recorder_start())
        return -1;
    facts_describe_device(index);
    return index;
}

/* Whether the OOM that this thread just had is on its way up the stack. */
static bool is_unwinding(const void *caller)
{
    if (!allocator.just_failed)
        return false;
    bool (*uncaught)(void) = function_seen_from(UNCAUGHT_EXCEPTION, caller);
    return !uncaught || uncaught();
}

HOT void torch_see_request(uint64_t size)
{
    uint64_t units = (size - 1) / REQUEST_UNIT + 1;
    allocator.asked = units <= UINT32_MAX ? (uint32_t)units : 0;
}

static void note_requests(void *context UNUSED)
{
    record_note(NOTE_REQUESTS, "recorded");
}

/* How much larger than this thread's request its block is; 0 if the request was not seen. */
static uint64_t take_excess(uint64_t block)
{
    HOT_DATA static _Atomic bool noted;
    uint64_t asked = (uint64_t)allocator.asked * REQUEST_UNIT;
    allocator.asked = 0;
    if (!asked || asked > block)
        return 0;
    if (!noted && !atomic_exchange(&noted, true))
        recorder_guard(note_requests, NULL);
    return block - asked;
}

/* For a new block or a failure, once its stack has been captured. */
static inline void describe_tensor(struct event *event)
{
    event->label = shape_take((uint64_t)allocator.asked * REQUEST_UNIT, event->size);
    event->module = this_thread.is_in_module ? running_module_label() : 0;
}

void torch_describe_direct(struct event *event)
{
    if (!(event->flags & FLAG_ASYNC) && !cache_is_off(getenv(CACHE_OFF_VARIABLE), 0))
        return;
    event->label = shape_take(round_up_to(event->size, REQUEST_UNIT), event->size);
    event->module = running_module_label();
}

HOT bool torch_tensor_has_fast_path(const uintptr_t *in)
{
    return (uint16_t)in[4] == allocator.last_device && allocator.last_device &&
           !allocator.just_failed && recorder_is_active();
}

/* (address, size or its negative, allocated, reserved, device) */
HOT FLATTEN void torch_record_tensor(const uintptr_t *in, const void *caller)
{
    struct event event = {.device = in[4] >> 8 & 0xff,
                          .address = in[0],
                          .torch_allocated = in[2],
                          .torch_reserved = in[3]};
    if ((int64_t)in[1] < 0) {
        event.kind = EVENT_TENSOR_FREE;
        event.size = -in[1];
        event.flags = (allocator.event_count ? FLAG_PENDING : 0) |
                      (python_is_collecting() ? FLAG_COLLECTOR : 0) |
                      (is_unwinding(caller) ? FLAG_TENSOR : 0);
    } else {
        event.kind = EVENT_TENSOR_ALLOC;
        event.size = in[1];
        event.flags = allocator.retrying ? FLAG_RETRIED : 0;
        event.stack = stacks_capture();
        describe_tensor(&event);
        allocator.retrying = false;
        uint64_t excess = take_excess(event.size);
        if (excess)
            record_in_place(
                &(struct event){.kind = EVENT_REQUEST, .device = event.device, .size = excess});
    }
    record_in_place(&event);
    for (size_t i = 0; event.flags & FLAG_PENDING && i < allocator.event_count; i++)
        record((struct event){.kind = EVENT_WAIT,
                              .device = event.device,
                              .address = event.address,
                              .cuda_event = allocator.events[i]});
    allocator.just_failed = false;
    forget_events();
    if (__builtin_expect(breakpoints != NULL, 0) && event.stack)
        breakpoints_wait(event.stack);
}

int on_tensor_call(struct call *call)
{
    if (recorded_device(call->arguments[4]) >= 0) {
        allocator.last_device = (uint16_t)call->arguments[4];
        torch_record_tensor(call->arguments, call->site->caller);
    }
    return call_real(call);
}

/* (size, allocated, reserved, device) */
int on_tensor_failure_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int device = recorded_device(in[3]);
    if (device >= 0) {
        struct event event = {.kind = EVENT_FAILURE,
                              .size = in[0],
                              .torch_allocated = in[1],
                              .torch_reserved = in[2]};
        event.flags = FLAG_TENSOR | FLAG_TORCH;
        event.device = (uint16_t)device;
        event.stack = stacks_capture_failure();
        describe_tensor(&event);
        allocator.retrying = false;
        allocator.just_failed = true;
        forget_events();
        pools_refresh();
        record((struct event){.kind = EVENT_REQUEST,
                              .device = event.device,
                              .size = take_excess(event.size),
                              .stream = torch_current_stream(call, device)});
        oom_record(event);
    }
    return call_real(call);
}

/* libc10_cuda also records and queries events for autograd and for torch.Event, but then on
 * behalf of another library. */
static bool is_allocator_call(struct call *call)
{
    struct call_site *site = call->site;
    if (!site->in_torch || !recorder_is_active() || !settings_allow(PART_TENSOR))
        return false;
    if (site->in_allocator == ANSWER_UNKNOWN) {
        const void *caller = stacks_callers().addresses[1];
        site->in_allocator = caller && is_in_torch_library(caller) ? ANSWER_YES : ANSWER_NO;
    }
    return site->in_allocator == ANSWER_YES;
}

/* (event, stream) */
int on_event_record_call(struct call *call)
{
    int result = call_real(call);
    if (result != CUDA_OK || !is_allocator_call(call))
        return result;
    if (!allocator.events)
        allocator.events = malloc(MAX_WAITS * sizeof *allocator.events);
    if (allocator.events && allocator.event_count < MAX_WAITS)
        allocator.events[allocator.event_count++] = call->arguments[0];
    return result;
}

static int note_completion(struct call *call, int result)
{
    if (result == CUDA_OK && is_allocator_call(call)) {
        record((struct event){.kind = EVENT_WAIT_DONE, .cuda_event = call->arguments[0]});
        forget_events(); /* events recorded after a capture belong to no coming free */
    }
    return result;
}

/* (event) */
int on_event_query_call(struct call *call)
{
    return note_completion(call, call_real(call));
}

/* (event) */
int on_event_synchronize_call(struct call *call)
{
    int result = call_real(call);
    pools_refresh();
    return note_completion(call, result);
}

static bool release_held(void)
{
    bool was_held = held.flags;
    held.flags = 0;
    return was_held;
}

uint8_t torch_async_retry_flag(void)
{
    return release_held() ? FLAG_RETRIED : 0;
}

/* (free, total) */
int on_memory_query_call(struct call *call)
{
    struct event failure = {.kind = EVENT_FAILURE,
                            .flags = held.flags,
                            .device = held.device,
                            .stack = held.stack,
                            .label = held.label,
                            .module = held.module,
                            .size = held.size};
    if (call->torch_caller && release_held() && recorder_is_active()) {
        pools_refresh();
        oom_record(failure);
    }
    return call_real(call);
}

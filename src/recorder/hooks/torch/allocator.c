/* The tensor layer: PyTorch's reports of blocks and OOMs, the CUDA events that delay a free, and
 * the call of backward(). The reports come under the allocator's lock, so they are in order. */
#include "recorder/hooks/cuda/memory.h"

#include "core/pytorch/conf.h"
#include "recorder/capture/cuda_abi.h"
#include "recorder/loader/loader.h"
#include "recorder/python/stack.h"
#include "recorder/hooks/call_sites.h"
#include "recorder/record/reporter.h"
#include "recorder/record/facts.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

#include <errno.h>

#define OOM_REPORT "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define OOM_REPORT_1_13 "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"
#define UNCAUGHT_EXCEPTION "_ZSt18uncaught_exceptionv"
#define CURRENT_STREAM "_ZN3c104cuda20getCurrentCUDAStreamEa"
#define RAW_STREAM "_ZNK3c104cuda10CUDAStream6streamEv"
#define ENGINE_EXECUTE                                                                         \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
    "EEbbbS7_"

enum { DEVICE_TYPE_CUDA = 1, MAX_WAITS = 128, GRAIN = 512 };

static PER_THREAD struct {
    uint64_t *events;     /* that the allocator recorded since this thread's last report */
    uint32_t asked;       /* for the coming report, in grains; 0 if unseen */
    uint16_t last_device; /* as a c10::Device */
    uint8_t event_count;
    bool retrying : 1;
    bool just_failed : 1; /* this thread's last report was of an OOM */
} allocator;

static void forget_events(void)
{
    if (!allocator.events)
        return;
    free(allocator.events);
    allocator.events = NULL;
    allocator.event_count = 0;
}

static void *torch_function(const char *name, const void *caller)
{
    struct call_site spare;
    return call_site_find(name, caller, true, &spare)->real;
}

static size_t count_allocator_frames(void)
{
    struct callers callers = stacks_callers();
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(callers.addresses) && callers.addresses[i] && count < 2; i++)
        count += is_in_torch_library(callers.addresses[i]);
    return count;
}

static bool bypasses_cache(void)
{
    return cache_is_off(getenv(CACHE_OFF_VARIABLE), count_allocator_frames());
}

bool torch_takes_failure(const struct call *call)
{
    const void *caller = call->torch_caller;
    /* Without its cache PyTorch neither retries nor reports. */
    allocator.retrying =
        call_is_from_torch(call) && settings_allow(PART_TENSOR) &&
        (torch_function(OOM_REPORT, caller) || torch_function(OOM_REPORT_1_13, caller)) &&
        !bypasses_cache();
    return allocator.retrying;
}

void torch_expect_exception(void)
{
    allocator.just_failed = true;
}

const void *torch_find_caller(void)
{
    struct callers callers = stacks_callers();
    for (size_t i = 0; i < COUNT_OF(callers.addresses) && callers.addresses[i]; i++)
        if (is_in_torch_library(callers.addresses[i]))
            return callers.addresses[i];
    return NULL;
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
    if (!call_is_from_torch(call))
        return 0;
    struct stream (*current)(int8_t) = torch_function(CURRENT_STREAM, call->torch_caller);
    uint64_t (*raw)(const struct stream *) = torch_function(RAW_STREAM, call->torch_caller);
    if (!current || !raw)
        return 0;
    struct stream stream = current((int8_t)device);
    return raw(&stream);
}

/* c10::Device is a type and an index, a byte each. Returns the index, or -1 for what is not ours.
 */
static int recorded_device(uintptr_t device)
{
    int index = (int)(device >> 8 & 0xff);
    if ((device & 0xff) != DEVICE_TYPE_CUDA || index >= MAX_DEVICES ||
        !settings_allow(PART_TENSOR) || !recorder_start())
        return -1;
    facts_introduce(index);
    return index;
}

/* Whether the OOM that this thread just had is on its way up the stack. */
static bool is_unwinding(const void *caller)
{
    if (!allocator.just_failed)
        return false;
    bool (*uncaught)(void) = torch_function(UNCAUGHT_EXCEPTION, caller);
    return !uncaught || uncaught();
}

HOT void torch_see_request(uint64_t size)
{
    uint64_t grains = (size - 1) / GRAIN + 1;
    allocator.asked = grains <= UINT32_MAX ? (uint32_t)grains : 0;
}

static void note_requests(void *unused)
{
    (void)unused;
    record_note(NOTE_REQUESTS, "recorded");
}

/* How much larger than this thread's request its block is; 0 if the request was not seen. */
static uint64_t take_excess(uint64_t block)
{
    HOT_DATA static _Atomic bool noted;
    uint64_t asked = (uint64_t)allocator.asked * GRAIN;
    allocator.asked = 0;
    if (!asked || asked > block)
        return 0;
    if (!noted && !atomic_exchange(&noted, true))
        recorder_guard(note_requests, NULL);
    return block - asked;
}

HOT bool torch_tensor_is_routine(const uintptr_t *in)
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
        allocator.retrying = false;
        allocator.just_failed = true;
        forget_events();
        pools_refresh();
        record((struct event){.kind = EVENT_REQUEST,
                              .device = event.device,
                              .size = take_excess(event.size),
                              .stream = torch_current_stream(call, device)});
        dump_failure(event);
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
    if (site->in_allocator == VERDICT_OPEN) {
        const void *caller = stacks_callers().addresses[1];
        site->in_allocator = caller && is_in_torch_library(caller) ? VERDICT_YES : VERDICT_NO;
    }
    return site->in_allocator == VERDICT_YES;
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
    return note_completion(call, on_pool_shrink_call(call));
}

/* Engine::thread_init, in which an autograd thread spends its life. */
int on_autograd_thread_call(struct call *call)
{
    this_thread.is_autograd = true;
    return call_real(call);
}

/* Engine::execute returns a std::vector, and has too many arguments for the table of hooks. */
struct tensor_list {
    void *begin, *end, *capacity;
};

/* A checkpoint's inner backward runs on an autograd thread, still under the outer one. */
static bool is_outermost_backward(void)
{
    return recorder_is_active() && !this_thread.is_autograd;
}

static void *enter_backward(const char *name, const void *caller)
{
    int job_errno = errno;
    void *real = torch_function(name, caller);
    if (is_outermost_backward())
        stacks_enter_backward();
    errno = job_errno;
    return real;
}

static struct tensor_list leave_backward(struct tensor_list gradients)
{
    if (is_outermost_backward())
        stacks_leave_backward();
    return gradients;
}

#define EXECUTE_PARAMETERS                                                                   \
    void *engine, const void *roots, const void *inputs, bool keep_graph, bool create_graph, \
        bool accumulate, const void *outputs

EXPORTED struct tensor_list engine_execute(EXECUTE_PARAMETERS) __asm__(ENGINE_EXECUTE);

struct tensor_list engine_execute(EXECUTE_PARAMETERS)
{
    __typeof__(engine_execute) *real = enter_backward(ENGINE_EXECUTE, __builtin_return_address(0));
    return leave_backward(
        real(engine, roots, inputs, keep_graph, create_graph, accumulate, outputs));
}

/* PyTorch 2.16 has one more argument. */
EXPORTED struct tensor_list engine_execute_2_16(EXECUTE_PARAMETERS,
                                                bool option) __asm__(ENGINE_EXECUTE "b");

struct tensor_list engine_execute_2_16(EXECUTE_PARAMETERS, bool option)
{
    __typeof__(engine_execute_2_16) *real =
        enter_backward(ENGINE_EXECUTE "b", __builtin_return_address(0));
    return leave_backward(
        real(engine, roots, inputs, keep_graph, create_graph, accumulate, outputs, option));
}

/* Graph capture, and the memory that graphs own. The driver takes that memory at a launch and keeps
 * it until a trim, and tells only the total. Each growth becomes a block of the call that caused
 * it, and a trim frees the newest. */
#include "recorder/hooks/cuda/memory.h"

#include "recorder/hooks/cuda/failures.h"
#include "recorder/record/facts.h"
#include "recorder/record/lifecycle.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/stacks.h"

enum { MAX_GROWTHS = 32 };

struct graph_memory {
    _Atomic bool watched;
    _Atomic uint64_t total;
    size_t count;
    struct growth {
        uint64_t size;
        uint32_t stack;
    } growths[MAX_GROWTHS];
};

static _Atomic int captures_under_way;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct graph_memory devices[MAX_GPUS];

bool graphs_are_being_captured(void)
{
    return captures_under_way > 0;
}

void graphs_watch(uint16_t device)
{
    if (is_gpu(device))
        devices[device].watched = true;
}

/* No allocation has an address this low. */
static uint64_t key_of_newest(uint16_t device)
{
    return (uint64_t)device * MAX_GROWTHS + devices[device].count;
}

static struct growth shrink(uint16_t device)
{
    struct graph_memory *memory = &devices[device];
    record((struct event){.kind = EVENT_FREE, .address = key_of_newest(device)});
    struct growth freed = memory->growths[--memory->count];
    memory->total -= freed.size;
    return freed;
}

static void grow(uint16_t device, struct growth growth)
{
    struct graph_memory *memory = &devices[device];
    memory->growths[memory->count++] = growth;
    memory->total += growth.size;
    record((struct event){.kind = EVENT_ALLOC,
                          .flags = FLAG_OPAQUE,
                          .device = device,
                          .stack = growth.stack,
                          .address = key_of_newest(device),
                          .size = growth.size});
}

static void refresh(uint16_t device)
{
    struct graph_memory *memory = &devices[device];
    uint64_t reserved = driver_graphs_reserved(device);
    if (reserved == UNKNOWN || reserved == memory->total || !recorder_start())
        return;
    facts_describe_device(device);
    uint32_t stack = stacks_capture();
    pthread_mutex_lock(&lock);
    reserved = driver_graphs_reserved(device); /* another thread may have got in between */
    while (reserved != UNKNOWN && reserved != memory->total) {
        if (reserved < memory->total || memory->count == MAX_GROWTHS)
            stack = shrink(device).stack;
        else
            grow(device, (struct growth){reserved - memory->total, stack});
    }
    pthread_mutex_unlock(&lock);
}

static int call_and_refresh(struct call *call, int device)
{
    int result;
    if (!must_record(call, &result))
        return result;
    uint16_t own = device < 0 ? current_device() : (uint16_t)device;
    graphs_watch(own);
    for (size_t i = 0; i < MAX_GPUS; i++)
        if (devices[i].watched)
            refresh((uint16_t)i);
    failure_see_result(result, ATTEMPT_GRAPH, own, call_key(call));
    return result;
}

/* (graph, stream), for an upload too */
int on_graph_launch_call(struct call *call)
{
    return call_and_refresh(call, CURRENT_DEVICE);
}

/* (device) */
int on_graph_trim_call(struct call *call)
{
    return call_and_refresh(call, (int)call->arguments[0]);
}

/* (stream, ...) */
int on_capture_begin_call(struct call *call)
{
    int result;
    if (call_once(call, &result) && result == CUDA_OK) {
        captures_under_way++;
        if (recorder_is_active())
            record((struct event){.kind = EVENT_CAPTURE_BEGIN, .stream = call->arguments[0]});
    }
    return result;
}

/* (stream, graph). A spoiled capture ends too, with an error. */
int on_capture_end_call(struct call *call)
{
    int result;
    if (call_once(call, &result) && captures_under_way > 0) {
        captures_under_way--;
        if (recorder_is_active())
            record((struct event){.kind = EVENT_CAPTURE_END, .stream = call->arguments[0]});
    }
    return result;
}

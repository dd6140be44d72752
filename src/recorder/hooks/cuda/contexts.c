/* Contexts: making one can run out of memory, and ending one frees its allocations with no call. */
#include "recorder/hooks/cuda/memory.h"

#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

enum { MAX_CONTEXTS = 1024 };

/* Those that the job created; any other is a primary one. A vacant slot is 0. */
static _Atomic uint64_t created[MAX_CONTEXTS];
static _Atomic size_t slots_used;
static _Atomic bool exiting;

static _Atomic uint64_t *slot_of(uint64_t context)
{
    for (size_t i = 0; i < slots_used; i++)
        if (created[i] == context)
            return &created[i];
    return NULL;
}

static void remember(uint64_t context)
{
    for (size_t i = 0; i < MAX_CONTEXTS; i++) {
        uint64_t vacant = 0;
        if (!atomic_compare_exchange_strong(&created[i], &vacant, context))
            continue;
        for (size_t used = slots_used;
             used <= i && !atomic_compare_exchange_weak(&slots_used, &used, i + 1);)
            continue;
        return;
    }
}

static void note_exit(void)
{
    exiting = true;
}

/* The runtime registered its own handler before the first allocation, so this one runs earlier. */
static void watch_for_exit(void)
{
    atexit(note_exit);
}

uint64_t owning_context(uint16_t current_device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_exit);
    uint64_t context = slots_used ? driver_current_context() : 0;
    return context && slot_of(context) ? context : primary_context(current_device);
}

static void record_end(uint64_t context)
{
    nesting.records++;
    if (driver_layer_is_active())
        record((struct event){.kind = EVENT_CONTEXT_END, .address = context});
}

static int create(struct call *call, size_t device_argument)
{
    int result = call_needing_memory(call, ATTEMPT_CONTEXT, (int)call->arguments[device_argument]);
    uint64_t context = new_address(call, result);
    if (context && !slot_of(context))
        remember(context);
    return result;
}

/* (context, flags, device) */
int on_context_create_v2_call(struct call *call)
{
    return create(call, 2);
}

/* (context, affinities, count, flags, device) */
int on_context_create_v3_call(struct call *call)
{
    return create(call, 4);
}

/* (context, parameters, flags, device) */
int on_context_create_v4_call(struct call *call)
{
    return create(call, 3);
}

/* (context). Recorded first, since another thread's new context may get the same handle; the call
 * fails only for a context that does not exist. */
int on_context_destroy_call(struct call *call)
{
    uint64_t context = call->arguments[0];
    _Atomic uint64_t *slot = context ? slot_of(context) : NULL;
    if (slot) {
        *slot = 0;
        record_end(context);
    }
    return call_real(call);
}

/* (context, device) */
int on_primary_retain_call(struct call *call)
{
    return call_needing_memory(call, ATTEMPT_CONTEXT, (int)call->arguments[1]);
}

/* (device, ...) */
int on_set_device_call(struct call *call)
{
    return call_needing_memory(call, ATTEMPT_CONTEXT, (int)call->arguments[0]);
}

/* (device). The runtime's own release at exit is left out, or no trace would show what a program
 * still held at its end. */
int on_primary_release_call(struct call *call)
{
    uint16_t device = (uint16_t)call->arguments[0];
    int result = call_real(call);
    if (result == CUDA_OK && !exiting && driver_layer_is_active() &&
        !driver_primary_may_be_active(device))
        record_end(primary_context(device));
    return result;
}

static int reset(struct call *call, uint16_t device)
{
    uint32_t records = nesting.records;
    int result = call_real(call);
    if (result == CUDA_OK && nesting.records == records)
        record_end(primary_context(device));
    return result;
}

/* (device) */
int on_primary_reset_call(struct call *call)
{
    return reset(call, (uint16_t)call->arguments[0]);
}

int on_device_reset_call(struct call *call)
{
    return reset(call, driver_layer_is_active() ? current_device() : 0);
}

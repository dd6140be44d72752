/* Stream-ordered allocations, and the pools that they come from. */
#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/hooks/cuda/memory.h"
#include "recorder/hooks/pool_sizes.h"
#include "recorder/record/lifecycle.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

static int allocate(struct call *call, uint64_t pool_handle, uint64_t stream)
{
    int result;
    if (!must_record(call, &result) || !call->arguments[1])
        return result;
    struct event event = {.kind = EVENT_ALLOC, .flags = FLAG_ASYNC, .size = call->arguments[1]};
    int device = current_device();
    /* Under capture the call only adds a node; the graph takes the memory when it is launched. */
    bool is_captured = graphs_are_being_captured() && driver_is_capturing(stream);
    if (result == CUDA_OK) {
        event.address = new_address(call, result);
        driver_locate(event.address, &device, &pool_handle);
    }
    if (result == CUDA_OK && is_captured) {
        graphs_watch((uint16_t)device);
        return result;
    }
    if (!recorder_start())
        return result;
    event.device = pools_use((struct pool){.handle = pool_handle, .device = (uint16_t)device});
    event.owner = pool_handle;
    event.stream = stream;
    record_outcome(call, result, event);
    return result;
}

/* (address, size, stream) */
int on_alloc_async_call(struct call *call)
{
    return allocate(call, 0, call->arguments[2]);
}

/* (address, size, pool, stream) */
int on_alloc_from_pool_call(struct call *call)
{
    return allocate(call, call->arguments[2], call->arguments[3]);
}

/* (address, stream) */
int on_free_async_call(struct call *call)
{
    return call_freeing(call, EVENT_FREE, FLAG_ASYNC);
}

static void note_pool(const struct call *call, const struct cuda_memory_properties *properties)
{
    if (recorder.state != RECORDER_STOPPED)
        pools_add((struct pool){.handle = *(const uint64_t *)call->arguments[0],
                                .device = device_at(properties)});
}

/* (pool, properties) */
int on_pool_create_call(struct call *call)
{
    int result = call_needing_memory(call, ATTEMPT_RESOURCE, CURRENT_DEVICE);
    if (result == CUDA_OK)
        note_pool(call, (const void *)call->arguments[1]);
    return result;
}

/* (pool, location, allocation type): the one way to a default pool that is not a GPU's. */
int on_pool_lookup_call(struct call *call)
{
    const int32_t *location = (const void *)call->arguments[1];
    int result = call_real(call);
    if (result == CUDA_OK && location)
        note_pool(call, &(struct cuda_memory_properties){(int32_t)call->arguments[2], 0,
                                                         location[0], location[1]});
    return result;
}

/* A trim, or any kind of synchronize: that is when a pool gives back what is over its threshold. */
int on_pool_shrink_call(struct call *call)
{
    int result = call_real(call);
    pools_refresh();
    return result;
}

/* (pool) */
int on_pool_destroy_call(struct call *call)
{
    if (recorder.state == RECORDER_STOPPED)
        return call_real(call);
    struct pool pool = {0};
    bool found = pools_remove(call->arguments[0], &pool);
    if (pool.is_recorded)
        record((struct event){.kind = EVENT_POOL_DESTROY, .address = pool.handle});

    int result = call_real(call);
    if (found && result != CUDA_OK) {
        pool.reserved = 0; /* so that its size is recorded again */
        pools_add(pool);
        pools_refresh();
    }
    return result;
}

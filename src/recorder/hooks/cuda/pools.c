/* Stream-ordered allocations. A pool grows and shrinks with no call of its own, so its size is
 * asked for after every call that can change it. */
#include "recorder/hooks/cuda/memory.h"

#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/shared/state.h"

#include <pthread.h>

enum { MAX_POOLS = 256 };

struct pool {
    uint64_t handle, reserved;
    uint16_t device;
    bool announced;
};

/* The lock keeps a pool from being destroyed during a query, and its sizes in order. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pool pools[MAX_POOLS];
static _Atomic size_t pool_count;

static struct pool *find_pool(uint64_t handle)
{
    for (size_t i = 0; i < pool_count; i++)
        if (pools[i].handle == handle)
            return &pools[i];
    return NULL;
}

static struct pool *obtain_pool(struct pool wanted)
{
    struct pool *pool = find_pool(wanted.handle);
    if (!pool && wanted.handle && pool_count < MAX_POOLS) {
        pool = &pools[pool_count++];
        *pool = wanted;
    }
    return pool;
}

static void refresh(struct pool *pool)
{
    uint64_t reserved = driver_pool_reserved(pool->handle);
    struct event event = {.kind = EVENT_POOL, .device = pool->device, .address = pool->handle};
    event.size = reserved;
    if (reserved != UNKNOWN && reserved != pool->reserved && record(event)) {
        pool->reserved = reserved;
        pool->announced = true;
    }
}

void pools_refresh(void)
{
    if (!pool_count || !driver_layer_is_active())
        return;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < pool_count; i++)
        refresh(&pools[i]);
    pthread_mutex_unlock(&lock);
}

static int allocate(struct call *call, uint64_t pool_handle, uint64_t stream)
{
    bool is_ours;
    int result = call_once(call, &is_ours);
    if (!is_ours || !call->arguments[1] || (result != CUDA_OK && result != CUDA_OUT_OF_MEMORY))
        return result;
    struct event event = {.kind = EVENT_ALLOC, .flags = FLAG_ASYNC, .size = call->arguments[1]};
    int device = current_device();
    /* Under capture the call only adds a node; the graph takes the memory when it is launched. */
    bool is_captured = graphs_are_being_captured() && driver_is_capturing(stream);
    if (result == CUDA_OK) {
        event.address = *(const uint64_t *)call->arguments[0];
        driver_locate(event.address, &device, &pool_handle);
    }
    if (result == CUDA_OK && is_captured) {
        graphs_watch((uint16_t)device);
        return result;
    }
    if (!recorder_start())
        return result;
    pthread_mutex_lock(&lock);
    struct pool *pool =
        obtain_pool((struct pool){.handle = pool_handle, .device = (uint16_t)device});
    event.device = pool ? pool->device : (uint16_t)device;
    if (pool)
        refresh(pool);
    pthread_mutex_unlock(&lock);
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
    if (recorder.state == RECORDER_STOPPED)
        return;
    pthread_mutex_lock(&lock);
    obtain_pool((struct pool){.handle = *(const uint64_t *)call->arguments[0],
                              .device = device_at(properties)});
    pthread_mutex_unlock(&lock);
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
    pthread_mutex_lock(&lock);
    struct pool *found = find_pool(call->arguments[0]), pool = found ? *found : (struct pool){0};
    if (found)
        *found = pools[--pool_count];
    pthread_mutex_unlock(&lock);
    if (pool.announced)
        record((struct event){.kind = EVENT_POOL_DESTROY, .address = pool.handle});

    int result = call_real(call);
    if (found && result != CUDA_OK) {
        pool.reserved = 0; /* so that it is announced again */
        pthread_mutex_lock(&lock);
        obtain_pool(pool);
        pthread_mutex_unlock(&lock);
        pools_refresh();
    }
    return result;
}

#include "recorder/hooks/pool_sizes.h"

#include "recorder/capture/driver.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"

enum { MAX_POOLS = 256 };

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
        pool->is_recorded = true;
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

void pools_add(struct pool pool)
{
    pthread_mutex_lock(&lock);
    obtain_pool(pool);
    pthread_mutex_unlock(&lock);
}

uint16_t pools_use(struct pool pool)
{
    pthread_mutex_lock(&lock);
    struct pool *known = obtain_pool(pool);
    uint16_t device = known ? known->device : pool.device;
    if (known)
        refresh(known);
    pthread_mutex_unlock(&lock);
    return device;
}

bool pools_remove(uint64_t handle, struct pool *removed)
{
    pthread_mutex_lock(&lock);
    struct pool *found = find_pool(handle);
    if (found) {
        *removed = *found;
        *found = pools[--pool_count];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

/* Stream-ordered pools. A pool grows by whole chunks, and keeps what is freed until a synchronize
 * or a trim. Its layout is not modelled: any idle bytes serve any request. */
#include "driver.h"

#define CHUNK_BYTES (32 * MIB)

/* Never freed, so that a stale handle is an error and not a crash. */
struct CUmemPoolHandle_st {
    CUcontext context;
    bool destroyed;
    uint64_t limit, release_threshold;
    uint64_t used, used_high, reserved, reserved_high;
    int reuse_policies[CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES + 1];
    CUmemoryPool next;
};

static CUmemoryPool pools;

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static CUmemoryPool create_pool(CUcontext context, uint64_t limit)
{
    CUmemoryPool pool = new_object(sizeof *pool);
    pool->context = context;
    pool->limit = limit && limit < settings()->capacity ? limit : settings()->capacity;
    pool->next = pools;
    pools = pool;
    return pool;
}

static CUmemoryPool default_pool(CUcontext context)
{
    if (!context->default_pool)
        context->default_pool = create_pool(context, 0);
    return context->default_pool;
}

static CUmemoryPool current_pool(CUcontext context)
{
    return context->current_pool ? context->current_pool : default_pool(context);
}

static CUresult enter_pool(const char *function, CUmemoryPool wanted)
{
    CUresult status = call_enter(function, NEEDS_INIT);
    for (CUmemoryPool pool = pools; pool; pool = pool->next)
        if (pool == wanted && !pool->destroyed)
            return status;
    return status ? status : CUDA_ERROR_INVALID_VALUE;
}

static void trim(CUmemoryPool pool, uint64_t keep_bytes)
{
    if (keep_bytes >= pool->reserved)
        return;
    uint64_t released = pool->reserved - round_up(larger(keep_bytes, pool->used), CHUNK_BYTES);
    pool->reserved -= released;
    pool->context->totals.pool_reserved -= released;
    ledger_give_back(pool->context->gpu, released);
}

static bool make_room(CUmemoryPool pool, uint64_t bytes)
{
    if (bytes > pool->limit - pool->used)
        return false;
    uint64_t needed = round_up(pool->used + bytes, CHUNK_BYTES);
    if (needed <= pool->reserved)
        return true;
    if (!ledger_take(pool->context->gpu, needed - pool->reserved))
        return false;
    pool->context->totals.pool_reserved += needed - pool->reserved;
    pool->reserved = needed;
    pool->reserved_high = larger(pool->reserved_high, needed);
    return true;
}

static CUresult allocate(CUmemoryPool pool, CUdeviceptr *address, uint64_t bytes)
{
    if (!address)
        return CUDA_ERROR_INVALID_VALUE;
    *address = 0;
    if (bytes == 0)
        return CUDA_SUCCESS;
    struct range *range =
        make_room(pool, bytes) ? range_allocate(RANGE_POOL, pool->context, bytes) : NULL;
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    range->pool = pool;
    pool->used += bytes;
    pool->used_high = larger(pool->used_high, pool->used);
    pool->context->totals.pool_used += bytes;
    *address = range->address;
    return CUDA_SUCCESS;
}

void pool_free(struct range *range)
{
    CUmemoryPool pool = range->pool;
    pool->used -= range->bytes;
    pool->context->totals.pool_used -= range->bytes;
    range_remove(range);
    if (pool->destroyed && pool->used == 0)
        trim(pool, 0);
}

void pool_release_idle(CUcontext context)
{
    for (CUmemoryPool pool = pools; pool; pool = pool->next)
        if (pool->context == context)
            trim(pool, pool->release_threshold);
}

/* The device is the stream's, whichever context is current. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    return call_leave(status ? status : allocate(current_pool(stream->context), address, bytes));
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    return cuMemAllocAsync(address, bytes, per_thread(stream));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                 CUstream stream)
{
    CUresult status = enter_pool(__func__, pool);
    if (!status)
        status = stream_resolve(&stream);
    return call_leave(status ? status : allocate(pool, address, bytes));
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                      CUstream stream)
{
    return cuMemAllocFromPoolAsync(address, bytes, pool, per_thread(stream));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    return call_leave(status ? status : memory_free(address));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
    return cuMemFreeAsync(address, per_thread(stream));
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUresult status = call_enter_device(__func__, properties->location.id);
    if (!status)
        *pool = create_pool(context_of(properties->location.id), properties->maxSize);
    return call_leave(status);
}

/* With blocks still out, the memory goes after the last free. */
CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    CUresult status = enter_pool(__func__, pool);
    if (status || pool == pool->context->default_pool)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    pool->destroyed = true;
    if (pool->context->current_pool == pool)
        pool->context->current_pool = NULL;
    if (pool->used == 0)
        trim(pool, 0);
    return call_leave(CUDA_SUCCESS);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t keep_bytes)
{
    CUresult status = enter_pool(__func__, pool);
    if (!status)
        trim(pool, keep_bytes);
    return call_leave(status);
}

static bool is_reuse_policy(int attribute)
{
    return attribute >= CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES &&
           attribute <= CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
}

static const uint64_t *byte_count(CUmemoryPool pool, int attribute)
{
    switch (attribute) {
    case CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        return &pool->release_threshold;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT:
        return &pool->reserved;
    case CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH:
        return &pool->reserved_high;
    case CU_MEMPOOL_ATTR_USED_MEM_CURRENT:
        return &pool->used;
    case CU_MEMPOOL_ATTR_USED_MEM_HIGH:
        return &pool->used_high;
    default:
        return NULL;
    }
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value)
{
    CUresult status = enter_pool(__func__, pool);
    if (status)
        return call_leave(status);
    const uint64_t *bytes = byte_count(pool, attribute);
    if (bytes)
        *(uint64_t *)value = *bytes;
    else if (is_reuse_policy(attribute))
        *(int *)value = pool->reuse_policies[attribute];
    else
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value)
{
    CUresult status = enter_pool(__func__, pool);
    if (status)
        return call_leave(status);
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        pool->release_threshold = *(uint64_t *)value;
    else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)
        pool->reserved_high = pool->reserved;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH)
        pool->used_high = pool->used;
    else if (is_reuse_policy(attribute))
        pool->reuse_policies[attribute] = *(int *)value;
    else
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *pool = default_pool(context_of(device));
    return call_leave(status);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *pool = current_pool(context_of(device));
    return call_leave(status);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool)
{
    CUresult status = enter_pool(__func__, pool);
    if (!status && pool->context != context_of(device))
        status = CUDA_ERROR_INVALID_VALUE;
    if (!status)
        pool->context->current_pool = pool;
    return call_leave(status);
}

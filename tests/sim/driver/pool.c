/* Stream-ordered pools. A pool grows by whole chunks, and keeps what is freed until a synchronize
 * or a trim. Its layout is not modelled: any idle bytes serve any request. */
#include <string.h>

#include "driver.h"

/* Never freed, so that a stale handle is an error and not a crash. */
struct CUmemPoolHandle_st {
    struct device *device;
    bool destroyed, on_host, imported;
    int handle_types;
    uint64_t limit, release_threshold;
    uint64_t used, used_high, reserved, reserved_high;
    int reuse_policies[CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES + 1];
    CUmemoryPool next;
};

static CUmemoryPool pools;

bool pool_is_on_host(CUmemoryPool pool)
{
    return pool->on_host;
}

static uint64_t *used_total(CUmemoryPool pool)
{
    return pool->on_host ? &pool->device->totals.host_pool_used : &pool->device->totals.pool_used;
}

static CUmemoryPool create_pool(struct device *device, uint64_t limit)
{
    CUmemoryPool pool = new_object(sizeof *pool);
    pool->device = device;
    pool->limit = limit && limit < settings()->capacity ? limit : settings()->capacity;
    pool->next = pools;
    pools = pool;
    return pool;
}

static CUmemoryPool default_pool(struct device *device)
{
    if (!device->default_pool)
        device->default_pool = create_pool(device, 0);
    return device->default_pool;
}

static CUmemoryPool current_pool(struct device *device)
{
    return device->current_pool ? device->current_pool : default_pool(device);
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
    if (pool->on_host)
        pool->device->totals.host_pool_reserved -= released;
    else
        device_give_back(pool->device, &pool->device->totals.pool_reserved, released);
}

static bool make_room(CUmemoryPool pool, uint64_t bytes)
{
    if (bytes > pool->limit - pool->used)
        return false;
    uint64_t needed = round_up(pool->used + bytes, CHUNK_BYTES);
    if (needed <= pool->reserved)
        return true;
    struct cusim_totals *totals = &pool->device->totals;
    if (pool->on_host)
        totals->host_pool_reserved += needed - pool->reserved;
    else if (!device_take(pool->device, &totals->pool_reserved, needed - pool->reserved))
        return false;
    pool->reserved = needed;
    pool->reserved_high = larger(pool->reserved_high, needed);
    return true;
}

static CUresult allocate(CUmemoryPool pool, CUdeviceptr *address, uint64_t bytes, CUstream stream)
{
    if (!address || pool->imported)
        return CUDA_ERROR_INVALID_VALUE;
    *address = 0;
    if (bytes == 0)
        return CUDA_SUCCESS;
    if (stream->capture)
        return graph_add_allocation(capture_id(stream->capture), pool->device, address, bytes);
    struct range *range =
        make_room(pool, bytes) ? range_allocate(RANGE_POOL, pool->device, bytes) : NULL;
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    range->pool = pool;
    pool->used += bytes;
    pool->used_high = larger(pool->used_high, pool->used);
    *used_total(pool) += bytes;
    *address = range->address;
    return CUDA_SUCCESS;
}

void pool_free(struct range *range)
{
    CUmemoryPool pool = range->pool;
    pool->used -= range->bytes;
    *used_total(pool) -= range->bytes;
    range_remove(range);
    if (pool->destroyed && pool->used == 0)
        trim(pool, 0);
}

void pool_release_idle(struct device *device)
{
    for (CUmemoryPool pool = pools; pool; pool = pool->next)
        if (pool->device == device && !pool->destroyed)
            trim(pool, pool->release_threshold);
}

/* The device is the stream's, whichever context is current. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    return call_leave(
        status ? status : allocate(current_pool(stream->context->device), address, bytes, stream));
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
    return call_leave(status ? status : allocate(pool, address, bytes, stream));
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *address, size_t bytes, CUmemoryPool pool,
                                      CUstream stream)
{
    return cuMemAllocFromPoolAsync(address, bytes, pool, per_thread(stream));
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    CUresult status = stream_enter(__func__, &stream);
    if (!status && address && stream->capture)
        return call_leave(graph_add_free(capture_id(stream->capture), address));
    return call_leave(status ? status : memory_free(address));
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream)
{
    return cuMemFreeAsync(address, per_thread(stream));
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    if (!pool || !properties || !properties->location.type)
        return CUDA_ERROR_INVALID_VALUE;
    bool on_host = properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE;
    CUdevice device = on_host ? 0 : properties->location.id;
    CUresult status = call_enter_device(__func__, device);
    if (!status) {
        *pool = create_pool(device_of(device), properties->maxSize);
        (*pool)->on_host = on_host;
        (*pool)->handle_types = properties->handleTypes;
    }
    return call_leave(status);
}

/* With blocks still out, the memory goes after the last free. */
CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    CUresult status = enter_pool(__func__, pool);
    if (status || pool == pool->device->default_pool)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    pool->destroyed = true;
    if (pool->device->current_pool == pool)
        pool->device->current_pool = NULL;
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
    if (!status)
        status = capture_check_unsafe_call();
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
        *pool = default_pool(device_of(device));
    return call_leave(status);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *pool = current_pool(device_of(device));
    return call_leave(status);
}

CUresult cuDeviceSetMemPool(CUdevice device, CUmemoryPool pool)
{
    CUresult status = enter_pool(__func__, pool);
    if (!status && (pool->on_host || pool->imported || pool->device != device_of(device)))
        status = CUDA_ERROR_INVALID_VALUE;
    if (!status)
        pool->device->current_pool = pool;
    return call_leave(status);
}

CUresult cuMemPoolExportToShareableHandle(void *file, CUmemoryPool pool, int type,
                                          unsigned long long flags)
{
    CUresult status = enter_pool(__func__, pool);
    if (status || flags || !(pool->handle_types & type))
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    return call_leave(sharing_export(file, type, &pool->device->ordinal, sizeof(CUdevice)));
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool, void *file, int type,
                                            unsigned long long flags)
{
    CUdevice device = 0;
    CUresult status =
        flags ? CUDA_ERROR_INVALID_VALUE : sharing_import(file, type, &device, sizeof device);
    if (status)
        return status;
    status = call_enter_device(__func__, device);
    if (!status) {
        *pool = create_pool(device_of(device), 0);
        (*pool)->imported = true;
    }
    return call_leave(status);
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data, CUdeviceptr address)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    const struct range *range = range_starting_at(address);
    if (status || !range || range->kind != RANGE_POOL || !range->pool->handle_types)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    *data = (CUmemPoolPtrExportData){0};
    memcpy(data, &range->bytes, sizeof range->bytes);
    return call_leave(CUDA_SUCCESS);
}

CUresult cuMemPoolImportPointer(CUdeviceptr *address, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    uint64_t bytes;
    memcpy(&bytes, data, sizeof bytes);
    CUresult status = enter_pool(__func__, pool);
    if (status || !pool->imported || bytes == 0)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    struct range *range = sharing_borrow(RANGE_IMPORTED, pool->device, bytes);
    if (!range)
        return call_leave(CUDA_ERROR_OUT_OF_MEMORY);
    range->pool = pool;
    *address = range->address;
    return call_leave(CUDA_SUCCESS);
}

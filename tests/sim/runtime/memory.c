/* Allocations, pools and copies. */
#include "runtime.h"

enum { MEMORY_TYPE_UNREGISTERED = 0, MEMORY_TYPE_MANAGED = 3 };

struct pointer_attributes {
    int type, device;
    const void *device_pointer, *host_pointer;
};

/* The driver refuses a size of 0; the runtime answers it with NULL. */
static cudaError_t allocate_nothing(void **pointer)
{
    *pointer = NULL;
    return runtime_finish(runtime_start_context());
}

/* Programs call cudaFree(NULL) only to create the context. */
cudaError_t cudaFree(void *pointer)
{
    if (!pointer)
        return runtime_finish(runtime_start_context());
    return IN_CONTEXT(cuMemFree_v2((uintptr_t)pointer));
}

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    if (bytes == 0)
        return allocate_nothing(pointer);
    return IN_CONTEXT(cuMemAlloc_v2((CUdeviceptr *)pointer, bytes));
}

cudaError_t cudaMallocPitch(void **pointer, size_t *pitch, size_t width, size_t rows)
{
    if (width == 0 || rows == 0) {
        *pitch = 0;
        return allocate_nothing(pointer);
    }
    return IN_CONTEXT(
        cuMemAllocPitch_v2((CUdeviceptr *)pointer, pitch, width, rows, sizeof(float)));
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *pointer, struct cudaExtent extent)
{
    *pointer = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return cudaMallocPitch(&pointer->ptr, &pointer->pitch, extent.width,
                           extent.height * extent.depth);
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags)
{
    if (bytes == 0)
        return allocate_nothing(pointer);
    return IN_CONTEXT(cuMemAllocManaged((CUdeviceptr *)pointer, bytes, flags));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    return IN_CONTEXT(cuMemGetInfo_v2(free_bytes, total_bytes));
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
    return IN_CONTEXT(cuMemHostAlloc(pointer, bytes, flags));
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes)
{
    return cudaHostAlloc(pointer, bytes, 0);
}

cudaError_t cudaFreeHost(void *pointer)
{
    return IN_CONTEXT(cuMemFreeHost(pointer));
}

cudaError_t cudaHostRegister(void *pointer, size_t bytes, unsigned flags)
{
    return IN_CONTEXT(cuMemHostRegister_v2(pointer, bytes, flags));
}

cudaError_t cudaHostUnregister(void *pointer)
{
    return IN_CONTEXT(cuMemHostUnregister(pointer));
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemAllocAsync((CUdeviceptr *)pointer, bytes, stream));
}

cudaError_t cudaMallocAsync_ptsz(void **pointer, size_t bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemAllocAsync_ptsz((CUdeviceptr *)pointer, bytes, stream));
}

cudaError_t cudaMallocFromPoolAsync(void **pointer, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream)
{
    return IN_CONTEXT(cuMemAllocFromPoolAsync((CUdeviceptr *)pointer, bytes, pool, stream));
}

cudaError_t cudaMallocFromPoolAsync_ptsz(void **pointer, size_t bytes, cudaMemPool_t pool,
                                         cudaStream_t stream)
{
    return IN_CONTEXT(cuMemAllocFromPoolAsync_ptsz((CUdeviceptr *)pointer, bytes, pool, stream));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemFreeAsync((uintptr_t)pointer, stream));
}

cudaError_t cudaFreeAsync_ptsz(void *pointer, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemFreeAsync_ptsz((uintptr_t)pointer, stream));
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const CUmemPoolProps *properties)
{
    return IN_DRIVER(cuMemPoolCreate(pool, properties));
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool)
{
    return IN_DRIVER(cuMemPoolDestroy(pool));
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t keep_bytes)
{
    return IN_DRIVER(cuMemPoolTrimTo(pool, keep_bytes));
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, int attribute, void *value)
{
    return IN_DRIVER(cuMemPoolGetAttribute(pool, attribute, value));
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, int attribute, void *value)
{
    return IN_DRIVER(cuMemPoolSetAttribute(pool, attribute, value));
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device)
{
    return IN_DRIVER(cuDeviceGetDefaultMemPool(pool, device));
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int device)
{
    return IN_DRIVER(cuDeviceGetMemPool(pool, device));
}

cudaError_t cudaDeviceSetMemPool(int device, cudaMemPool_t pool)
{
    return IN_DRIVER(cuDeviceSetMemPool(device, pool));
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, cudaStream_t stream)
{
    (void)kind;
    return IN_CONTEXT(cuMemcpyAsync((uintptr_t)to, (uintptr_t)from, bytes, stream));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, int kind)
{
    return cudaMemcpyAsync(to, from, bytes, kind, NULL);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuMemsetD8Async((uintptr_t)to, (unsigned char)value, bytes, stream));
}

cudaError_t cudaMemset(void *to, int value, size_t bytes)
{
    return cudaMemsetAsync(to, value, bytes, NULL);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                size_t bytes, cudaStream_t stream)
{
    (void)to_device, (void)from_device;
    return cudaMemcpyAsync(to, from, bytes, 0, stream);
}

cudaError_t cudaPointerGetAttributes(struct pointer_attributes *out, const void *pointer)
{
    cudaError_t status = runtime_start();
    if (status)
        return runtime_finish(status);
    CUdeviceptr address = (uintptr_t)pointer;
    *out = (struct pointer_attributes){.type = MEMORY_TYPE_UNREGISTERED, .host_pointer = pointer};
    if (driver.cuPointerGetAttribute(&out->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address))
        return cudaSuccess;
    unsigned managed = 0;
    driver.cuPointerGetAttribute(&managed, CU_POINTER_ATTRIBUTE_IS_MANAGED, address);
    driver.cuPointerGetAttribute(&out->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    out->device_pointer = pointer;
    if (managed)
        out->type = MEMORY_TYPE_MANAGED;
    else if (out->type == CU_MEMORYTYPE_DEVICE)
        out->host_pointer = NULL;
    return cudaSuccess;
}

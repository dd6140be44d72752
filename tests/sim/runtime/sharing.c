/* Memory shared between processes. */
#include "runtime.h"

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t *handle, void *pointer)
{
    return IN_CONTEXT(cuIpcGetMemHandle(handle, (uintptr_t)pointer));
}

cudaError_t cudaIpcOpenMemHandle(void **pointer, cudaIpcMemHandle_t handle, unsigned flags)
{
    return IN_CONTEXT(cuIpcOpenMemHandle_v2((CUdeviceptr *)pointer, handle, flags));
}

cudaError_t cudaIpcCloseMemHandle(void *pointer)
{
    return IN_CONTEXT(cuIpcCloseMemHandle((uintptr_t)pointer));
}

cudaError_t cudaMemPoolExportToShareableHandle(void *file, cudaMemPool_t pool, int type,
                                               unsigned flags)
{
    return IN_DRIVER(cuMemPoolExportToShareableHandle(file, pool, type, flags));
}

cudaError_t cudaMemPoolImportFromShareableHandle(cudaMemPool_t *pool, void *file, int type,
                                                 unsigned flags)
{
    return IN_DRIVER(cuMemPoolImportFromShareableHandle(pool, file, type, flags));
}

cudaError_t cudaMemPoolExportPointer(CUmemPoolPtrExportData *data, void *pointer)
{
    return IN_DRIVER(cuMemPoolExportPointer(data, (uintptr_t)pointer));
}

cudaError_t cudaMemPoolImportPointer(void **pointer, cudaMemPool_t pool,
                                     CUmemPoolPtrExportData *data)
{
    return IN_DRIVER(cuMemPoolImportPointer((CUdeviceptr *)pointer, pool, data));
}

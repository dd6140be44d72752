/* cuBLAS: a handle owns device memory that PyTorch's allocator knows nothing about. */
#include <stdlib.h>

#include "../runtime/client.h"

#define HANDLE_BYTES (8 * MIB)

enum { CUBLAS_SUCCESS = 0, CUBLAS_NOT_INITIALIZED = 1, CUBLAS_ALLOC_FAILED = 3 };

struct handle {
    CUdeviceptr workspace;
};

int cublasCreate_v2(struct handle **out)
{
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        return CUBLAS_ALLOC_FAILED;
    CUresult status = client_allocate(&handle->workspace, HANDLE_BYTES);
    if (status) {
        free(handle);
        return status == CUDA_ERROR_OUT_OF_MEMORY ? CUBLAS_ALLOC_FAILED : CUBLAS_NOT_INITIALIZED;
    }
    *out = handle;
    return CUBLAS_SUCCESS;
}

int cublasDestroy_v2(struct handle *handle)
{
    driver.cuMemFree_v2(handle->workspace);
    free(handle);
    return CUBLAS_SUCCESS;
}

int cublasGetMathMode(struct handle *handle, int *mode)
{
    (void)handle;
    *mode = 0;
    return CUBLAS_SUCCESS;
}

int cublasGetPointerMode_v2(struct handle *handle, int *mode)
{
    return cublasGetMathMode(handle, mode);
}

/* Start-up, the last error, versions, and driver entry points. */
#include <stdlib.h>
#include <string.h>

#include "../errors.h"
#include "runtime.h"

static _Thread_local cudaError_t last_error;

cudaError_t runtime_start(void)
{
    if (client_started())
        return cudaSuccess;
    const char *bypass = getenv("CUSIM_RUNTIME_BYPASS");
    return client_start(bypass && strcmp(bypass, "1") == 0);
}

cudaError_t runtime_start_context(void)
{
    cudaError_t status = runtime_start();
    return status ? status : client_ensure_context();
}

cudaError_t runtime_finish(cudaError_t status)
{
    if (status != cudaSuccess && status != cudaErrorNotReady)
        last_error = status;
    return status;
}

cudaError_t cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error)
{
    const struct error_text *found = find_error_text(error);
    return found ? found->runtime_name : "cudaErrorUnknown";
}

const char *cudaGetErrorString(cudaError_t error)
{
    const struct error_text *found = find_error_text(error);
    return found ? found->meaning : "unknown error";
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    *version = CUSIM_RUNTIME_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
    *version = CUSIM_CUDA_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags, int *outcome)
{
    return IN_DRIVER(cuGetProcAddress_v2(name, function, (int)version, flags, outcome));
}

cudaError_t cudaGetDriverEntryPointByVersion_ptsz(const char *name, void **function,
                                                  unsigned version, unsigned long long flags,
                                                  int *outcome)
{
    if (flags == CU_GET_PROC_ADDRESS_DEFAULT)
        flags = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    return cudaGetDriverEntryPointByVersion(name, function, version, flags, outcome);
}

/* CUDA 11 has no such argument, so its register holds anything. */
static int *outcome_argument(int *outcome)
{
    return CUSIM_RUNTIME_MAJOR == 11 ? NULL : outcome;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                                    int *outcome)
{
    return cudaGetDriverEntryPointByVersion(name, function, CUSIM_RUNTIME_VERSION, flags,
                                            outcome_argument(outcome));
}

cudaError_t cudaGetDriverEntryPoint_ptsz(const char *name, void **function,
                                         unsigned long long flags, int *outcome)
{
    return cudaGetDriverEntryPointByVersion_ptsz(name, function, CUSIM_RUNTIME_VERSION, flags,
                                                 outcome_argument(outcome));
}

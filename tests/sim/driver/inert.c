/* Calls that PyTorch must be able to find, though there is nothing for them to do: those that
 * find and launch kernels, and the way to the
 * driver's private tables, which NVRTC calls without checking that it exists. */
#include <string.h>

#include "driver.h"

#define INERT_CALLS(CALL)                         \
    CALL(cuLaunchKernel, CUDA_SUCCESS)            \
    CALL(cuLaunchKernelEx, CUDA_SUCCESS)          \
    CALL(cuLaunchCooperativeKernel, CUDA_SUCCESS) \
    CALL(cuFuncSetAttribute, CUDA_SUCCESS)        \
    CALL(cuFuncSetCacheConfig, CUDA_SUCCESS)      \
    CALL(cuMemsetD32Async, CUDA_SUCCESS)          \
    CALL(cuStreamWriteValue32, CUDA_SUCCESS)      \
    CALL(cuGetExportTable, CUDA_ERROR_NOT_SUPPORTED)

/* Their first argument receives a handle, which only has to differ from NULL. */
#define HANDLE_CALLS(CALL) CALL(cuModuleGetFunction)

/* Arguments that are never read need no declaration: the caller cleans them up. */
#define DEFINE_INERT(name, result) \
    CUresult name(void)            \
    {                              \
        return result;             \
    }
#define DEFINE_HANDLE(name)            \
    CUresult name(const void **handle) \
    {                                  \
        *handle = #name;               \
        return CUDA_SUCCESS;           \
    }

INERT_CALLS(DEFINE_INERT)
HANDLE_CALLS(DEFINE_HANDLE)

#define INERT_ROW(name, result) {#name, (void *)(name)},
#define HANDLE_ROW(name) {#name, (void *)(name)},

static const struct {
    const char *name;
    void *function;
} calls[] = {INERT_CALLS(INERT_ROW) HANDLE_CALLS(HANDLE_ROW)};

void *inert_entry_point(const char *name)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].function;
    return NULL;
}

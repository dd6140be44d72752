/* Calls that PyTorch and Triton must be able to find, though there is nothing for them to do, and
 * the way to the driver's private tables, which NVRTC calls without checking that it exists. */
#include <string.h>

#include "driver.h"

#define INERT_CALLS(CALL)                      \
    CALL(cuMemsetD32Async, CUDA_SUCCESS)       \
    CALL(cuStreamWriteValue32, CUDA_SUCCESS)   \
    CALL(cuTensorMapEncodeTiled, CUDA_SUCCESS) \
    CALL(cuGetExportTable, CUDA_ERROR_NOT_SUPPORTED)

/* Arguments that are never read need no declaration: the caller cleans them up. */
#define DEFINE_INERT(name, result) \
    CUresult name(void)            \
    {                              \
        return result;             \
    }

INERT_CALLS(DEFINE_INERT)

#define INERT_ROW(name, result) {#name, (void *)(name)},

static const struct {
    const char *name;
    void *function;
} calls[] = {INERT_CALLS(INERT_ROW)};

void *inert_entry_point(const char *name)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].function;
    return NULL;
}

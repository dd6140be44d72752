/* cuGetProcAddress. The library is linked with -Bsymbolic, so the table holds our own functions
 * even when a preloaded library exports the same names. */
#include <string.h>

#include "../entry_points.h"
#include "driver.h"

/* The 32-bit ABI from before CUDA 3.2 is still exported, under the names with no suffix. It is
 * here to catch a tracer that mistakes it for the current one. */
CUresult cuMemAlloc(unsigned *address, unsigned bytes)
{
    (void)address, (void)bytes;
    return CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemFree(unsigned address)
{
    (void)address;
    return CUDA_ERROR_INVALID_CONTEXT;
}

/* An ABI that no driver has yet, to catch a tracer that guesses. */
static CUresult allocate_in_future(size_t bytes, CUdeviceptr *address)
{
    return cuMemAlloc_v2(address, bytes);
}

struct entry_point {
    const char *name;
    int version;
    void *function, *per_thread_function;
};

#define ROW(name, version, symbol) {#name, version, (void *)(symbol), (void *)(symbol)},
#define STREAM_ROW(name, version, symbol) {#name, version, (void *)(symbol), (void *)symbol##_ptsz},
#define ALL_ROWS                                 \
    ROW(cuMemAlloc, 2000, cuMemAlloc)            \
    ROW(cuMemFree, 2000, cuMemFree)              \
    RUNTIME_ENTRY_POINTS(ROW, STREAM_ROW)        \
    DRIVER_ONLY_ENTRY_POINTS(ROW, STREAM_ROW)    \
    ROW(cusim_host_kernel, 0, cusim_host_kernel) \
    ROW(cuMemAlloc, 14000, allocate_in_future)

/* The rows of one name run from the oldest ABI to the newest. */
static const struct entry_point entry_points[] = {ALL_ROWS};

static int look_up(const char *name, void **function, int version, bool per_thread_stream)
{
    *function = inert_entry_point(name);
    bool known = false;
    for (size_t i = 0; i < sizeof entry_points / sizeof *entry_points; i++) {
        const struct entry_point *entry = &entry_points[i];
        if (strcmp(entry->name, name) != 0)
            continue;
        known = true;
        if (entry->version <= version)
            *function = per_thread_stream ? entry->per_thread_function : entry->function;
    }
    if (*function)
        return CU_GET_PROC_ADDRESS_SUCCESS;
    return known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                 : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
}

CUresult cusim_proc_address(const char *name, void **function, int version, uint64_t flags,
                            int *outcome)
{
    if (!name || !function || flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        return CUDA_ERROR_INVALID_VALUE;
    /* CUDA 13 refuses a version newer than its own. Older drivers give the newest that they have.
     */
    if (version > settings()->version) {
        if (settings()->version >= 13000)
            return CUDA_ERROR_INVALID_VALUE;
        version = settings()->version;
    }
    int found =
        look_up(name, function, version, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    if (outcome)
        *outcome = found;
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *outcome)
{
    return cusim_proc_address(name, function, version, flags, outcome);
}

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    CUresult status = cusim_proc_address(name, function, version, flags, NULL);
    return !status && !*function ? CUDA_ERROR_NOT_FOUND : status;
}

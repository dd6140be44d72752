/* Choosing and describing devices. */
#include <string.h>

#include "runtime.h"

/* cudaDeviceProp: the offsets that we fill, and the driver's attribute for each. CUDA 12 added
 * fields at the end, and 13 took some out of the middle. */
#define OFFSET(until_12, from_13) (CUSIM_RUNTIME_MAJOR <= 12 ? (until_12) : (from_13))
enum { PROPERTIES_BYTES = CUSIM_RUNTIME_MAJOR == 11 ? 728 : OFFSET(1032, 1008) };
enum { NAME_BYTES = 256, UUID_OFFSET = 256, MEMORY_OFFSET = 288 };

static const struct {
    int offset, attribute;
    bool is_size;
} property_fields[] = {
    {296, 8, true},                 /* sharedMemPerBlock */
    {304, 12, false},               /* regsPerBlock */
    {308, 10, false},               /* warpSize */
    {320, 1, false},                /* maxThreadsPerBlock */
    {324, 2, false},                /* maxThreadsDim[0] */
    {328, 3, false},                /* maxThreadsDim[1] */
    {332, 4, false},                /* maxThreadsDim[2] */
    {336, 5, false},                /* maxGridSize[0] */
    {340, 6, false},                /* maxGridSize[1] */
    {344, 7, false},                /* maxGridSize[2] */
    {352, 9, true},                 /* totalConstMem */
    {360, 75, false},               /* major */
    {364, 76, false},               /* minor */
    {OFFSET(388, 384), 16, false},  /* multiProcessorCount */
    {OFFSET(584, 568), 33, false},  /* pciBusID */
    {OFFSET(604, 588), 41, false},  /* unifiedAddressing */
    {OFFSET(612, 592), 37, false},  /* memoryBusWidth */
    {OFFSET(616, 596), 38, false},  /* l2CacheSize */
    {OFFSET(624, 604), 39, false},  /* maxThreadsPerMultiProcessor */
    {OFFSET(628, 608), 78, false},  /* streamPrioritiesSupported */
    {OFFSET(640, 624), 81, true},   /* sharedMemPerMultiprocessor */
    {OFFSET(648, 632), 82, false},  /* regsPerMultiprocessor */
    {OFFSET(688, 668), 95, false},  /* cooperativeLaunch */
    {OFFSET(696, 672), 97, true},   /* sharedMemPerBlockOptin */
    {OFFSET(712, 688), 106, false}, /* maxBlocksPerMultiProcessor */
    {OFFSET(744, 720), 115, false}, /* memoryPoolsSupported */
};

cudaError_t cudaGetDeviceProperties(char *properties, int device)
{
    memset(properties, 0, PROPERTIES_BYTES);
    cudaError_t status = IN_DRIVER(cuDeviceGetName(properties, NAME_BYTES, device));
    if (status)
        return status;
    driver.cuDeviceGetUuid_v2((CUuuid *)(properties + UUID_OFFSET), device);
    driver.cuDeviceTotalMem_v2((size_t *)(properties + MEMORY_OFFSET), device);
    for (size_t i = 0; i < sizeof property_fields / sizeof *property_fields; i++) {
        if (property_fields[i].offset >= PROPERTIES_BYTES)
            continue;
        void *field = properties + property_fields[i].offset;
        int value = 0;
        driver.cuDeviceGetAttribute(&value, property_fields[i].attribute, device);
        if (property_fields[i].is_size)
            *(size_t *)field = value;
        else
            *(int *)field = value;
    }
    return cudaSuccess;
}

#if CUSIM_RUNTIME_MAJOR == 12
cudaError_t cudaGetDeviceProperties_v2(char *properties, int device)
{
    return cudaGetDeviceProperties(properties, device);
}
#endif

cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 0;
    return IN_DRIVER(cuDeviceGetCount(count));
}

cudaError_t cudaGetDevice(int *device)
{
    cudaError_t status = runtime_start();
    return runtime_finish(status ? status : client_current_device(device));
}

/* This creates the context, as it has since CUDA 12. */
cudaError_t cudaSetDevice(int device)
{
    cudaError_t status = runtime_start();
    return runtime_finish(status ? status : client_use_device(device));
}

cudaError_t cudaDeviceReset(void)
{
    int device = 0;
    cudaError_t status = cudaGetDevice(&device);
    return status ? status : IN_DRIVER(cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int device)
{
    return IN_DRIVER(cuDeviceGetAttribute(value, attribute, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int length, int device)
{
    return IN_DRIVER(cuDeviceGetPCIBusId(id, length, device));
}

cudaError_t cudaDeviceSynchronize(void)
{
    return IN_CONTEXT(cuCtxSynchronize());
}

cudaError_t cudaDeviceSetLimit(int limit, size_t value)
{
    return IN_CONTEXT(cuCtxSetLimit(limit, value));
}

cudaError_t cudaDeviceGetLimit(size_t *value, int limit)
{
    return IN_CONTEXT(cuCtxGetLimit(value, limit));
}

cudaError_t cudaDeviceCanAccessPeer(int *possible, int device, int peer)
{
    (void)device, (void)peer;
    *possible = 0;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = -5;
    return cudaSuccess;
}

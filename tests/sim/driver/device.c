/* What the devices say about themselves. Apart from its capacity, each looks like an H100. */
#include <stdio.h>
#include <string.h>

#include "driver.h"

enum {
    ATTRIBUTE_INTEGRATED = 18,
    ATTRIBUTE_PCI_BUS = 33,
    ATTRIBUTE_COUNT = 160,
    FIRST_PCI_BUS = 0x10
};

/* By CUdevice_attribute. The rest are 0, which mostly means "not supported". */
static const int attributes[ATTRIBUTE_COUNT] = {
    [1] = 1024,      /* threads per block */
    [2] = 1024,      /* block x */
    [3] = 1024,      /* block y */
    [4] = 64,        /* block z */
    [5] = INT32_MAX, /* grid x */
    [6] = 65535,     /* grid y */
    [7] = 65535,     /* grid z */
    [8] = 48 << 10,  /* shared memory per block */
    [9] = 64 << 10,  /* constant memory */
    [10] = 32,       /* warp size */
    [12] = 65536,    /* registers per block */
    [13] = 1980000,  /* clock, kHz */
    [16] = CUSIM_MULTIPROCESSORS,
    [36] = 2619000,  /* memory clock, kHz */
    [37] = 5120,     /* memory bus width */
    [38] = 50 << 20, /* L2 cache */
    [39] = CUSIM_THREADS_PER_MULTIPROCESSOR,
    [41] = 1, /* unified addressing */
    [75] = CUSIM_COMPUTE_MAJOR,
    [76] = CUSIM_COMPUTE_MINOR,
    [78] = 1,         /* stream priorities */
    [81] = 228 << 10, /* shared memory per multiprocessor */
    [82] = 65536,     /* registers per multiprocessor */
    [83] = 1,         /* managed memory */
    [95] = 1,         /* cooperative launch */
    [97] = 227 << 10, /* shared memory per block, on request */
    [102] = 1,        /* virtual memory management */
    [106] = 32,       /* blocks per multiprocessor */
    [115] = 1,        /* memory pools */
    [120] = 1,        /* cluster launch */
    [127] = 1,        /* tensor maps */
};

static struct device devices[CUSIM_MAX_GPUS];

struct device *device_of(CUdevice ordinal)
{
    if (ordinal < 0 || ordinal >= settings()->visible_count)
        return NULL;
    struct device *device = &devices[ordinal];
    device->ordinal = ordinal;
    device->gpu = settings()->visible_gpus[ordinal];
    device->primary.device = device;
    return device;
}

bool device_take(struct device *device, uint64_t *total, uint64_t bytes)
{
    if (!ledger_take(device->gpu, ACCOUNT_DEVICE, bytes))
        return false;
    *total += bytes;
    return true;
}

void device_give_back(struct device *device, uint64_t *total, uint64_t bytes)
{
    *total -= bytes;
    ledger_give_back(device->gpu, ACCOUNT_DEVICE, bytes);
}

void cusim_ledger(int device, struct cusim_totals *out)
{
    call_enter(__func__, NEEDS_NOTHING);
    *out = device_of(device) ? device_of(device)->totals : (struct cusim_totals){0};
    call_leave(CUDA_SUCCESS);
}

int cusim_simulated(void)
{
    return 1;
}

int cusim_gpu_count(void)
{
    return settings()->gpu_count;
}

void cusim_describe_gpu(int gpu, struct cusim_gpu *out)
{
    *out = (struct cusim_gpu){
        .uuid = {"simulated-gpu"},
        .capacity = settings()->capacity,
        .page_cache_bytes = settings()->page_cache_bytes,
        .integrated = settings()->integrated,
        .mig = settings()->mig,
        .sandboxed = settings()->sandboxed,
    };
    out->cuda_uuid = out->mig ? (CUuuid){"simulated-slice"} : out->uuid;
    const size_t last = sizeof out->uuid.bytes - 1;
    out->uuid.bytes[last] = out->cuda_uuid.bytes[last] = (char)gpu;
    snprintf(out->pci_bus_id, sizeof out->pci_bus_id, "0000:%02X:00.0",
             (unsigned char)(FIRST_PCI_BUS + gpu));
}

static struct cusim_gpu describe(CUdevice device)
{
    struct cusim_gpu gpu;
    cusim_describe_gpu(device_of(device)->gpu, &gpu);
    return gpu;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = settings()->version;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (!status)
        *count = settings()->visible_count;
    return call_leave(status);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CUresult status = call_enter_device(__func__, ordinal);
    if (!status)
        *device = ordinal;
    return call_leave(status);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        snprintf(name, length, CUSIM_GPU_NAME);
    return call_leave(status);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *uuid = describe(device).cuda_uuid;
    return call_leave(status);
}

/* The first version knows nothing of MIG. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    CUresult status = cuDeviceGetUuid_v2(uuid, device);
    if (!status)
        *uuid = describe(device).uuid;
    return status;
}

CUresult cuDeviceGetPCIBusId(char *id, int length, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        snprintf(id, length, "%s", describe(device).pci_bus_id);
    return call_leave(status);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *bytes = settings()->capacity;
    return call_leave(status);
}

static int attribute_of(const struct device *device, int attribute)
{
    switch (attribute) {
    case ATTRIBUTE_INTEGRATED:
        return settings()->integrated;
    case ATTRIBUTE_PCI_BUS:
        return FIRST_PCI_BUS + device->gpu;
    default:
        return attributes[attribute];
    }
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
    if (attribute <= 0 || attribute >= ATTRIBUTE_COUNT)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = call_enter_device(__func__, device);
    if (!status)
        *value = attribute_of(device_of(device), attribute);
    return call_leave(status);
}

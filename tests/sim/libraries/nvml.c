/* NVML: the ledger as nvidia-smi would show it. Indices ignore CUDA_VISIBLE_DEVICES, and nothing
 * here initializes CUDA. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "../entry_points.h"
#include "../private.h"

enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_UNINITIALIZED = 1,
    NVML_ERROR_INVALID_ARGUMENT = 2,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NOT_FOUND = 6,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
};

enum { UUID_TEXT_BYTES = sizeof "GPU-01234567-0123-0123-0123-0123456789ab" };

struct memory_info {
    uint64_t total, free, used;
};

struct process_info_v1 {
    unsigned pid;
    uint64_t bytes;
};

struct process_info_v2 {
    struct process_info_v1 base;
    unsigned gpu_instance, compute_instance;
};

/* A device handle is the GPU's index plus one, with SLICE set if it names the GPU's MIG slice. */
typedef uintptr_t nvml_device;
enum { SLICE = 0x100, MOST_SLICES = 7 };

/* Linux gives no process this pid. */
enum { SANDBOX_PID = 1 << 22 };

static atomic_int users;

/* For tests: a bit for each GPU that a search for a handle has started. */
atomic_uint cusim_nvml_started;

static int gpu_of(nvml_device device)
{
    return (int)(device & ~(nvml_device)SLICE) - 1;
}

static int check(nvml_device device)
{
    if (users == 0)
        return NVML_ERROR_UNINITIALIZED;
    return gpu_of(device) >= 0 && gpu_of(device) < cusim_gpu_count() ? NVML_SUCCESS
                                                                     : NVML_ERROR_INVALID_ARGUMENT;
}

static struct cusim_gpu describe(nvml_device device)
{
    struct cusim_gpu gpu;
    cusim_describe_gpu(gpu_of(device), &gpu);
    return gpu;
}

static void format_uuid(nvml_device device, char text[UUID_TEXT_BYTES])
{
    CUuuid uuid = device & SLICE ? describe(device).cuda_uuid : describe(device).uuid;
    text += sprintf(text, device & SLICE ? "MIG" : "GPU");
    for (int i = 0; i < (int)sizeof uuid.bytes; i++) {
        int starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
}

static int copy_text(char *out, unsigned length, const char *text)
{
    return (unsigned)snprintf(out, length, "%s", text) < length ? NVML_SUCCESS
                                                                : NVML_ERROR_INSUFFICIENT_SIZE;
}

int nvmlInit_v2(void)
{
    users++;
    return NVML_SUCCESS;
}

int nvmlInit(void)
{
    return nvmlInit_v2();
}

int nvmlInitWithFlags(void)
{
    return nvmlInit_v2();
}

int nvmlShutdown(void)
{
    if (users == 0)
        return NVML_ERROR_UNINITIALIZED;
    users--;
    return NVML_SUCCESS;
}

const char *nvmlErrorString(int error)
{
    return error == NVML_SUCCESS ? "no error" : "the simulated NVML refused the call";
}

int nvmlSystemGetCudaDriverVersion_v2(int *version)
{
    *version = CUSIM_CUDA_VERSION;
    return NVML_SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = cusim_gpu_count();
    return users ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml_device *device)
{
    *device = (nvml_device)index + 1;
    return users && index >= CUSIM_MAX_GPUS ? NVML_ERROR_INVALID_ARGUMENT : check(*device);
}

static bool has_uuid(nvml_device device, const char *wanted)
{
    char uuid[UUID_TEXT_BYTES];
    format_uuid(device, uuid);
    return strcasecmp(uuid, wanted) == 0;
}

int nvmlDeviceGetHandleByUUID(const char *wanted, nvml_device *device)
{
    for (*device = 1; check(*device) == NVML_SUCCESS; ++*device) {
        cusim_nvml_started |= 1u << gpu_of(*device);
        if (describe(*device).mig && has_uuid(*device | SLICE, wanted))
            *device |= SLICE;
        if (has_uuid(*device, wanted))
            return NVML_SUCCESS;
    }
    return users ? NVML_ERROR_NOT_FOUND : NVML_ERROR_UNINITIALIZED;
}

/* Callers write the domain with four digits or with eight. */
static const char *skip_domain(const char *pci_bus_id)
{
    return pci_bus_id + strspn(pci_bus_id, "0");
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *wanted, nvml_device *device)
{
    for (*device = 1; check(*device) == NVML_SUCCESS; ++*device) {
        struct cusim_gpu gpu = describe(*device);
        if (strcasecmp(skip_domain(gpu.pci_bus_id), skip_domain(wanted)) == 0) {
            cusim_nvml_started |= 1u << gpu_of(*device);
            return NVML_SUCCESS;
        }
    }
    return users ? NVML_ERROR_NOT_FOUND : NVML_ERROR_UNINITIALIZED;
}

int nvmlDeviceGetMaxMigDeviceCount(nvml_device device, unsigned *count)
{
    int status = check(device);
    *count = !status && describe(device).mig ? MOST_SLICES : 0;
    return status;
}

/* The one slice is the last, since a real GPU's indices can have gaps. */
int nvmlDeviceGetMigDeviceHandleByIndex(nvml_device device, unsigned index, nvml_device *slice)
{
    int status = check(device);
    if (status || !describe(device).mig)
        return status ? status : NVML_ERROR_NOT_SUPPORTED;
    *slice = device | SLICE;
    return index == MOST_SLICES - 1 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

int nvmlDeviceGetName(nvml_device device, char *name, unsigned length)
{
    int status = check(device);
    return status ? status : copy_text(name, length, CUSIM_GPU_NAME);
}

int nvmlDeviceGetUUID(nvml_device device, char *text, unsigned length)
{
    int status = check(device);
    if (status)
        return status;
    char uuid[UUID_TEXT_BYTES];
    format_uuid(device, uuid);
    return copy_text(text, length, uuid);
}

int nvmlDeviceGetMemoryInfo(nvml_device device, struct memory_info *memory)
{
    int status = check(device);
    if (status)
        return status;
    struct cusim_gpu gpu = describe(device);
    if (gpu.integrated) /* it has no memory of its own */
        return NVML_ERROR_NOT_SUPPORTED;
    struct cusim_process processes[CUSIM_MAX_PROCESSES];
    *memory = (struct memory_info){.total = gpu.capacity, .used = gpu.page_cache_bytes};
    for (int i = cusim_list_processes(gpu_of(device), processes); i-- > 0;)
        memory->used += processes[i].bytes;
    memory->free = memory->used < memory->total ? memory->total - memory->used : 0;
    return NVML_SUCCESS;
}

/* In a container NVML gives the host's pids. */
static unsigned pid_offset(void)
{
    const char *offset = getenv("CUSIM_PID_OFFSET");
    return offset ? (unsigned)atoi(offset) : 0;
}

/* `count` comes in as the room in `rows`, and goes out as the number of processes. */
static int list_processes(nvml_device device, unsigned *count, void *rows, size_t row_bytes)
{
    int status = check(device);
    if (status)
        return status;
    struct cusim_process processes[CUSIM_MAX_PROCESSES];
    unsigned room = rows ? *count : 0;
    *count = cusim_list_processes(gpu_of(device), processes);
    for (unsigned i = *count; getenv("CUSIM_LISTS_ONLY_SELF") && i-- > 0;)
        if ((pid_t)processes[i].pid != getpid())
            processes[i] = processes[--*count];
    if (describe(device).sandboxed && *count > 0) {
        processes[0].pid = SANDBOX_PID;
        while (*count > 1)
            processes[0].bytes += processes[--*count].bytes;
    }
    if (*count > room)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) {
        unsigned instance = describe(device).mig ? 0 : UINT32_MAX;
        struct process_info_v2 row = {
            {processes[i].pid + pid_offset(), processes[i].bytes}, instance, instance};
        memcpy((char *)rows + i * row_bytes, &row, row_bytes);
    }
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses(nvml_device device, unsigned *count,
                                         struct process_info_v1 *rows)
{
    return list_processes(device, count, rows, sizeof *rows);
}

int nvmlDeviceGetComputeRunningProcesses_v2(nvml_device device, unsigned *count,
                                            struct process_info_v2 *rows)
{
    return list_processes(device, count, rows, sizeof *rows);
}

int nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count,
                                            struct process_info_v2 *rows)
{
    return list_processes(device, count, rows, sizeof *rows);
}

/* PyTorch insists on finding these three. */

int nvmlDeviceGetNvLinkRemoteDeviceType(void)
{
    return NVML_ERROR_NOT_SUPPORTED;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(void)
{
    return NVML_ERROR_NOT_SUPPORTED;
}

int nvmlDeviceGetGpuFabricInfoV(void)
{
    return NVML_ERROR_NOT_SUPPORTED;
}

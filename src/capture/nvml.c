#include "capture/nvml.h"

#include "capture/loader.h"

enum { NVML_OK = 0, MAX_PROCESSES = 256 };

/* nvmlProcessInfo_t, as the _v2 and _v3 calls fill it. */
struct nvml_process {
    uint32_t pid;
    uint64_t used; /* all ones if it is not available */
    uint32_t gpu_instance, compute_instance;
};

void nvml_list_processes(const char *uuid, struct buffer *out)
{
    static void *library;
    if (!library && !(library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL)))
        return;
    int (*start)(void) = loader_symbol(library, "nvmlInit_v2");
    int (*stop)(void) = loader_symbol(library, "nvmlShutdown");
    int (*find_device)(const char *, void **) = loader_symbol(library, "nvmlDeviceGetHandleByUUID");
    int (*list)(void *, unsigned *, struct nvml_process *) =
        loader_symbol(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    if (!start || !stop || !find_device || !list || start() != NVML_OK)
        return;

    void *device;
    struct nvml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (find_device(uuid, &device) != NVML_OK || list(device, &count, processes) != NVML_OK)
        count = 0;
    stop(); /* NVML counts its users, so the job's own use goes on */
    for (unsigned i = 0; i < count && i < MAX_PROCESSES; i++) {
        buffer_varint(out, processes[i].pid);
        buffer_varint(out, processes[i].used);
    }
}

#include "capture/nvml.h"

#include "capture/loader.h"
#include "capture/loader_locks.h"

enum { NVML_OK = 0, MAX_PROCESSES = 256 };

/* nvmlProcessInfo_t, as the _v2 and _v3 calls fill it. */
struct nvml_process {
    uint32_t pid;
    uint64_t used; /* all ones if it is not available */
    uint32_t gpu_instance, compute_instance;
};

typedef int process_lister(void *device, unsigned *count, struct nvml_process *processes);

/* Starting NVML can take seconds, so it is left running. It counts its users. */
static void *started_library(void)
{
    static void *library;
    static bool tried;
    if (tried)
        return library;
    tried = true;
    libraries_await_list();
    void *opened = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    int (*start)(void) = opened ? loader_symbol(opened, "nvmlInit_v2") : NULL;
    library = start && start() == NVML_OK ? opened : NULL;
    return library;
}

/* Returns how many it listed; none if NVML cannot say. */
static unsigned list(void *library, const char *name, void *device, struct nvml_process *processes)
{
    process_lister *lister = loader_symbol(library, name);
    unsigned count = MAX_PROCESSES;
    return lister && lister(device, &count, processes) == NVML_OK && count <= MAX_PROCESSES ? count
                                                                                            : 0;
}

void nvml_list_processes(const char *uuid, struct buffer *out)
{
    static struct nvml_process processes[2 * MAX_PROCESSES];
    void *library = started_library(), *device;
    int (*find_device)(const char *, void **) =
        library ? loader_symbol(library, "nvmlDeviceGetHandleByUUID") : NULL;
    if (!find_device || find_device(uuid, &device) != NVML_OK)
        return;
    unsigned computing =
        list(library, "nvmlDeviceGetComputeRunningProcesses_v2", device, processes);
    unsigned drawing =
        list(library, "nvmlDeviceGetGraphicsRunningProcesses_v2", device, processes + computing);
    for (unsigned i = 0; i < computing + drawing; i++) {
        bool is_in_both = false;
        for (unsigned earlier = 0; i >= computing && earlier < computing; earlier++)
            is_in_both |= processes[earlier].pid == processes[i].pid;
        if (is_in_both)
            continue;
        buffer_varint(out, processes[i].pid);
        buffer_varint(out, processes[i].used);
    }
}

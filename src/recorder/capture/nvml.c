/* Who holds memory on a GPU, from NVML if the machine has it. May be slow, so it is asked beside
 * the job's threads, and only at a failure. */
#include "recorder/capture/driver.h"

#include "recorder/loader/loader.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/sanitizer.h"

#include <stdio.h>
#include <strings.h>

enum { NVML_OK = 0, MAX_PROCESSES = 256, UUID_SIZE = 96 };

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
    sanitizer_ignore_leaks_of_thread();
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

/* NVML starts a GPU's UUID with "GPU", and a MIG slice's with "MIG". CUDA gives only the digits. */
static const char *digits_of(const char *uuid)
{
    return uuid + strcspn(uuid, "-");
}

static bool has_uuid(void *library, void *device, const char *wanted)
{
    int (*get_uuid)(void *, char *, unsigned) = loader_symbol(library, "nvmlDeviceGetUUID");
    char uuid[UUID_SIZE];
    return get_uuid && get_uuid(device, uuid, sizeof uuid) == NVML_OK &&
           strcasecmp(digits_of(uuid), digits_of(wanted)) == 0;
}

static void *find_slice(void *library, void *gpu, const char *uuid)
{
    int (*count_slices)(void *, unsigned *) =
        loader_symbol(library, "nvmlDeviceGetMaxMigDeviceCount");
    int (*get_slice)(void *, unsigned, void **) =
        loader_symbol(library, "nvmlDeviceGetMigDeviceHandleByIndex");
    unsigned count;
    if (!count_slices || !get_slice || count_slices(gpu, &count) != NVML_OK)
        return NULL;
    for (unsigned i = 0; i < count; i++) {
        void *slice;
        if (get_slice(gpu, i, &slice) == NVML_OK && has_uuid(library, slice, uuid))
            return slice;
    }
    return NULL;
}

static void *find_by(void *library, const char *function, const char *key)
{
    int (*find)(const char *, void **) = loader_symbol(library, function);
    void *device;
    return find && find(key, &device) == NVML_OK ? device : NULL;
}

/* A search by UUID may start every GPU that it passes, so it is left for where NVML does not know
 * the bus, as in some virtual machines. */
static void *find_device(void *library, const struct device_identity *identity)
{
    void *device = find_by(library, "nvmlDeviceGetHandleByPciBusId_v2", identity->bus_id);
    if (device && !has_uuid(library, device, identity->uuid))
        device = find_slice(library, device, identity->uuid);
    static const char *const prefixes[] = {"GPU", "MIG"};
    for (size_t i = 0; !device && i < COUNT_OF(prefixes); i++) {
        char uuid[UUID_SIZE];
        snprintf(uuid, sizeof uuid, "%s%s", prefixes[i], digits_of(identity->uuid));
        device = find_by(library, "nvmlDeviceGetHandleByUUID", uuid);
    }
    return device;
}

static void list_processes(const struct device_identity *identity, struct buffer *out)
{
    static struct nvml_process processes[2 * MAX_PROCESSES];
    void *library = started_library(), *device = library ? find_device(library, identity) : NULL;
    if (!device)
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

void nvml_list_processes(const struct device_identity *identity, struct buffer *out)
{
    list_processes(identity, out);
    while (dlerror()) /* frees the last error, which to LSan in a forked child is a leak */
        continue;
}

/* The probe of the driver and NVML. It finds them as a job does, and needs no Python. */
#include "tools/doctor/doctor.h"

#include <dlfcn.h>
#include <stdio.h>

#define print_fact(key, format, ...) printf(FACT_PREFIX key " " format "\n", __VA_ARGS__)

typedef int library_function(uintptr_t, uintptr_t, uintptr_t);

enum { CUDA_NOT_FOUND = 500, NVML_INSUFFICIENT_SIZE = 7 };

static int call_with(void *library, const char *name, uintptr_t a, uintptr_t b, uintptr_t c)
{
    library_function *function = (library_function *)dlsym(library, name);
    return function ? function(a, b, c) : CUDA_NOT_FOUND;
}

#define call(library, name, a, b, c) \
    call_with(library, name, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))

static bool check(void *driver, const char *name, int result)
{
    const char *error = NULL;
    if (result == 0)
        return true;
    call(driver, "cuGetErrorName", result, &error, 0);
    print_fact("error", "%d", result);
    print_fact("problem", "%s failed with error %d (%s)", name, result, error ? error : "unnamed");
    return false;
}

#define succeeds(driver, name, a, b, c) check(driver, name, call(driver, name, a, b, c))

static void try_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL;
    if (!driver) {
        print_fact("no-driver", "%s", dlerror());
        return;
    }
    int version = 0, count = 0, device = 0;
    uint64_t address = 0;
    char name[128] = "";
    if (dlsym(driver, "cusim_simulated"))
        print_fact("simulated", "%s", "");
    if (call(driver, "cuDriverGetVersion", &version, 0, 0) == 0)
        print_fact("version", "%d.%d", version / 1000, version % 1000 / 10);
    if (!succeeds(driver, "cuInit", 0, 0, 0) ||
        !succeeds(driver, "cuDeviceGetCount", &count, 0, 0) ||
        !succeeds(driver, "cuDeviceGet", &device, 0, 0))
        return;
    call(driver, "cuDeviceGetName", name, sizeof name - 1, device);
    print_fact("gpus", "%d GPU%s visible (%s%s)", count, count == 1 ? "" : "s",
               count == 1 ? "" : "the first is ", name);
    if (succeeds(driver, "cuDevicePrimaryCtxRetain", &context, device, 0) &&
        succeeds(driver, "cuCtxSetCurrent", context, 0, 0) &&
        succeeds(driver, "cuMemAlloc_v2", &address, MIB, 0))
        print_fact("allocated", "%s", "");
}

static void try_nvml(void)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW), *device = NULL;
    if (!nvml) {
        print_fact("nvml-problem", "%s", dlerror());
        return;
    }
    unsigned room = 0;
    int result = call(nvml, "nvmlInit_v2", 0, 0, 0);
    if (result == 0)
        result = call(nvml, "nvmlDeviceGetHandleByIndex_v2", 0, &device, 0);
    if (result == 0)
        result = call(nvml, "nvmlDeviceGetComputeRunningProcesses_v2", device, &room, 0);
    if (result == 0 || result == NVML_INSUFFICIENT_SIZE)
        print_fact("nvml", "%s", "");
    else
        print_fact("nvml-problem", "asking for a GPU's processes gave error %d", result);
}

int doctor_probe_driver(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0); /* what is known survives a hang in the next call */
    try_driver();
    try_nvml();
    print_fact("done", "%s", "");
    return EXIT_DONE;
}

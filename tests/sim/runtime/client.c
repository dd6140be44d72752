/* Starts as NVIDIA's runtime does: dlopen, one dlsym, then cuGetProcAddress for every function. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client.h"

struct driver driver;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool started;
static CUcontext retained[CUSIM_MAX_GPUS];

#define FETCH(name, version, symbol) \
    look_up(#name, (void **)&driver.symbol, version, CU_GET_PROC_ADDRESS_DEFAULT, NULL);
#define FETCH_BOTH(name, version, symbol)                   \
    FETCH(name, version, symbol)                            \
    look_up(#name, (void **)&driver.symbol##_ptsz, version, \
            CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL);

static CUresult load_driver(bool bypass_hooks)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return cudaErrorInsufficientDriver;
    __typeof__(cuGetProcAddress_v2) *look_up =
        dlsym(library, bypass_hooks ? "cusim_proc_address" : "cuGetProcAddress_v2");
    if (!look_up)
        return cudaErrorInsufficientDriver;

    void *nothing;
    look_up("", &nothing, 0, 0, NULL); /* the real runtime opens with this odd query */
    RUNTIME_ENTRY_POINTS(FETCH, FETCH_BOTH)
    look_up("cusim_host_kernel", (void **)&driver.cusim_host_kernel, 0, 0, NULL);
    return driver.cuInit(0);
}

bool client_started(void)
{
    return started;
}

CUresult client_start(bool bypass_hooks)
{
    if (started)
        return CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    CUresult status = started ? CUDA_SUCCESS : load_driver(bypass_hooks);
    started = status == CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);
    return status;
}

CUresult client_use_device(CUdevice device)
{
    unsigned flags;
    int active;
    CUresult status = driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (status)
        return status;
    pthread_mutex_lock(&lock);
    if (!active || !retained[device])
        status = driver.cuDevicePrimaryCtxRetain(&retained[device], device);
    CUcontext context = retained[device];
    pthread_mutex_unlock(&lock);
    return status ? status : driver.cuCtxSetCurrent(context);
}

CUresult client_current_device(CUdevice *device)
{
    CUcontext context;
    CUresult status = driver.cuCtxGetCurrent(&context);
    *device = 0;
    return status || !context ? status : driver.cuCtxGetDevice_v2(device, context);
}

CUresult client_ensure_context(void)
{
    CUdevice device;
    if (driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    CUresult status = client_current_device(&device);
    return status ? status : client_use_device(device);
}

CUresult client_allocate(CUdeviceptr *address, size_t bytes)
{
    CUresult status = client_start(false);
    if (!status)
        status = client_ensure_context();
    return status ? status : driver.cuMemAlloc_v2(address, bytes);
}

/* What the driver stand-in offers to the other stand-ins alone, as NVIDIA's driver does through
 * its private tables. No tracer knows these names. */
#ifndef CUSIM_PRIVATE_H
#define CUSIM_PRIVATE_H

#include <stdbool.h>

#include "cuda_api.h"

#define MIB (UINT64_C(1) << 20)
#define CUSIM_GPU_NAME "Simulated GPU"

enum { CUSIM_MAX_GPUS = 16, CUSIM_MAX_PROCESSES = 256 };
enum { CUSIM_COMPUTE_MAJOR = 9, CUSIM_COMPUTE_MINOR = 0 };
enum { CUSIM_MULTIPROCESSORS = 132, CUSIM_THREADS_PER_MULTIPROCESSOR = 2048 };

/* A physical GPU. Its index ignores CUDA_VISIBLE_DEVICES. */
struct cusim_gpu {
    CUuuid uuid;
    CUuuid cuda_uuid; /* under MIG, that of its one slice */
    char pci_bus_id[16];
    uint64_t capacity, page_cache_bytes;
    bool integrated, mig;
    bool sandboxed; /* its processes are one to the kernel driver */
};

struct cusim_process {
    int pid;
    uint64_t bytes;
};

int cusim_gpu_count(void);
void cusim_describe_gpu(int gpu, struct cusim_gpu *out);

/* Lists the live processes that hold memory on a GPU, and returns their number. */
int cusim_list_processes(int gpu, struct cusim_process out[CUSIM_MAX_PROCESSES]);

/* The kernel that a program knows by this host function. It is not loaded yet. */
CUkernel cusim_host_kernel(const void *host_function);

/* cuGetProcAddress_v2 by another name. */
CUresult cusim_proc_address(const char *name, void **function, int version, uint64_t flags,
                            int *outcome);

#endif

/* How a library reaches the driver. Like NVIDIA's static runtime, a copy of this is linked into
 * each stand-in that needs one: libcudart, cuBLAS, cuDNN and NCCL. */
#ifndef CUSIM_CLIENT_H
#define CUSIM_CLIENT_H

#include <stdbool.h>

#include "../entry_points.h"
#include "../private.h"

#define DRIVER_FIELD(name, version, symbol) __typeof__(symbol) *(symbol);
#define DRIVER_STREAM_FIELDS(name, version, symbol) __typeof__(symbol) *(symbol), *symbol##_ptsz;

struct driver {
    RUNTIME_ENTRY_POINTS(DRIVER_FIELD, DRIVER_STREAM_FIELDS)
    __typeof__(cusim_host_kernel) *cusim_host_kernel;
};

/* Valid once client_start() has succeeded. */
extern struct driver driver;

/* Loads and initializes the driver, on first use. */
CUresult client_start(bool bypass_hooks);
bool client_started(void);

/* Makes the device's primary context current on this thread. */
CUresult client_use_device(CUdevice device);

/* The device of the thread's context, or 0 if it has none. Creates nothing. */
CUresult client_current_device(CUdevice *device);

/* Gives the thread a live context if it has none. */
CUresult client_ensure_context(void);

/* Takes device memory for a library's own use, on the thread's current device. */
CUresult client_allocate(CUdeviceptr *address, size_t bytes);

#endif

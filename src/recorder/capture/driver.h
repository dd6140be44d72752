/* Questions for the job's own CUDA driver. None of them creates a context, synchronizes or
 * allocates, and none touches the runtime's last error. Not under a lock that a hook takes.
 * Ask only after a call of the job's has returned: before, the driver may be half loaded. */
#pragma once

#include "base/bytes.h"

#define DRIVER_LIBRARY "libcuda.so.1"

struct device_identity {
    char name[96];
    char uuid[44]; /* as nvidia-smi spells it; empty if unknown */
    uint64_t capacity;
    char bus_id[16]; /* PCI; empty if unknown */
    bool integrated; /* the host can use its memory too */
    bool under_mps;
};

/* Work for libraries_hold, at any time: sets the bool at `found`. */
void driver_check_loaded(void *found);

bool driver_is_simulated(void);
/* Whether the job has called cuInit. Asking does not initialize the driver. */
bool driver_is_initialized(void);
/* 13000 for CUDA 13.0, or 0. */
int driver_version(void);
bool driver_identify(int device, struct device_identity *identity);

/* The device of the thread's context, or 0 if it has none. */
uint16_t current_device(void);
uint64_t driver_current_context(void);
/* False only if the driver says so. */
bool driver_primary_may_be_active(int device);
bool driver_is_capturing(uint64_t stream);
/* Both are UNKNOWN unless the thread's context is on `device`. */
void driver_memory(int device, uint64_t *free, uint64_t *capacity);

/* Leaves `device` and `pool` as they are where the driver has no answer. */
void driver_locate(uint64_t address, int *device, uint64_t *pool);
/* Each may be UNKNOWN. */
uint64_t driver_pool_reserved(uint64_t pool);
uint64_t driver_graphs_reserved(int device);

/* What the driver gives for `name` at an ABI version, or NULL. */
void *driver_entry_point(const char *name, int version, uint64_t flags);

/* nvml.c: appends a pid and its bytes, as varints, for each process; nothing if NVML cannot say. */
void nvml_list_processes(const struct device_identity *identity, struct buffer *out);

/* The inside of the driver stand-in.
 *
 * One lock guards all state. Every exported call takes it with call_enter() and drops it with
 * call_leave(); the other functions here expect it held. */
#ifndef CUSIM_DRIVER_H
#define CUSIM_DRIVER_H

#include <stdbool.h>

#include "../private.h"

#define PAGE_BYTES (2 * MIB)
#define CHUNK_BYTES (32 * MIB) /* what pools and graph memory grow by */

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* settings.c */

struct settings {
    int version;
    int gpu_count;
    uint64_t capacity;
    uint64_t context_bytes;
    uint64_t module_bytes;
    uint64_t kernel_bytes;
    uint64_t page_cache_bytes;
    uint64_t process_limit;
    bool integrated, mig, sandboxed;
    uint64_t event_delay;
    const char *ledger_path; /* NULL: this process is alone */
    int visible_count;
    int visible_gpus[CUSIM_MAX_GPUS];
};

/* Reads the environment on first use, and exits if it makes no sense. Needs no lock. */
const struct settings *settings(void);

/* Applies CUDA_VISIBLE_DEVICES, which a program may set at any time before cuInit. */
void settings_choose_visible_gpus(void);

/* Counts a call against CUSIM_FAIL, and returns the error that it must give, if any. */
CUresult settings_injected_failure(const char *function);

_Noreturn void die(const char *subject, const char *problem);

/* call.c */

enum call_needs {
    NEEDS_NOTHING = 0,
    NEEDS_INIT = 1,
    NEEDS_CONTEXT = 2 | NEEDS_INIT,
    NEEDS_NO_CAPTURE = 4,
};

/* Takes the lock even when it returns an error. */
CUresult call_enter(const char *function, unsigned needs);
CUresult call_enter_device(const char *function, CUdevice device);
CUresult call_leave(CUresult status);

/* A zeroed object of the driver's own. Exits when the host has no memory left. */
void *new_object(size_t bytes);

/* ledger.c: by physical GPU */

/* NVML leaves the host memory that an integrated GPU uses out of a process's figure. */
enum account { ACCOUNT_DEVICE, ACCOUNT_HOST, ACCOUNT_COUNT };

bool ledger_take(int gpu, enum account account, uint64_t bytes);
void ledger_give_back(int gpu, enum account account, uint64_t bytes);
uint64_t ledger_free_bytes(int gpu);

/* device.c */

enum { LIMIT_COUNT = 7 };

struct CUctx_st {
    struct device *device;
    bool active;
    int references; /* of a primary context */
    uint64_t synchronizations;
    CUstream legacy_stream;
    size_t limits[LIMIT_COUNT];
};

struct device {
    CUdevice ordinal;
    int gpu;
    struct cusim_totals totals;
    struct CUctx_st primary;
    CUmemoryPool default_pool, current_pool;
    uint64_t graph_used_high, graph_reserved_high;
};

struct device *device_of(CUdevice ordinal); /* NULL if there is no such device */

/* Move bytes between the device's capacity and `total`, which is one of its totals. */
bool device_take(struct device *device, uint64_t *total, uint64_t bytes);
void device_give_back(struct device *device, uint64_t *total, uint64_t bytes);

/* context.c */

CUcontext context_current(void); /* NULL if this thread has no live context */
CUresult context_check(void);

/* limits.c */

void limits_reset(CUcontext context);

/* holdings.c: device memory that has a handle and no address */

enum holding_kind { HOLDING_ARRAY, HOLDING_MIPMAP, HOLDING_MODULE, HOLDING_LIBRARY };

/* In the current context. With none, it takes nothing. */
CUresult holding_create(enum holding_kind kind, uint64_t bytes, void **handle);
CUresult holding_destroy(enum holding_kind kind, void *handle);
bool holding_exists(enum holding_kind kind, const void *handle);
void holdings_drop_context(CUcontext context);

/* kernel.c */

CUresult kernel_enter(const char *function, CUfunction kernel); /* call_enter, then loads it */
void kernels_drop_context(CUcontext context);
void kernels_drop_owner(const void *owner);

/* ranges.c: every address range that the driver knows */

enum range_kind {
    RANGE_DIRECT,
    RANGE_MANAGED,
    RANGE_POOL,
    RANGE_PINNED,
    RANGE_REGISTERED,
    RANGE_MAPPING,
    RANGE_GRAPH,
    RANGE_IPC,
    RANGE_IMPORTED, /* from another process's pool */
};

struct range {
    CUdeviceptr address;
    uint64_t bytes;
    enum range_kind kind;
    struct device *device;
    CUcontext context;                   /* what it goes with; NULL if it outlives every context */
    bool written;                        /* host pages may back it */
    CUmemoryPool pool;                   /* RANGE_POOL */
    CUmemGenericAllocationHandle handle; /* RANGE_MAPPING */
    bool launched;                       /* RANGE_GRAPH: between a launch and the free */
    uint64_t origin[2], opens;           /* RANGE_IPC: the owner and its address */
    struct range *previous, *next;
};

struct range *range_allocate(enum range_kind kind, struct device *device, uint64_t bytes);
struct range *range_add(enum range_kind kind, struct device *device, CUdeviceptr address,
                        uint64_t bytes);
struct range *range_overlapping(CUdeviceptr address, uint64_t bytes);
struct range *range_starting_at(CUdeviceptr address);
struct range *range_first(void);
void range_remove(struct range *range);

/* addresses.c */

CUdeviceptr addresses_map(uint64_t bytes, uint64_t alignment); /* 0 on failure */
CUdeviceptr addresses_take(uint64_t bytes);                    /* 0 on failure */
void addresses_give_back(CUdeviceptr address, uint64_t bytes);

/* memory.c */

CUresult memory_free(CUdeviceptr address);
void memory_release(struct range *range); /* not for pool, graph or virtual memory */
void memory_drop_context(CUcontext context);

/* vmm.c */

CUresult vmm_create_borrowed(CUmemGenericAllocationHandle *handle, uint64_t bytes,
                             int handle_types);
bool vmm_spans(CUmemGenericAllocationHandle handle, uint64_t offset, uint64_t bytes);

/* pool.c */

bool pool_is_on_host(CUmemoryPool pool);
void pool_free(struct range *range);
void pool_release_idle(struct device *device);

/* graph.c: a graph's handle is its number, which is also its capture's */

uint64_t graph_create(void);
CUresult graph_add_allocation(uint64_t graph, struct device *device, CUdeviceptr *address,
                              uint64_t bytes);
CUresult graph_add_free(uint64_t graph, CUdeviceptr address);
CUresult graph_free(struct range *range);

/* sharing.c */

/* A shareable handle is a file that holds a description of what is shared. */
CUresult sharing_export(void *file, int type, const void *description, size_t bytes);
CUresult sharing_import(void *file, int type, void *description, size_t bytes);
struct range *sharing_borrow(enum range_kind kind, struct device *device, uint64_t bytes);

/* stream.c */

struct CUstream_st {
    CUcontext context;
    int priority;
    bool destroyed;
    uint64_t synchronizations;
    struct capture *capture;
    CUstream next;
};

/* Replaces the names of the default streams by the streams themselves. */
CUresult stream_resolve(CUstream *stream);
CUresult stream_enter(const char *function, CUstream *stream); /* call_enter, then the above */
CUstream stream_first(void);

/* What a `_ptsz` call means by a stream. */
static inline CUstream per_thread(CUstream stream)
{
    return stream ? stream : CU_STREAM_PER_THREAD;
}

/* capture.c */

CUresult capture_check_unsafe_call(void);
CUresult capture_refuse(struct capture *capture);
uint64_t capture_id(const struct capture *capture); /* 0 for NULL */
struct capture *capture_find(uint64_t id);          /* NULL once it has ended */

/* inert.c */

void *inert_entry_point(const char *name);

#endif

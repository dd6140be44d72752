/* The inside of the driver stand-in.
 *
 * One lock guards all state. Every exported call takes it with call_enter() and drops it with
 * call_leave(); the other functions here expect it held. */
#ifndef CUSIM_DRIVER_H
#define CUSIM_DRIVER_H

#include <stdbool.h>

#include "../private.h"

#define PAGE_BYTES (2 * MIB)

static inline uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

/* settings.c */

struct settings {
    int gpu_count;
    uint64_t capacity;
    uint64_t context_bytes;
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

bool ledger_take(int gpu, uint64_t bytes);
void ledger_give_back(int gpu, uint64_t bytes);
uint64_t ledger_free_bytes(int gpu);

/* context.c: each visible device has one context, the primary one */

struct CUctx_st {
    CUdevice ordinal;
    int gpu;
    bool active;
    int references;
    uint64_t synchronizations;
    struct cusim_totals totals;
    CUmemoryPool default_pool, current_pool;
    CUstream legacy_stream;
};

CUcontext context_of(CUdevice device); /* NULL if there is no such device */
CUcontext context_current(void);       /* NULL if this thread has no live context */

/* ranges.c: every address range that the driver knows */

enum range_kind {
    RANGE_DIRECT,
    RANGE_MANAGED,
    RANGE_POOL,
    RANGE_PINNED,
    RANGE_REGISTERED,
    RANGE_MAPPING,
};

struct range {
    CUdeviceptr address;
    uint64_t bytes;
    enum range_kind kind;
    CUcontext context;
    bool written;                        /* host pages may back it */
    CUmemoryPool pool;                   /* RANGE_POOL */
    CUmemGenericAllocationHandle handle; /* RANGE_MAPPING */
    struct range *previous, *next;
};

struct range *range_allocate(enum range_kind kind, CUcontext context, uint64_t bytes);
struct range *range_add(enum range_kind kind, CUcontext context, CUdeviceptr address,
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
void memory_drop_context(CUcontext context);

/* pool.c */

void pool_free(struct range *range);
void pool_release_idle(CUcontext context);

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

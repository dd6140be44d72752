/* The table of hooks, and the path that every hooked call takes.
 *
 * All hooked functions take at most six integer or pointer arguments and return an int or nothing,
 * so one signature serves them all, and a hook is one row here. */
#pragma once

#include "base/memory.h"

#include <stdatomic.h>

/* exported name, name for cuGetProcAddress, the ABI version that it has there, handler */
#define CUDA_HOOKS(X)                                                                           \
    X(cuMemAlloc_v2, "cuMemAlloc", 3020, on_alloc_call)                                         \
    X(cuMemFree_v2, "cuMemFree", 3020, on_free_call)                                            \
    X(cuMemAllocAsync, "cuMemAllocAsync", 11020, on_alloc_async_call)                           \
    X(cuMemAllocAsync_ptsz, NULL, 0, on_alloc_async_call)                                       \
    X(cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync", 11020, on_alloc_from_pool_call)       \
    X(cuMemAllocFromPoolAsync_ptsz, NULL, 0, on_alloc_from_pool_call)                           \
    X(cuMemFreeAsync, "cuMemFreeAsync", 11020, on_free_async_call)                              \
    X(cuMemFreeAsync_ptsz, NULL, 0, on_free_async_call)                                         \
    X(cuMemPoolCreate, "cuMemPoolCreate", 11020, on_pool_create_call)                           \
    X(cuMemPoolTrimTo, "cuMemPoolTrimTo", 11020, on_pool_shrink_call)                           \
    X(cuMemPoolDestroy, "cuMemPoolDestroy", 11020, on_pool_destroy_call)                        \
    X(cuMemCreate, "cuMemCreate", 10020, on_handle_create_call)                                 \
    X(cuMemRetainAllocationHandle, "cuMemRetainAllocationHandle", 11000, on_handle_retain_call) \
    X(cuMemRelease, "cuMemRelease", 10020, on_handle_release_call)                              \
    X(cuMemMap, "cuMemMap", 10020, on_map_call)                                                 \
    X(cuMemUnmap, "cuMemUnmap", 10020, on_unmap_call)                                           \
    X(cuCtxSynchronize, "cuCtxSynchronize", 2000, on_pool_shrink_call)                          \
    X(cuCtxSynchronize_v2, NULL, 0, on_pool_shrink_call)                                        \
    X(cuStreamSynchronize, "cuStreamSynchronize", 2000, on_pool_shrink_call)                    \
    X(cuStreamSynchronize_ptsz, NULL, 0, on_pool_shrink_call)                                   \
    X(cuEventSynchronize, "cuEventSynchronize", 2000, on_pool_shrink_call)                      \
    X(cuStreamBeginCapture_v2, "cuStreamBeginCapture", 10010, on_capture_begin_call)            \
    X(cuStreamBeginCapture_v2_ptsz, NULL, 0, on_capture_begin_call)                             \
    X(cuStreamEndCapture, "cuStreamEndCapture", 10000, on_capture_end_call)                     \
    X(cuStreamEndCapture_ptsz, NULL, 0, on_capture_end_call)                                    \
    X(cuGetProcAddress, "cuGetProcAddress", 11030, on_proc_address_call)                        \
    X(cuGetProcAddress_v2, NULL, 0, on_proc_address_call)                                       \
    X(cudaMalloc, NULL, 0, on_alloc_call)                                                       \
    X(cudaFree, NULL, 0, on_free_call)                                                          \
    X(cudaMallocAsync, NULL, 0, on_alloc_async_call)                                            \
    X(cudaMallocAsync_ptsz, NULL, 0, on_alloc_async_call)                                       \
    X(cudaMallocFromPoolAsync, NULL, 0, on_alloc_from_pool_call)                                \
    X(cudaMallocFromPoolAsync_ptsz, NULL, 0, on_alloc_from_pool_call)                           \
    X(cudaFreeAsync, NULL, 0, on_free_async_call)                                               \
    X(cudaFreeAsync_ptsz, NULL, 0, on_free_async_call)                                          \
    X(cudaMemPoolCreate, NULL, 0, on_pool_create_call)                                          \
    X(cudaMemPoolTrimTo, NULL, 0, on_pool_shrink_call)                                          \
    X(cudaMemPoolDestroy, NULL, 0, on_pool_destroy_call)                                        \
    X(cudaDeviceSynchronize, NULL, 0, on_pool_shrink_call)                                      \
    X(cudaStreamSynchronize, NULL, 0, on_pool_shrink_call)                                      \
    X(cudaStreamSynchronize_ptsz, NULL, 0, on_pool_shrink_call)                                 \
    X(cudaStreamBeginCapture, NULL, 0, on_capture_begin_call)                                   \
    X(cudaStreamEndCapture, NULL, 0, on_capture_end_call)                                       \
    X(cudaEventRecord, NULL, 0, on_event_record_call)                                           \
    X(cudaEventQuery, NULL, 0, on_event_query_call)                                             \
    X(cudaEventSynchronize, NULL, 0, on_event_synchronize_call)                                 \
    X(cudaGetDriverEntryPoint, NULL, 0, on_entry_point_call)                                    \
    X(cudaGetDriverEntryPoint_ptsz, NULL, 0, on_entry_point_call)                               \
    X(cudaGetDriverEntryPointByVersion, NULL, 0, on_proc_address_call)                          \
    X(cudaGetDriverEntryPointByVersion_ptsz, NULL, 0, on_proc_address_call)

/* c10::reportMemoryUsageToProfiler and c10::reportOutOfMemoryToProfiler, from PyTorch 2.0. */
#define TORCH_HOOKS(X)                                                                       \
    X(_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE, NULL, 0, on_tensor_call)        \
    X(_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE, NULL, 0, on_tensor_failure_call)  \
    X(_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb, NULL, 0, \
      on_autograd_thread_call)

#define EXPORTED __attribute__((visibility("default")))

typedef int hooked_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

struct call {
    hooked_function *real;
    uintptr_t arguments[6];
    struct call_site *site;
    int job_errno;
};

typedef int hook_handler(struct call *call);

#define DECLARE_HANDLER(name, lookup_name, version, handler) hook_handler handler;
CUDA_HOOKS(DECLARE_HANDLER)
TORCH_HOOKS(DECLARE_HANDLER)

/* A looked-up function gets a wrapper of its own, since the stream variants, the ABI versions and
 * other interposers each have another real function behind one name. */
enum { WRAPPERS = 6 };

struct hook {
    const char *name, *lookup_name;
    int version;
    hook_handler *handler;
    hooked_function *wrappers[WRAPPERS];
    hooked_function *_Atomic wrapped[WRAPPERS];
};

/* Each gives NULL for a name that is not a CUDA hook's. */
struct hook *hook_by_name(const char *name);
struct hook *hook_by_lookup_name(const char *name);

/* Returns a function that records, and calls `real`; or `real` itself if there is none to spare. */
void *hook_wrap(struct hook *hook, void *real);

/* Calls the real function. The job's errno goes in, and what comes out is what the job will see. */
int call_real(struct call *call);
/* Whether PyTorch's CUDA library made this call, or the outer one that led to it. */
bool call_is_from_torch(const struct call *call);
/* What the runtime's and the driver's hooks share when one call passes through both. */
struct nesting {
    uint64_t freeing; /* what an outer hook has recorded as freed */
    uint32_t records; /* counts up, so that an outer hook sees whether an inner one recorded */
    bool from_torch;
};

extern __attribute__((tls_model("initial-exec"))) _Thread_local struct nesting nesting;

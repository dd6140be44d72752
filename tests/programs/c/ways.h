/* Every way to take memory and give it back, a row of `ways` each. Sizes are whole KiB. */
#pragma once

#include <sys/mman.h>

#include "route.h"

enum { KIB = 1 << 10, MIB = 1 << 20, PAGE = 2 * MIB, MOST_GPUS = 4 };

struct block {
    size_t bytes;
    int device;
    union {
        CUdeviceptr address;
        void *pointer;
        CUarray array;
        CUmipmappedArray mipmap;
    };
    CUmemGenericAllocationHandle handle;
    CUgraphExec graph;
    int step; /* how many calls of a give-back that needs several have succeeded */
};

static int gpu_count;
static CUcontext contexts[MOST_GPUS];
static CUstream streams[MOST_GPUS];
static CUmemoryPool pools[MOST_GPUS], host_pool;

static inline CUmemPoolProps pool_on(int device)
{
    return (CUmemPoolProps){CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}};
}

static inline void set_up_devices(void)
{
    MUST(cuInit(0));
    MUST(cuDeviceGetCount(&gpu_count));
    MUST(gpu_count > MOST_GPUS);
    for (int device = gpu_count - 1; device >= 0; device--) {
        CUmemPoolProps properties = pool_on(device);
        MUST(CALL(cuDevicePrimaryCtxRetain, &contexts[device], device));
        MUST(cuCtxSetCurrent(contexts[device]));
        MUST(CALL(cuStreamCreate, &streams[device], 0));
        MUST(CALL(cuMemPoolCreate, &pools[device], &properties));
    }
    CUmemPoolProps on_host = {CU_MEM_ALLOCATION_TYPE_PINNED,
                              .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}};
    MUST(CALL(cudaMemPoolCreate, &host_pool, &on_host));
}

static inline int take_virtual(struct block *block, int location)
{
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {location, block->device}};
    block->bytes = (block->bytes + PAGE - 1) / PAGE * PAGE;
    int result = CALL(cuMemCreate, &block->handle, block->bytes, &properties, 0);
    if (!result) {
        MUST(CALL(cuMemAddressReserve, &block->address, block->bytes, 0, 0, 0));
        MUST(CALL(cuMemMap, block->address, block->bytes, 0, block->handle, 0));
    }
    return result;
}

static inline int take_retained(struct block *block)
{
    int result = take_virtual(block, CU_MEM_LOCATION_TYPE_DEVICE);
    if (!result)
        MUST(CALL(cuMemRetainAllocationHandle, &block->handle, block->pointer));
    return result;
}

/* Makes one call of `order`: r releases, and u unmaps. */
static inline int give_virtual(struct block *block, const char *order)
{
    int result = order[block->step] == 'r' ? CALL(cuMemRelease, block->handle)
                                           : CALL(cuMemUnmap, block->address, block->bytes);
    if (!result && !order[++block->step]) {
        MUST(cuMemAddressFree(block->address, block->bytes));
        block->step = 0;
    }
    return result;
}

static inline int take_captured(struct block *block)
{
    CUstream stream = streams[block->device];
    CUgraph graph;
    MUST(CALL(cudaStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(CALL(cudaMallocAsync, &block->pointer, block->bytes, stream));
    MUST(CALL(cudaStreamEndCapture, stream, &graph));
    MUST(CALL(cuGraphInstantiateWithFlags, &block->graph, graph, 0));
    return CALL(cudaGraphLaunch, block->graph, stream);
}

static inline int take_by_node(struct block *block)
{
    CUDA_MEM_ALLOC_NODE_PARAMS wanted = {pool_on(block->device), .bytesize = block->bytes};
    CUgraph graph;
    CUgraphNode node;
    MUST(cuGraphCreate(&graph, 0));
    MUST(CALL(cuGraphAddMemAllocNode, &node, graph, NULL, 0, &wanted));
    MUST(CALL(cuGraphInstantiateWithFlags, &block->graph, graph, 0));
    block->address = wanted.dptr;
    int result = CALL(cuGraphUpload, block->graph, NULL);
    return result ? result : CALL(cuGraphLaunch_ptsz, block->graph, NULL);
}

/* The program's own pages, which it never touches or frees. */
static inline int take_registered(struct block *block, bool by_runtime)
{
    block->pointer = mmap(NULL, block->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return by_runtime ? CALL(cudaHostRegister, block->pointer, block->bytes, 0)
                      : CALL(cuMemHostRegister_v2, block->pointer, block->bytes, 0);
}

/* Shapes of about the block's size. Rows of 1000 bytes need padding. */
#define ROWS (b->bytes / KIB)
#define STREAM streams[b->device]
#define POOL pools[b->device]
#define FLOAT4 (&(struct cudaChannelFormatDesc){32, 32, 32, 32, cudaChannelFormatKindFloat})
#define EXTENT ((struct cudaExtent){64, ROWS / 64 + 1, 64})
#define VOLUME(flags) \
    (&(CUDA_ARRAY3D_DESCRIPTOR){64, ROWS / 64 + 1, 64, CU_AD_FORMAT_FLOAT, 4, flags})
#define FLAT (&(CUDA_ARRAY_DESCRIPTOR){16384, ROWS / 64 + 1, CU_AD_FORMAT_HALF, 2})

static inline int take_3d(struct block *b)
{
    struct cudaPitchedPtr pitched;
    int result = CALL(cudaMalloc3D, &pitched, (struct cudaExtent){1000, ROWS / 4 + 1, 4});
    b->pointer = pitched.ptr;
    return result;
}

/* name, whether it goes with its context, how to take block `b`, how to give it back */
/* clang-format off */
#define WAYS(X) \
    X(runtime, true, CALL(cudaMalloc, &b->pointer, b->bytes), CALL(cudaFree, b->pointer)) \
    X(driver, true, CALL(cuMemAlloc_v2, &b->address, b->bytes), CALL(cuMemFree_v2, b->address)) \
    X(mixed, true, CALL(cudaMalloc, &b->pointer, b->bytes), CALL(cuMemFreeAsync, b->address, STREAM)) \
    X(runtime_async, false, CALL(cudaMallocAsync, &b->pointer, b->bytes, STREAM), \
      CALL(cudaFreeAsync, b->pointer, STREAM)) \
    X(runtime_async_ptsz, false, CALL(cudaMallocAsync_ptsz, &b->pointer, b->bytes, NULL), \
      CALL(cudaFreeAsync_ptsz, b->pointer, NULL)) \
    X(driver_async, false, CALL(cuMemAllocAsync, &b->address, b->bytes, NULL), \
      CALL(cuMemFreeAsync, b->address, NULL)) \
    X(driver_async_ptsz, false, CALL(cuMemAllocAsync_ptsz, &b->address, b->bytes, NULL), \
      CALL(cuMemFreeAsync_ptsz, b->address, NULL)) \
    X(other_gpus_stream, false, \
      CALL(cuMemAllocAsync, &b->address, b->bytes, streams[(b->device + 1) % gpu_count]), \
      CALL(cuMemFree_v2, b->address)) \
    X(runtime_pool, false, CALL(cudaMallocFromPoolAsync, &b->pointer, b->bytes, POOL, STREAM), \
      CALL(cudaFree, b->pointer)) \
    X(runtime_pool_ptsz, false, \
      CALL(cudaMallocFromPoolAsync_ptsz, &b->pointer, b->bytes, POOL, NULL), \
      CALL(cudaFreeAsync, b->pointer, STREAM)) \
    X(driver_pool, false, CALL(cuMemAllocFromPoolAsync, &b->address, b->bytes, POOL, streams[0]), \
      CALL(cuMemFreeAsync, b->address, streams[0])) \
    X(driver_pool_ptsz, false, \
      CALL(cuMemAllocFromPoolAsync_ptsz, &b->address, b->bytes, POOL, NULL), \
      CALL(cuMemFreeAsync_ptsz, b->address, NULL)) \
    X(virtual, false, take_virtual(b, CU_MEM_LOCATION_TYPE_DEVICE), give_virtual(b, "ur")) \
    X(virtual_released_first, false, take_virtual(b, CU_MEM_LOCATION_TYPE_DEVICE), \
      give_virtual(b, "ru")) \
    X(virtual_retained, false, take_retained(b), give_virtual(b, "rur")) \
    X(virtual_on_host, false, take_virtual(b, CU_MEM_LOCATION_TYPE_HOST_NUMA), \
      give_virtual(b, "ur")) \
    X(runtime_pitch, true, CALL(cudaMallocPitch, &b->pointer, &(size_t){0}, 1000, ROWS), \
      CALL(cudaFree, b->pointer)) \
    X(driver_pitch, true, CALL(cuMemAllocPitch_v2, &b->address, &(size_t){0}, 1000, ROWS, 4), \
      CALL(cuMemFree_v2, b->address)) \
    X(runtime_3d, true, take_3d(b), CALL(cudaFree, b->pointer)) \
    X(runtime_array, true, CALL(cudaMallocArray, &b->array, FLOAT4, 4096, ROWS / 64 + 1, 0), \
      CALL(cudaFreeArray, b->array)) \
    X(runtime_array_3d, true, CALL(cudaMalloc3DArray, &b->array, FLOAT4, EXTENT, 0), \
      CALL(cudaFreeArray, b->array)) \
    X(runtime_mipmap, true, CALL(cudaMallocMipmappedArray, &b->mipmap, FLOAT4, EXTENT, 99, 0), \
      CALL(cudaFreeMipmappedArray, b->mipmap)) \
    X(driver_array, true, CALL(cuArrayCreate_v2, &b->array, FLAT), CALL(cuArrayDestroy, b->array)) \
    X(driver_array_3d, true, CALL(cuArray3DCreate_v2, &b->array, VOLUME(0)), \
      CALL(cuArrayDestroy, b->array)) \
    X(sparse_array, true, CALL(cuArray3DCreate_v2, &b->array, VOLUME(CUDA_ARRAY3D_SPARSE)), \
      CALL(cuArrayDestroy, b->array)) \
    X(driver_mipmap, true, CALL(cuMipmappedArrayCreate, &b->mipmap, VOLUME(CUDA_ARRAY3D_LAYERED), 3), \
      CALL(cuMipmappedArrayDestroy, b->mipmap)) \
    X(runtime_managed, true, CALL(cudaMallocManaged, &b->pointer, b->bytes, 1), \
      CALL(cudaFree, b->pointer)) \
    X(driver_managed, true, CALL(cuMemAllocManaged, &b->address, b->bytes, 1), \
      CALL(cuMemFree_v2, b->address)) \
    X(runtime_pinned, true, CALL(cudaMallocHost, &b->pointer, b->bytes), \
      CALL(cudaFreeHost, b->pointer)) \
    X(driver_pinned, true, CALL(cuMemHostAlloc, &b->pointer, b->bytes, 0), \
      CALL(cuMemFreeHost, b->pointer)) \
    X(runtime_registered, true, take_registered(b, true), CALL(cudaHostUnregister, b->pointer)) \
    X(driver_registered, true, take_registered(b, false), CALL(cuMemHostUnregister, b->pointer)) \
    X(host_pool, false, CALL(cuMemAllocFromPoolAsync, &b->address, b->bytes, host_pool, STREAM), \
      CALL(cudaFreeAsync, b->pointer, STREAM)) \
    X(captured, false, take_captured(b), CALL(cudaFreeAsync, b->pointer, STREAM)) \
    X(graph_node, false, take_by_node(b), CALL(cuMemFree_v2, b->address))
/* clang-format on */

#define DEFINE_WAY(name, in_context, take, give_back) \
    static int take_##name##_block(struct block *b)   \
    {                                                 \
        return take;                                  \
    }                                                 \
    static int give_##name##_block(struct block *b)   \
    {                                                 \
        return give_back;                             \
    }
WAYS(DEFINE_WAY)

#define WAY_ROW(name, in_context, take, give_back) \
    {#name, in_context, take_##name##_block, give_##name##_block},
static const struct way {
    const char *name;
    bool in_context;
    int (*take)(struct block *), (*give_back)(struct block *);
} ways[] = {WAYS(WAY_ROW)};
enum { WAY_COUNT = sizeof ways / sizeof *ways };

static inline const struct way *way_named(const char *name)
{
    size_t i = 0;
    while (strcmp(ways[i].name, name) != 0)
        must(++i == WAY_COUNT, name);
    return &ways[i];
}

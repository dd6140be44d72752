/* A seeded mix of every kind of memory that is no plain allocation, on two GPUs. After each call
 * it prints the clock and the ledger as a line of JSON.
 * usage: memory_kinds SEED CALLS */
#include "cuda_api.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { GPUS = 2, MOST_HELD = 4096, PAGE = 2 << 20 };

#define CHECK(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

typedef void release_function(void *address);

static struct held {
    void *address;
    release_function *release;
    int gpu; /* whose primary context owns it, or -1 */
} held[MOST_HELD];

static size_t held_count;
static int gpu;

static size_t up_to(size_t most)
{
    return 1 + (size_t)random() % most;
}

static bool coin(void)
{
    return random() & 1;
}

static void print_ledger(void)
{
    struct timespec now;
    uint64_t managed = 0, pinned = 0, pinned_idle = 0;
    usleep(2); /* a microsecond of its own, since --at counts in those */
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("{\"time\": %ld%09ld, \"gpus\": [", now.tv_sec, now.tv_nsec);
    for (int i = 0; i < GPUS; i++) {
        struct cusim_totals totals;
        cusim_ledger(i, &totals);
        printf("%s%" PRIu64, i ? ", " : "",
               totals.direct + totals.arrays + totals.graph_reserved + totals.vmm +
                   totals.pool_used);
        managed += totals.managed;
        pinned += totals.pinned + totals.registered + totals.host_vmm + totals.host_pool_used;
        pinned_idle += totals.host_pool_reserved - totals.host_pool_used;
    }
    printf("], \"managed\": %" PRIu64 ", \"pinned\": %" PRIu64 ", \"pinned_idle\": %" PRIu64 "}\n",
           managed, pinned, pinned_idle);
    usleep(2);
}

static void hold(void *address, release_function *release, int owner)
{
    CHECK(held_count == MOST_HELD);
    held[held_count++] = (struct held){address, release, owner};
}

static void free_linear(void *address)
{
    CHECK(coin() ? cudaFree(address) : cuMemFree_v2((CUdeviceptr)address));
}

static void take_pitched(void)
{
    void *address;
    size_t pitch, width = up_to(5000), height = up_to(300);
    struct cudaPitchedPtr deep;
    if (coin()) {
        CHECK(cudaMalloc3D(&deep, (struct cudaExtent){width, height, up_to(5)}));
        address = deep.ptr;
    } else {
        CHECK(coin() ? cudaMallocPitch(&address, &pitch, width, height)
                     : cuMemAllocPitch_v2((CUdeviceptr *)&address, &pitch, width, height, 4));
    }
    hold(address, free_linear, gpu);
}

static void take_managed(void)
{
    void *address;
    CHECK(coin() ? cudaMallocManaged(&address, up_to(PAGE), 1)
                 : cuMemAllocManaged((CUdeviceptr *)&address, up_to(PAGE), 1));
    hold(address, free_linear, gpu);
}

static void free_pinned(void *address)
{
    CHECK(coin() ? cudaFreeHost(address) : cuMemFreeHost(address));
}

static void take_pinned(void)
{
    void *address;
    size_t size = up_to(PAGE);
    if (coin())
        CHECK(coin() ? cudaHostAlloc(&address, size, 0) : cudaMallocHost(&address, size));
    else
        CHECK(coin() ? cuMemHostAlloc(&address, size, 0) : cuMemAllocHost_v2(&address, size));
    hold(address, free_pinned, gpu);
}

static void unregister(void *address)
{
    CHECK(coin() ? cudaHostUnregister(address) : cuMemHostUnregister(address));
}

static void take_registered(void)
{
    static _Alignas(4096) char pages[MOST_HELD][4096];
    static size_t used;
    void *address = pages[used++];
    CHECK(coin() ? cudaHostRegister(address, up_to(4096), 0)
                 : cuMemHostRegister_v2(address, up_to(4096), 0));
    hold(address, unregister, gpu);
}

static void free_array(void *array)
{
    CHECK(coin() ? cudaFreeArray(array) : cuArrayDestroy(array));
}

static void free_mipmap(void *array)
{
    CHECK(coin() ? cudaFreeMipmappedArray(array) : cuMipmappedArrayDestroy(array));
}

static void take_array(void)
{
    static const unsigned flags[] = {0, 0, CUDA_ARRAY3D_LAYERED, CUDA_ARRAY3D_SPARSE};
    static const int formats[] = {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16,
                                  CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT};
    CUDA_ARRAY3D_DESCRIPTOR shape = {
        up_to(200),           up_to(200),         up_to(9), formats[up_to(4) - 1],
        1u << (up_to(3) - 1), flags[up_to(4) - 1]};
    CUDA_ARRAY_DESCRIPTOR flat = {shape.Width, coin() ? shape.Height : 0, shape.Format,
                                  shape.NumChannels};
    struct cudaChannelFormatDesc channels = {16, 16, 0, 0, cudaChannelFormatKindSigned};
    struct cudaExtent extent = {shape.Width, shape.Height, shape.Depth};
    CUarray array = NULL;
    CUmipmappedArray mipmap = NULL;
    size_t kind = up_to(3);
    unsigned levels = (unsigned)up_to(12);
    if (kind == 1)
        CHECK(coin() ? cuArrayCreate_v2(&array, &flat)
                     : cudaMallocArray(&array, &channels, flat.Width, flat.Height, 0));
    else if (kind == 2)
        CHECK(coin() ? cuArray3DCreate_v2(&array, &shape)
                     : cudaMalloc3DArray(&array, &channels, extent, shape.Flags));
    else
        CHECK(coin() ? cuMipmappedArrayCreate(&mipmap, &shape, levels)
                     : cudaMallocMipmappedArray(&mipmap, &channels, extent, levels, shape.Flags));
    hold(array ? (void *)array : mipmap, array ? free_array : free_mipmap, gpu);
}

static void release_handle(void *handle)
{
    CHECK(cuMemRelease((CUmemGenericAllocationHandle)handle));
}

static void take_host_handle(void)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    CUmemGenericAllocationHandle handle;
    CHECK(cuMemCreate(&handle, PAGE, &properties, 0));
    hold((void *)handle, release_handle, -1);
}

static void free_async(void *address)
{
    CHECK(cuMemFreeAsync((CUdeviceptr)address, NULL));
}

static void take_from_host_pool(void)
{
    static CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    void *address;
    if (!pool)
        CHECK(cuMemPoolCreate(&pool, &properties));
    CHECK(cudaMallocFromPoolAsync(&address, up_to(PAGE), pool, NULL));
    hold(address, free_async, -1);
}

static void take_from_pool(void)
{
    void *address;
    CHECK(cudaMallocAsync(&address, up_to(PAGE), NULL));
    hold(address, free_async, -1);
}

static void borrow(void)
{
    CUdeviceptr own, borrowed;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc_v2(&own, up_to(PAGE)) || cuIpcGetMemHandle(&handle, own));
    CHECK(cuIpcOpenMemHandle_v2(&borrowed, handle, 1));
    print_ledger();
    CHECK(cuIpcCloseMemHandle(borrowed));
    hold((void *)own, free_linear, gpu);
}

static void import_handle(void)
{
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      {CU_MEM_LOCATION_TYPE_DEVICE, gpu},
                                      {0}};
    CUmemGenericAllocationHandle own, imported;
    CUdeviceptr address;
    int file;
    CHECK(cuMemCreate(&own, PAGE, &properties, 0));
    CHECK(cuMemExportToShareableHandle(&file, own, properties.requestedHandleTypes, 0));
    CHECK(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)file,
                                         properties.requestedHandleTypes));
    CHECK(cuMemAddressReserve(&address, PAGE, 0, 0, 0) || cuMemMap(address, PAGE, 0, imported, 0));
    print_ledger();
    CHECK(cuMemUnmap(address, PAGE) || cuMemRelease(imported) || close(file));
    hold((void *)own, release_handle, -1);
}

static void run_graph(void)
{
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    void *address;
    CHECK(cuStreamCreate(&stream, 0) || cudaStreamBeginCapture(stream, 0));
    CHECK(cudaMallocAsync(&address, up_to(100) << 20, stream));
    print_ledger();
    CHECK(cudaFreeAsync(address, stream) || cudaStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(coin() ? cudaGraphLaunch(executable, stream) : cuGraphUpload(executable, stream));
    CHECK(cuGraphExecDestroy(executable) || cuGraphDestroy(graph) || cuStreamDestroy_v2(stream));
}

static void trim_graphs(void)
{
    CHECK(coin() ? cudaDeviceGraphMemTrim(gpu) : cuDeviceGraphMemTrim(gpu));
}

static void use_own_context(void)
{
    CUcontext context;
    CUdeviceptr address;
    void *pinned;
    size_t version = up_to(3);
    CHECK(version == 1   ? cuCtxCreate_v2(&context, 0, gpu)
          : version == 2 ? cuCtxCreate_v3(&context, NULL, 0, 0, gpu)
                         : cuCtxCreate_v4(&context, NULL, 0, gpu));
    CHECK(cuMemAlloc_v2(&address, up_to(PAGE)) || cuMemHostAlloc(&pinned, up_to(PAGE), 0));
    print_ledger();
    CHECK(cuCtxDestroy_v2(context));
}

static void reset_sometimes(void)
{
    if (up_to(4) > 1)
        return;
    CHECK(cudaDeviceReset());
    for (size_t i = held_count; i-- > 0;)
        if (held[i].gpu == gpu)
            held[i] = held[--held_count];
}

static void release_one(void)
{
    if (!held_count)
        return;
    struct held *chosen = &held[up_to(held_count) - 1];
    chosen->release(chosen->address);
    *chosen = held[--held_count];
}

static void (*const calls[])(void) = {
    take_pitched,  take_managed,     take_pinned,         take_registered, take_array,
    take_array,    take_host_handle, take_from_host_pool, take_from_pool,  borrow,
    import_handle, run_graph,        trim_graphs,         use_own_context, reset_sometimes,
    release_one,   release_one,      release_one,         release_one,
};

int main(int argc, char **argv)
{
    CHECK(argc != 3);
    srandom((unsigned)atoi(argv[1]));
    for (int left = atoi(argv[2]); left > 0; left--) {
        gpu = coin();
        CHECK(cudaSetDevice(gpu) || cudaFree(NULL));
        calls[up_to(sizeof calls / sizeof *calls) - 1]();
        print_ledger();
    }
    return 0;
}

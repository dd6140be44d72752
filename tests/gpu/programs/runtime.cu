/* The CUDA runtime as nvcc links it. Runs the scene named on the command line, and prints a JSON
 * line at each point: the bytes that it holds, the device's free memory, and a result. */
#include <cuda.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MIB ((size_t)1 << 20)
#define CHECK(call) check((cudaError_t)(call), #call)
#define DRIVER(name) ((decltype(&name))driver_function(#name))

static void check(cudaError_t error, const char *call)
{
    if (error) {
        fprintf(stderr, "%s failed with error %d\n", call, error);
        exit(1);
    }
}

static void print_point(const char *name, size_t held, size_t free, long result)
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("{\"name\": \"%s\", \"time\": %lld, \"held\": %zu, \"free\": %zu, \"result\": %ld}\n",
           name, now.tv_sec * 1000000000LL + now.tv_nsec, held, free, result);
    /* A trace counts microseconds, so the next event must not share this one. */
    const timespec pause = {0, 2000};
    nanosleep(&pause, NULL);
}

static void point(const char *name, size_t held, long result = 0)
{
    size_t free, capacity;
    CHECK(cudaMemGetInfo(&free, &capacity));
    print_point(name, held, free, result);
}

static void *driver_function(const char *name)
{
    void *function = NULL;
#if CUDART_VERSION >= 12050
    CHECK(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, NULL));
#else
    CHECK(cudaGetDriverEntryPoint(name, &function, cudaEnableDefault));
#endif
    return function;
}

__global__ void fill(int *values, int value)
{
    values[threadIdx.x] = value;
}

/* Every resident thread gets this stack at the launch: tens of GiB on a large card. */
__global__ void deep(int *values, int stride)
{
    volatile int local[100000];
    for (int i = 0; i < 100000; i += stride)
        local[i] = i;
    values[0] = local[stride];
}

static int first_value(const int *values)
{
    int value = 0;
    CHECK(cudaMemcpy(&value, values, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static void plain_calls(void)
{
    void *block, *small[100];
    size_t pitch;
    CHECK(cudaMalloc(&block, 64 * MIB));
    point("malloc", 64 * MIB);
    CHECK(cudaFree(block));
    CHECK(cudaMallocPitch(&block, &pitch, 1000, 65536));
    point("pitch", pitch * 65536);
    CHECK(cudaFree(block));
    for (void *&each : small)
        CHECK(cudaMalloc(&each, 1000));
    point("small", 100 * 1000);
    for (void *each : small)
        CHECK(cudaFree(each));
}

static void pool_calls(void)
{
    void *block;
    cudaMemPool_t pool;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    CHECK(cudaMallocAsync(&block, 40 * MIB, 0));
    CHECK(cudaStreamSynchronize(0));
    point("async", 40 * MIB);
    CHECK(cudaFreeAsync(block, 0));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemPoolCreate(&pool, &properties));
    CHECK(cudaMallocFromPoolAsync(&block, 70 * MIB, pool, 0));
    CHECK(cudaStreamSynchronize(0));
    point("pool", 70 * MIB);
    CHECK(cudaFreeAsync(block, 0));
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemPoolDestroy(pool));
}

static void virtual_calls(void)
{
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    size_t page;
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    CHECK(DRIVER(cuMemGetAllocationGranularity)(&page, &properties,
                                                CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    size_t size = 16 * page;
    CHECK(DRIVER(cuMemAddressReserve)(&address, size, 0, 0, 0));
    CHECK(DRIVER(cuMemCreate)(&handle, size, &properties, 0));
    CHECK(DRIVER(cuMemMap)(address, size, 0, handle, 0));
    CHECK(DRIVER(cuMemRelease)(handle));
    point("released but mapped", size, (long)page);
    CHECK(DRIVER(cuMemUnmap)(address, size));
}

static void calls(void)
{
    void *block;
    CHECK(cudaMalloc(&block, 1));
    CHECK(cudaFree(block));
    point("start", 0);
    plain_calls();
    pool_calls();
    virtual_calls();
    point("end", 0);
}

static void reset(void)
{
    void *block;
    CHECK(cudaMalloc(&block, 64 * MIB));
    point("before", 64 * MIB);
    CHECK(cudaDeviceReset());
    CHECK(cudaMalloc(&block, 2 * MIB));
    point("after", 2 * MIB);
}

/* The recorder asks the driver about pools at an async call, and about the device at a failure.
 * Neither may spoil a capture in the strictest mode. */
static void capture(void)
{
    int *values;
    void *block;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMallocAsync(&values, MIB, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    CHECK(cudaMallocAsync(&block, 32 * MIB, stream));
    fill<<<1, 32, 0, stream>>>(values, 7);
    CHECK(cudaFreeAsync(block, stream));
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    cudaError_t refusal = cudaMalloc(&block, 16384 * MIB);
    cudaGetLastError();
    CHECK(cudaThreadExchangeStreamCaptureMode(&mode));
    CHECK(cudaStreamEndCapture(stream, &graph));
    point("refused", MIB, refusal);
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    point("launched", MIB, first_value(values));
}

static void hoard(void)
{
    int *values;
    size_t held = 512 * MIB;
    cudaError_t error;
    CHECK(cudaMalloc(&values, 512 * MIB));
    fill<<<1, 32>>>(values, 42);
    point("computed", held, first_value(values));
    while (!(error = cudaMalloc(&values, 512 * MIB)))
        held += 512 * MIB;
    point("last error", held, cudaGetLastError());
    point("oom", held, error);
}

static void launch(void)
{
    int *values;
    CHECK(cudaMalloc(&values, 2 * MIB));
    deep<<<1, 1>>>(values, 1);
    cudaError_t error = cudaGetLastError();
    print_point("launch", 2 * MIB, 0, error ? error : cudaDeviceSynchronize());
}

static void context(void)
{
    print_point("context", 0, 0, cudaSetDevice(0));
}

int main(int count, char **arguments)
{
    const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"calls", calls}, {"reset", reset},   {"capture", capture},
                  {"hoard", hoard}, {"launch", launch}, {"context", context}};
    for (const auto &scene : scenes) {
        if (count == 2 && strcmp(arguments[1], scene.name) == 0) {
            scene.run();
            return 0;
        }
    }
    fprintf(stderr, "usage: runtime SCENE\n");
    return 2;
}

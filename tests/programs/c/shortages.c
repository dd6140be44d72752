/* Runs out of memory in a call that is no plain allocation, on the second GPU, and prints the
 * call's result. CUSIM_FAIL, or a card that another process has filled, causes the failure.
 * usage: shortages KIND */
#include "cuda_api.h"

#include <stdio.h>
#include <string.h>

enum { GPU = 1, MIB = 1 << 20 };

static int retain_context(void)
{
    CUcontext context;
    return cuInit(0) ? -1 : (int)cuDevicePrimaryCtxRetain(&context, GPU);
}

static int create_context(void)
{
    CUcontext context;
    int (*create)(CUcontext *, void *, int, unsigned, CUdevice);
    return cuInit(0) || cuGetProcAddress("cuCtxCreate", (void **)&create, 12000, 0)
               ? -1
               : create(&context, NULL, 0, 0, GPU);
}

static int start_runtime(void)
{
    int result = cudaSetDevice(GPU);
    return result ? result : (int)cudaFree(NULL);
}

static int hold_a_block(void)
{
    void *block;
    return start_runtime() || cudaMalloc(&block, 5 * MIB);
}

static int load_module(void)
{
    CUmodule module;
    return hold_a_block() ? -1 : (int)cuModuleLoadData(&module, "image");
}

static int load_library(void)
{
    CUlibrary library;
    return hold_a_block() ? -1
                          : (int)cuLibraryLoadData(&library, "image", NULL, NULL, 0, NULL, NULL, 0);
}

static int launch_graph(void)
{
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    void *address;
    if (hold_a_block() || cuStreamCreate(&stream, 0) || cudaStreamBeginCapture(stream, 0) ||
        cudaMallocAsync(&address, (size_t)900 * MIB, stream) ||
        cudaStreamEndCapture(stream, &graph) || cuGraphInstantiateWithFlags(&executable, graph, 0))
        return -1;
    return cudaGraphLaunch(executable, stream);
}

static const dim3 one = {1, 1, 1};

static void kernel(void)
{
}

static int launch(void)
{
    volatile int result = cudaLaunchKernel(kernel, one, one, NULL, 0, NULL); /* no tail call */
    return result;
}

static int launch_kernel(void)
{
    int result = hold_a_block() ? -1 : launch();
    cudaGetErrorString(result);
    return result;
}

static int launch_again(void)
{
    return launch_kernel() == CUDA_ERROR_OUT_OF_MEMORY ? launch() : -1;
}

static int set_attribute(void)
{
    return hold_a_block() ? -1 : (int)cudaFuncSetAttribute(kernel, 8, 0);
}

static int get_function(void)
{
    CUmodule module;
    CUfunction function;
    return hold_a_block() || cuModuleLoadData(&module, "image")
               ? -1
               : (int)cuModuleGetFunction(&function, module, "kernel");
}

static int instantiate_graph(void)
{
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    if (hold_a_block() || cuStreamCreate(&stream, 0) || cudaStreamBeginCapture(stream, 0) ||
        cudaStreamEndCapture(stream, &graph))
        return -1;
    return cuGraphInstantiateWithFlags(&executable, graph, 0);
}

static int create_multicast(void)
{
    CUmemGenericAllocationHandle object;
    CUmulticastObjectProp properties = {1, 512 * MIB, 0, 0};
    return hold_a_block() ? -1 : (int)cuMulticastCreate(&object, &properties);
}

static int import_memory(void)
{
    CUdeviceptr address;
    return hold_a_block() ? -1 : (int)cuIpcOpenMemHandle_v2(&address, (CUipcMemHandle){0}, 1);
}

static int list_errors(void)
{
    int result = hold_a_block();
    for (int error = 0; error < 10; error++)
        cudaGetErrorString(error);
    return result;
}

static int pin_host_memory(void)
{
    void *first, *second;
    return hold_a_block() || cudaMallocHost(&first, 3 * MIB)
               ? -1
               : (int)cudaMallocHost(&second, 7 * MIB);
}

static const struct {
    const char *name;
    int (*run)(void);
} kinds[] = {
    {"retain_context", retain_context},       {"create_context", create_context},
    {"start_runtime", start_runtime},         {"load_module", load_module},
    {"load_library", load_library},           {"launch_graph", launch_graph},
    {"launch_kernel", launch_kernel},         {"launch_again", launch_again},
    {"set_attribute", set_attribute},         {"get_function", get_function},
    {"instantiate_graph", instantiate_graph}, {"create_multicast", create_multicast},
    {"import_memory", import_memory},         {"list_errors", list_errors},
    {"pin_host_memory", pin_host_memory},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(argv[1], kinds[i].name) == 0)
            printf("%d\n", kinds[i].run());
    return 0;
}

/* Kernels and graphs. They do nothing, but callers read these answers to size their launches.
 * Trailing arguments that are never read are left undeclared. */
#include "runtime.h"

/* cudaFuncAttributes, which grew in CUDA 12. */
struct function_attributes {
    size_t shared_bytes, constant_bytes, local_bytes;
    int max_threads_per_block, registers, ptx_version, binary_version;
    int cache_mode, max_dynamic_shared_bytes;
    int unused[CUSIM_RUNTIME_MAJOR == 11 ? 2 : 24];
};

/* A launch is what gives a new thread, such as autograd's, its context. */
cudaError_t cudaLaunchKernel(void)
{
    return runtime_finish(runtime_start_context());
}

cudaError_t __cudaLaunchKernel(void)
{
    return cudaLaunchKernel();
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *argument)
{
    (void)stream;
    function(argument);
    return cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream,
                                  void (*callback)(cudaStream_t, cudaError_t, void *),
                                  void *argument)
{
    callback(stream, cudaSuccess, argument);
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct function_attributes *attributes)
{
    const int architecture = CUSIM_COMPUTE_MAJOR * 10 + CUSIM_COMPUTE_MINOR;
    *attributes = (struct function_attributes){
        .max_threads_per_block = 1024,
        .registers = 32,
        .ptx_version = architecture,
        .binary_version = architecture,
        .max_dynamic_shared_bytes = 48 << 10,
    };
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks)
{
    *blocks = 2;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks);
}

/* One node, because PyTorch warns about an empty graph. */
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, void **nodes, size_t *count)
{
    if (nodes && *count > 0)
        nodes[0] = graph;
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags)
{
    return IN_CONTEXT(cuGraphInstantiateWithFlags(executable, graph, flags));
}

/* In CUDA 11 the third argument is something else. */
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags)
{
    return cudaGraphInstantiateWithFlags(executable, graph, CUSIM_RUNTIME_MAJOR == 11 ? 0 : flags);
}

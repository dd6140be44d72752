/* Graphs and the memory that they own. */
#include "runtime.h"

cudaError_t cudaGraphCreate(cudaGraph_t *graph, unsigned flags)
{
    return IN_CONTEXT(cuGraphCreate(graph, flags));
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph)
{
    return IN_DRIVER(cuGraphDestroy(graph));
}

cudaError_t cudaGraphAddMemAllocNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                     const cudaGraphNode_t *after, size_t count,
                                     CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
    return IN_CONTEXT(cuGraphAddMemAllocNode(node, graph, after, count, parameters));
}

cudaError_t cudaGraphAddMemFreeNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                    const cudaGraphNode_t *after, size_t count, void *pointer)
{
    return IN_CONTEXT(cuGraphAddMemFreeNode(node, graph, after, count, (uintptr_t)pointer));
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    return IN_DRIVER(cuGraphExecDestroy(executable));
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream)
{
    return IN_CONTEXT(cuGraphUpload(executable, stream));
}

cudaError_t cudaGraphUpload_ptsz(cudaGraphExec_t executable, cudaStream_t stream)
{
    return IN_CONTEXT(cuGraphUpload_ptsz(executable, stream));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    return IN_CONTEXT(cuGraphLaunch(executable, stream));
}

cudaError_t cudaGraphLaunch_ptsz(cudaGraphExec_t executable, cudaStream_t stream)
{
    return IN_CONTEXT(cuGraphLaunch_ptsz(executable, stream));
}

cudaError_t cudaDeviceGraphMemTrim(int device)
{
    return IN_DRIVER(cuDeviceGraphMemTrim(device));
}

cudaError_t cudaDeviceGetGraphMemAttribute(int device, int attribute, void *value)
{
    return IN_DRIVER(cuDeviceGetGraphMemAttribute(device, attribute, value));
}

cudaError_t cudaDeviceSetGraphMemAttribute(int device, int attribute, void *value)
{
    return IN_DRIVER(cuDeviceSetGraphMemAttribute(device, attribute, value));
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

/* Graphs, as far as they own memory. An allocation node only fixes an address. An upload or a
 * launch grows the device's graph memory to hold the graph's peak, and only a trim shrinks it.
 *
 * Nodes run in the order in which they were added. A graph and its executable share one handle,
 * and neither they nor their addresses are ever freed. */
#include "driver.h"

struct CUgraphNode_st {
    struct range *range;
    bool frees;
    CUgraphNode next;
};

struct graph {
    uint64_t id, flags;
    CUgraphNode first, *end;
    struct graph *next;
};

static struct graph *graphs;

uint64_t graph_create(void)
{
    struct graph *graph = new_object(sizeof *graph);
    *graph =
        (struct graph){.id = graphs ? graphs->id + 1 : 1, .end = &graph->first, .next = graphs};
    graphs = graph;
    return graph->id;
}

static struct graph *find_graph(uint64_t id)
{
    struct graph *graph = graphs;
    while (graph && graph->id != id)
        graph = graph->next;
    return graph;
}

static CUresult enter_graph(const char *function, const void *handle)
{
    CUresult status = call_enter(function, NEEDS_INIT);
    return !status && !find_graph((uintptr_t)handle) ? CUDA_ERROR_INVALID_VALUE : status;
}

static void add_node(struct graph *graph, struct range *range, bool frees)
{
    CUgraphNode node = new_object(sizeof *node);
    *node = (struct CUgraphNode_st){range, frees, NULL};
    *graph->end = node;
    graph->end = &node->next;
}

CUresult graph_add_allocation(uint64_t graph, struct device *device, CUdeviceptr *address,
                              uint64_t bytes)
{
    if (!device || bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    struct range *range = range_allocate(RANGE_GRAPH, device, bytes);
    if (!range)
        return CUDA_ERROR_OUT_OF_MEMORY;
    add_node(find_graph(graph), range, false);
    *address = range->address;
    return CUDA_SUCCESS;
}

CUresult graph_add_free(uint64_t graph, CUdeviceptr address)
{
    struct range *range = range_starting_at(address);
    if (!range || range->kind != RANGE_GRAPH)
        return CUDA_ERROR_INVALID_VALUE;
    for (CUgraphNode node = find_graph(graph)->first; node; node = node->next)
        if (node->range == range && node->frees)
            return CUDA_ERROR_INVALID_VALUE;
    add_node(find_graph(graph), range, true);
    return CUDA_SUCCESS;
}

CUresult graph_free(struct range *range)
{
    if (!range->launched)
        return CUDA_ERROR_INVALID_VALUE;
    range->launched = false;
    range->device->totals.graph_used -= range->bytes;
    return CUDA_SUCCESS;
}

/* The most that the device's graphs hold while this one runs. */
static uint64_t peak_on(struct device *device, const struct graph *graph)
{
    int64_t used = (int64_t)device->totals.graph_used;
    for (CUgraphNode node = graph->first; node; node = node->next)
        if (node->range->device == device && !node->frees && node->range->launched)
            used -= (int64_t)node->range->bytes;
    int64_t peak = used;
    for (CUgraphNode node = graph->first; node; node = node->next) {
        if (node->range->device == device)
            used += (node->frees ? -1 : 1) * (int64_t)node->range->bytes;
        peak = used > peak ? used : peak;
    }
    return peak;
}

static CUresult upload(const struct graph *graph)
{
    struct device *device;
    for (CUdevice ordinal = 0; (device = device_of(ordinal)); ordinal++) {
        uint64_t *reserved = &device->totals.graph_reserved;
        uint64_t needed = round_up(peak_on(device, graph), CHUNK_BYTES);
        if (needed > *reserved && !device_take(device, reserved, needed - *reserved))
            return CUDA_ERROR_OUT_OF_MEMORY;
        device->graph_reserved_high = larger(device->graph_reserved_high, *reserved);
    }
    return CUDA_SUCCESS;
}

static void run_node(CUgraphNode node)
{
    struct device *device = node->range->device;
    if (node->frees) {
        graph_free(node->range);
        return;
    }
    node->range->launched = true;
    device->totals.graph_used += node->range->bytes;
    device->graph_used_high = larger(device->graph_used_high, device->totals.graph_used);
}

static CUresult launch(const struct graph *graph)
{
    bool frees_first = graph->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    for (CUgraphNode node = graph->first; node; node = node->next)
        if (!node->frees && node->range->launched && !frees_first)
            return CUDA_ERROR_INVALID_VALUE;
    CUresult status = upload(graph);
    if (status)
        return status;
    for (CUgraphNode node = graph->first; node; node = node->next)
        if (!node->frees)
            graph_free(node->range);
    for (CUgraphNode node = graph->first; node; node = node->next)
        run_node(node);
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !graph || flags)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    *graph = (CUgraph)graph_create();
    return call_leave(CUDA_SUCCESS);
}

CUresult cuGraphDestroy(CUgraph graph)
{
    return call_leave(enter_graph(__func__, graph));
}

static CUresult add(const char *function, CUgraphNode *node, CUgraph graph,
                    CUgraphNodeParams *parameters)
{
    CUresult status = enter_graph(function, graph);
    if (status || !node)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    CUgraphNode *added = find_graph((uintptr_t)graph)->end;
    CUDA_MEM_ALLOC_NODE_PARAMS *wanted = &parameters->alloc;
    if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        status = graph_add_allocation((uintptr_t)graph, device_of(wanted->poolProps.location.id),
                                      &wanted->dptr, wanted->bytesize);
    else if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        status = graph_add_free((uintptr_t)graph, parameters->free.dptr);
    if (!status)
        *node = *added ? *added : (CUgraphNode)graph; /* other kinds of node are not kept */
    return call_leave(status);
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                        CUgraphNodeParams *parameters)
{
    return (count && !after) || !parameters ? CUDA_ERROR_INVALID_VALUE
                                            : add(__func__, node, graph, parameters);
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const void *edges, size_t count, CUgraphNodeParams *parameters)
{
    (void)edges;
    return cuGraphAddNode(node, graph, after, count, parameters);
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS *parameters)
{
    if ((count && !after) || !parameters)
        return CUDA_ERROR_INVALID_VALUE;
    CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .alloc = *parameters};
    CUresult status = add(__func__, node, graph, &general);
    parameters->dptr = general.alloc.dptr;
    return status;
}

CUresult cuGraphAddMemFreeNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                               size_t count, CUdeviceptr address)
{
    CUgraphNodeParams general = {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .free = {address}};
    return count && !after ? CUDA_ERROR_INVALID_VALUE : add(__func__, node, graph, &general);
}

static CUresult instantiate(const char *function, CUgraphExec *executable, CUgraph graph,
                            uint64_t flags)
{
    CUresult status = enter_graph(function, graph);
    if (!status && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD))
        status = upload(find_graph((uintptr_t)graph));
    if (!status) {
        find_graph((uintptr_t)graph)->flags = flags;
        *executable = (CUgraphExec)graph;
    }
    return call_leave(status);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    return flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD
               ? CUDA_ERROR_INVALID_VALUE
               : instantiate(__func__, executable, graph, flags);
}

CUresult cuGraphInstantiate_v2(CUgraphExec *executable, CUgraph graph, CUgraphNode *bad_node,
                               char *log, size_t log_bytes)
{
    if (bad_node)
        *bad_node = NULL;
    if (log && log_bytes)
        *log = '\0';
    return instantiate(__func__, executable, graph, 0);
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, CUgraphNode *bad_node,
                            char *log, size_t log_bytes)
{
    return cuGraphInstantiate_v2(executable, graph, bad_node, log, log_bytes);
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    if (!parameters)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = instantiate(__func__, executable, graph, parameters->flags);
    parameters->hErrNode_out = NULL;
    parameters->result_out = status != CUDA_SUCCESS;
    return status;
}

CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *executable, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *parameters)
{
    return cuGraphInstantiateWithParams(executable, graph, parameters);
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    return call_leave(enter_graph(__func__, executable));
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream)
{
    CUresult status = enter_graph(__func__, executable);
    if (!status)
        status = stream_resolve(&stream);
    return call_leave(status ? status : upload(find_graph((uintptr_t)executable)));
}

CUresult cuGraphUpload_ptsz(CUgraphExec executable, CUstream stream)
{
    return cuGraphUpload(executable, per_thread(stream));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    CUresult status = enter_graph(__func__, executable);
    if (!status)
        status = stream_resolve(&stream);
    if (!status && stream->capture)
        status = capture_refuse(stream->capture);
    return call_leave(status ? status : launch(find_graph((uintptr_t)executable)));
}

CUresult cuGraphLaunch_ptsz(CUgraphExec executable, CUstream stream)
{
    return cuGraphLaunch(executable, per_thread(stream));
}

CUresult cuDeviceGraphMemTrim(CUdevice device)
{
    CUresult status = call_enter_device(__func__, device);
    if (status)
        return call_leave(status);
    struct cusim_totals *totals = &device_of(device)->totals;
    device_give_back(device_of(device), &totals->graph_reserved,
                     totals->graph_reserved - round_up(totals->graph_used, CHUNK_BYTES));
    return call_leave(CUDA_SUCCESS);
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, int attribute, void *value)
{
    CUresult status = call_enter_device(__func__, device);
    if (status || !value || attribute < 0 || attribute > CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    const struct device *owner = device_of(device);
    const uint64_t values[] = {
        [CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT] = owner->totals.graph_used,
        [CU_GRAPH_MEM_ATTR_USED_MEM_HIGH] = owner->graph_used_high,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT] = owner->totals.graph_reserved,
        [CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH] = owner->graph_reserved_high,
    };
    *(uint64_t *)value = values[attribute];
    return call_leave(CUDA_SUCCESS);
}

/* The value can only be 0, which resets a high mark. */
CUresult cuDeviceSetGraphMemAttribute(CUdevice device, int attribute, void *value)
{
    CUresult status = call_enter_device(__func__, device);
    if (status || !value || *(uint64_t *)value)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    struct device *owner = device_of(device);
    if (attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH)
        owner->graph_used_high = owner->totals.graph_used;
    else if (attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)
        owner->graph_reserved_high = owner->totals.graph_reserved;
    else
        status = CUDA_ERROR_INVALID_VALUE;
    return call_leave(status);
}

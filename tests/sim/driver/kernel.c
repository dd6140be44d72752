/* Kernels, which run nothing and are loaded lazily: the first call that needs one in a context
 * takes CUSIM_KERNEL bytes there, or fails. A CUkernel and its CUfunctions share one handle, which
 * is never freed. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

struct load {
    CUcontext context;
    struct load *next;
};

struct CUfunc_st {
    const void *owner; /* a module, a library or the runtime's host function; NULL once unloaded */
    const char *name;
    struct load *loads;
    CUfunction next;
};

/* By CUfunction_attribute. The rest are 0. */
static const int attributes[] = {
    [0] = 1024,                                           /* threads per block */
    [4] = 32,                                             /* registers */
    [5] = CUSIM_COMPUTE_MAJOR * 10 + CUSIM_COMPUTE_MINOR, /* PTX version */
    [6] = CUSIM_COMPUTE_MAJOR * 10 + CUSIM_COMPUTE_MINOR, /* binary version */
    [8] = 48 << 10,                                       /* dynamic shared memory */
    [15] = 0,
};
enum { ATTRIBUTE_COUNT = sizeof attributes / sizeof *attributes };

static CUfunction kernels;
static void *by_name;

static int compare(const void *left, const void *right)
{
    const struct CUfunc_st *a = left, *b = right;
    if (a->owner != b->owner)
        return (uintptr_t)a->owner < (uintptr_t)b->owner ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* No image is read, so every owner has a kernel of every name. */
static CUfunction find_kernel(const void *owner, const char *name)
{
    struct CUfunc_st key = {.owner = owner, .name = name, .next = kernels};
    CUfunction *found = tfind(&key, &by_name, compare);
    if (found)
        return *found;
    size_t name_bytes = strlen(name) + 1;
    kernels = new_object(sizeof key + name_bytes);
    key.name = memcpy(kernels + 1, name, name_bytes);
    *kernels = key;
    if (!tsearch(kernels, &by_name, compare))
        die("tsearch", "the host is out of memory");
    return kernels;
}

static struct load **find_load(CUfunction kernel, CUcontext context)
{
    struct load **link = &kernel->loads;
    while (*link && (*link)->context != context)
        link = &(*link)->next;
    return link;
}

static void unload(struct load **link)
{
    struct load *load = *link;
    if (!load)
        return;
    struct device *device = load->context->device;
    device_give_back(device, &device->totals.modules, settings()->kernel_bytes);
    *link = load->next;
    free(load);
}

void kernels_drop_context(CUcontext context)
{
    for (CUfunction kernel = kernels; kernel; kernel = kernel->next)
        unload(find_load(kernel, context));
}

void kernels_drop_owner(const void *owner)
{
    for (CUfunction kernel = kernels; kernel; kernel = kernel->next) {
        if (kernel->owner != owner)
            continue;
        while (kernel->loads)
            unload(&kernel->loads);
        tdelete(kernel, &by_name, compare);
        kernel->owner = NULL;
    }
}

/* Into the current context. */
static CUresult load(CUfunction kernel)
{
    if (!kernel || !kernel->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    CUcontext context = context_current();
    struct load **link = find_load(kernel, context);
    if (*link)
        return CUDA_SUCCESS;
    if (!device_take(context->device, &context->device->totals.modules, settings()->kernel_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *link = new_object(sizeof **link);
    (*link)->context = context;
    return CUDA_SUCCESS;
}

CUresult kernel_enter(const char *function, CUfunction kernel)
{
    CUresult status = call_enter(function, NEEDS_CONTEXT);
    return status ? status : load(kernel);
}

CUkernel cusim_host_kernel(const void *host_function)
{
    call_enter(__func__, NEEDS_NOTHING);
    CUkernel kernel = host_function ? find_kernel(host_function, "") : NULL;
    call_leave(CUDA_SUCCESS);
    return kernel;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT);
    if (status || !function || !name)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    CUfunction kernel = holding_exists(HOLDING_MODULE, module) ? find_kernel(module, name) : NULL;
    status = load(kernel);
    if (!status)
        *function = kernel;
    return call_leave(status);
}

/* A kernel belongs to no context, so this loads nothing. */
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
    CUresult status = call_enter(__func__, NEEDS_INIT);
    if (status || !kernel || !name)
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    if (!holding_exists(HOLDING_LIBRARY, library))
        return call_leave(CUDA_ERROR_INVALID_HANDLE);
    *kernel = find_kernel(library, name);
    return call_leave(CUDA_SUCCESS);
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
    CUresult status = kernel_enter(__func__, kernel);
    if (!status)
        *function = kernel;
    return call_leave(status);
}

CUresult cuFuncLoad(CUfunction function)
{
    return call_leave(kernel_enter(__func__, function));
}

static bool is_attribute(int attribute)
{
    return attribute >= 0 && attribute < ATTRIBUTE_COUNT;
}

static CUresult get_attribute(const char *function, int *value, int attribute, CUfunction kernel)
{
    if (!value || !is_attribute(attribute))
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = kernel_enter(function, kernel);
    if (!status)
        *value = attributes[attribute];
    return call_leave(status);
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction function)
{
    return get_attribute(__func__, value, attribute, function);
}

CUresult cuKernelGetAttribute(int *value, int attribute, CUkernel kernel, CUdevice device)
{
    (void)device;
    return get_attribute(__func__, value, attribute, kernel);
}

CUresult cuFuncSetAttribute(CUfunction function, int attribute, int value)
{
    (void)value;
    return is_attribute(attribute) ? call_leave(kernel_enter(__func__, function))
                                   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuKernelSetAttribute(int attribute, int value, CUkernel kernel, CUdevice device)
{
    (void)value, (void)device;
    return is_attribute(attribute) ? call_leave(kernel_enter(__func__, kernel))
                                   : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetCacheConfig(CUfunction function, int preference)
{
    (void)preference;
    return call_leave(kernel_enter(__func__, function));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes)
{
    (void)threads, (void)shared_bytes;
    CUresult status = kernel_enter(__func__, function);
    if (!status)
        *blocks = 2;
    return call_leave(status);
}

CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config)
{
    (void)config;
    CUresult status = kernel_enter(__func__, function);
    if (!status)
        *clusters = CUSIM_MULTIPROCESSORS / 2;
    return call_leave(status);
}

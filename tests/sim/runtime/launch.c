/* Kernels. A program names one by its host function, and the driver loads it when it is needed. */
#include "runtime.h"

/* cudaFuncAttributes, which grew in CUDA 12. */
struct function_attributes {
    size_t shared_bytes, constant_bytes, local_bytes;
    int max_threads_per_block, registers, ptx_version, binary_version;
    int cache_mode, max_dynamic_shared_bytes;
    int unused[CUSIM_RUNTIME_MAJOR == 11 ? 2 : 24];
};

#define KERNEL(function) driver.cusim_host_kernel(function)
#define SHAPE grid.x, grid.y, grid.z, block.x, block.y, block.z, (unsigned)shared_bytes

/* A launch is what gives a new thread, such as autograd's, its context. */
cudaError_t cudaLaunchKernel(const void *function, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuLaunchKernel(KERNEL(function), SHAPE, stream, arguments, NULL));
}

cudaError_t cudaLaunchKernel_ptsz(const void *function, dim3 grid, dim3 block, void **arguments,
                                  size_t shared_bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuLaunchKernel_ptsz(KERNEL(function), SHAPE, stream, arguments, NULL));
}

cudaError_t cudaLaunchCooperativeKernel(const void *function, dim3 grid, dim3 block,
                                        void **arguments, size_t shared_bytes, cudaStream_t stream)
{
    return IN_CONTEXT(cuLaunchCooperativeKernel(KERNEL(function), SHAPE, stream, arguments));
}

cudaError_t cudaLaunchCooperativeKernel_ptsz(const void *function, dim3 grid, dim3 block,
                                             void **arguments, size_t shared_bytes,
                                             cudaStream_t stream)
{
    return IN_CONTEXT(cuLaunchCooperativeKernel_ptsz(KERNEL(function), SHAPE, stream, arguments));
}

static CUlaunchConfig for_driver(const cudaLaunchConfig_t *config)
{
    dim3 grid = config->gridDim, block = config->blockDim;
    size_t shared_bytes = config->dynamicSmemBytes;
    return (CUlaunchConfig){SHAPE, config->stream, config->attrs, config->numAttrs};
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function,
                                void **arguments)
{
    CUlaunchConfig converted = for_driver(config);
    return IN_CONTEXT(cuLaunchKernelEx(&converted, KERNEL(function), arguments, NULL));
}

cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t *config, const void *function,
                                     void **arguments)
{
    CUlaunchConfig converted = for_driver(config);
    return IN_CONTEXT(cuLaunchKernelEx_ptsz(&converted, KERNEL(function), arguments, NULL));
}

/* What nvcc makes of <<<...>>>: a push, the kernel's arguments, which may launch kernels of their
 * own, then a pop and a launch. */

enum { MAX_NESTED = 16 };
static _Thread_local cudaLaunchConfig_t pushed[MAX_NESTED];
static _Thread_local int pushed_count;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream)
{
    if (pushed_count == MAX_NESTED)
        return runtime_finish(cudaErrorInvalidValue);
    pushed[pushed_count++] = (cudaLaunchConfig_t){grid, block, shared_bytes, stream, NULL, 0};
    return cudaSuccess;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                       cudaStream_t *stream)
{
    if (pushed_count == 0)
        return runtime_finish(cudaErrorInvalidValue);
    const cudaLaunchConfig_t *config = &pushed[--pushed_count];
    *grid = config->gridDim;
    *block = config->blockDim;
    *shared_bytes = config->dynamicSmemBytes;
    *stream = config->stream;
    return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void **kernel, const void *function)
{
    *kernel = function;
    return cudaSuccess;
}

__typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));
__typeof__(cudaLaunchKernel) __cudaLaunchKernel_ptsz
    __attribute__((alias("cudaLaunchKernel_ptsz")));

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

cudaError_t cudaGetFuncBySymbol(CUfunction *found, const void *function)
{
    return IN_CONTEXT(cuKernelGetFunction(found, KERNEL(function)));
}

cudaError_t cudaFuncGetAttributes(struct function_attributes *out, const void *function)
{
    *out = (struct function_attributes){0};
    int *const by_attribute[] = {
        [0] = &out->max_threads_per_block,
        [4] = &out->registers,
        [5] = &out->ptx_version,
        [6] = &out->binary_version,
        [8] = &out->max_dynamic_shared_bytes,
    };
    cudaError_t status = cudaSuccess;
    for (int i = 0; !status && i < (int)(sizeof by_attribute / sizeof *by_attribute); i++)
        if (by_attribute[i])
            status = IN_CONTEXT(cuFuncGetAttribute(by_attribute[i], i, KERNEL(function)));
    return status;
}

cudaError_t cudaFuncSetAttribute(const void *function, int attribute, int value)
{
    return IN_CONTEXT(cuFuncSetAttribute(KERNEL(function), attribute, value));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *function,
                                                          int threads, size_t shared_bytes)
{
    return IN_CONTEXT(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, KERNEL(function), threads,
                                                                  shared_bytes));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks,
                                                                   const void *function,
                                                                   int threads, size_t shared_bytes)
{
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes);
}

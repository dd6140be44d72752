/* Launches. Each loads its kernel, and runs nothing. */
#include "driver.h"

/* The stream and the last two arguments travel on the stack. Checking them catches a tracer that
 * loses them. */
static CUresult launch(const char *function, CUfunction kernel, CUstream stream, void **parameters,
                       void **extra)
{
    if (parameters && extra)
        return CUDA_ERROR_INVALID_VALUE;
    CUresult status = kernel_enter(function, kernel);
    return call_leave(status ? status : stream_resolve(&stream));
}

#define IGNORE_SHAPE                                                                       \
    (void)grid_x, (void)grid_y, (void)grid_z, (void)block_x, (void)block_y, (void)block_z, \
        (void)shared_bytes

CUresult cuLaunchKernel(CUfunction function, CUSIM_LAUNCH_SHAPE, CUstream stream, void **parameters,
                        void **extra)
{
    IGNORE_SHAPE;
    return launch(__func__, function, stream, parameters, extra);
}

CUresult cuLaunchKernel_ptsz(CUfunction function, CUSIM_LAUNCH_SHAPE, CUstream stream,
                             void **parameters, void **extra)
{
    IGNORE_SHAPE;
    return launch(__func__, function, per_thread(stream), parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, CUSIM_LAUNCH_SHAPE, CUstream stream,
                                   void **parameters)
{
    IGNORE_SHAPE;
    return launch(__func__, function, stream, parameters, NULL);
}

CUresult cuLaunchCooperativeKernel_ptsz(CUfunction function, CUSIM_LAUNCH_SHAPE, CUstream stream,
                                        void **parameters)
{
    IGNORE_SHAPE;
    return launch(__func__, function, per_thread(stream), parameters, NULL);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **extra)
{
    return config ? launch(__func__, function, config->hStream, parameters, extra)
                  : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **parameters,
                               void **extra)
{
    return config ? launch(__func__, function, per_thread(config->hStream), parameters, extra)
                  : CUDA_ERROR_INVALID_VALUE;
}

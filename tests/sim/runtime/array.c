/* CUDA arrays. The runtime's flags have the driver's values. */
#include "runtime.h"

/* 0, which the driver refuses, for a format that is not simulated. */
static int driver_format(const struct cudaChannelFormatDesc *format)
{
    static const int by_kind[][3] = {
        [cudaChannelFormatKindSigned] = {CU_AD_FORMAT_SIGNED_INT8, CU_AD_FORMAT_SIGNED_INT16,
                                         CU_AD_FORMAT_SIGNED_INT32},
        [cudaChannelFormatKindUnsigned] = {CU_AD_FORMAT_UNSIGNED_INT8, CU_AD_FORMAT_UNSIGNED_INT16,
                                           CU_AD_FORMAT_UNSIGNED_INT32},
        [cudaChannelFormatKindFloat] = {0, CU_AD_FORMAT_HALF, CU_AD_FORMAT_FLOAT},
    };
    if ((unsigned)format->f > cudaChannelFormatKindFloat ||
        (format->x != 8 && format->x != 16 && format->x != 32))
        return 0;
    return by_kind[format->f][format->x / 16];
}

static CUDA_ARRAY3D_DESCRIPTOR describe(const struct cudaChannelFormatDesc *format,
                                        struct cudaExtent extent, unsigned flags)
{
    unsigned channels = !!format->x + !!format->y + !!format->z + !!format->w;
    return (CUDA_ARRAY3D_DESCRIPTOR){extent.width,          extent.height, extent.depth,
                                     driver_format(format), channels,      flags};
}

cudaError_t cudaMalloc3DArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format,
                              struct cudaExtent extent, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = describe(format, extent, flags);
    return IN_CONTEXT(cuArray3DCreate_v2(array, &shape));
}

cudaError_t cudaMallocArray(cudaArray_t *array, const struct cudaChannelFormatDesc *format,
                            size_t width, size_t height, unsigned flags)
{
    return cudaMalloc3DArray(array, format, (struct cudaExtent){width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t *array,
                                     const struct cudaChannelFormatDesc *format,
                                     struct cudaExtent extent, unsigned levels, unsigned flags)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = describe(format, extent, flags);
    return IN_CONTEXT(cuMipmappedArrayCreate(array, &shape, levels));
}

cudaError_t cudaFreeArray(cudaArray_t array)
{
    return array ? IN_CONTEXT(cuArrayDestroy(array)) : cudaSuccess;
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array)
{
    return array ? IN_CONTEXT(cuMipmappedArrayDestroy(array)) : cudaSuccess;
}

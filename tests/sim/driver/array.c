/* CUDA arrays. Each takes exactly its elements' bytes; a GPU pads them. */
#include "driver.h"

enum { LARGEST_EXTENT = 1 << 17 };

static uint64_t channel_bytes(int format)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    default:
        return 0;
    }
}

static bool is_valid(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return shape && channel_bytes(shape->Format) && shape->Width > 0 &&
           larger(shape->Width, larger(shape->Height, shape->Depth)) <= LARGEST_EXTENT &&
           (shape->NumChannels == 1 || shape->NumChannels == 2 || shape->NumChannels == 4);
}

/* Each level halves the extents, down to one element. Layers and faces are not halved. */
static uint64_t count_elements(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    bool layered = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t width = shape->Width, height = shape->Height, depth = layered ? 1 : shape->Depth;
    uint64_t elements = 0;
    for (unsigned level = 0; level < larger(levels, 1) && (width || height || depth); level++) {
        elements += larger(width, 1) * larger(height, 1) * larger(depth, 1);
        width /= 2, height /= 2, depth /= 2;
    }
    return elements * (layered ? larger(shape->Depth, 1) : 1);
}

static CUresult create(const char *function, enum holding_kind kind, void **handle,
                       const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    CUresult status = call_enter(function, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    if (status || !is_valid(shape))
        return call_leave(status ? status : CUDA_ERROR_INVALID_VALUE);
    uint64_t bytes =
        count_elements(shape, levels) * shape->NumChannels * channel_bytes(shape->Format);
    if (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        bytes = 0;
    return call_leave(holding_create(kind, bytes, handle));
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape)
{
    if (!shape)
        return CUDA_ERROR_INVALID_VALUE;
    CUDA_ARRAY3D_DESCRIPTOR flat = {shape->Width,  shape->Height,      0,
                                    shape->Format, shape->NumChannels, 0};
    return create(__func__, HOLDING_ARRAY, (void **)array, &flat, 1);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return create(__func__, HOLDING_ARRAY, (void **)array, shape, 1);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    return create(__func__, HOLDING_MIPMAP, (void **)array, shape, levels);
}

CUresult cuArrayDestroy(CUarray array)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status ? status : holding_destroy(HOLDING_ARRAY, array));
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    CUresult status = call_enter(__func__, NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    return call_leave(status ? status : holding_destroy(HOLDING_MIPMAP, array));
}

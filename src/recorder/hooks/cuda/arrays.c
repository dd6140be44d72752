/* CUDA arrays. The driver seldom tells their size, so it is worked out from their shape. */
#include "recorder/hooks/cuda/memory.h"
#include "recorder/record/lifecycle.h"
#include "recorder/shared/record.h"

struct array_shape {
    uint64_t width, height, depth; /* 0 for a dimension that it does not have */
    uint32_t element_bits, flags, levels;
};

/* Ranges of CUarray_format. Video formats count as the smallest of them. */
static const struct {
    uint8_t first, last, bits;
    bool by_channel;
} formats[] = {
    {0x01, 0x01, 8, true},  {0x02, 0x02, 16, true},  {0x03, 0x03, 32, true},
    {0x08, 0x08, 8, true},  {0x09, 0x09, 16, true},  {0x0a, 0x0a, 32, true},
    {0x10, 0x10, 16, true}, {0x20, 0x20, 32, true},  {0x50, 0x50, 32, false},
    {0x91, 0x92, 4, false}, {0x93, 0x96, 8, false},  {0x97, 0x98, 4, false},
    {0x99, 0x9e, 8, false}, {0x9f, 0xb5, 12, false}, {0xc0, 0xc2, 8, true},
    {0xc3, 0xc5, 16, true}, {0xc6, 0xc8, 8, true},   {0xc9, 0xcb, 16, true},
};

static uint32_t array_element_bits(uint32_t format, uint32_t channels)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (format >= formats[i].first && format <= formats[i].last)
            return formats[i].bits * (formats[i].by_channel ? channels : 1);
    return 8;
}

static uint64_t array_size(struct array_shape shape)
{
    if (shape.flags & (CUDA_ARRAY_SPARSE | CUDA_ARRAY_DEFERRED))
        return 0; /* its memory comes from handles */
    bool depth_is_layers = shape.flags & (CUDA_ARRAY_LAYERED | CUDA_ARRAY_CUBEMAP);
    uint64_t size = 0;
    for (uint32_t level = 0; level < 64; level++) {
        uint64_t width = max_u64(1, shape.width >> level),
                 height = max_u64(1, shape.height >> level);
        uint64_t depth = max_u64(1, shape.depth >> (depth_is_layers ? 0 : level));
        uint64_t elements = capped_product(width, capped_product(height, depth));
        size += capped_product(elements, shape.element_bits) / 8;
        if (level + 1 >= shape.levels ||
            (width == 1 && height == 1 && (depth_is_layers || depth == 1)))
            break;
    }
    return size;
}

typedef struct array_shape shape_reader(const uintptr_t *in);

static int allocate_array(struct call *call, shape_reader *read_shape)
{
    int result;
    bool counts = must_record(call, &result) && call->arguments[1];
    uint64_t size = counts ? array_size(read_shape(call->arguments)) : 0;
    if (!size || !recorder_start())
        return result;
    record_trouble(TROUBLE_ARRAYS_ESTIMATED);
    record_allocation(
        call, result,
        (struct event){.flags = FLAG_OPAQUE, .address = new_address(call, result), .size = size});
    return result;
}

/* (handle, descriptor) */
static struct array_shape flat_shape(const uintptr_t *in)
{
    const struct cuda_array *array = (const void *)in[1];
    return (struct array_shape){
        array->width, array->height, 0, array_element_bits(array->format, array->channels), 0, 1};
}

/* (handle, 3D descriptor) */
static struct array_shape deep_shape(const uintptr_t *in)
{
    const struct cuda_array_3d *array = (const void *)in[1];
    return (struct array_shape){array->width, array->height,
                                array->depth, array_element_bits(array->format, array->channels),
                                array->flags, 1};
}

/* (handle, 3D descriptor, levels) */
static struct array_shape mipmap_shape(const uintptr_t *in)
{
    struct array_shape shape = deep_shape(in);
    shape.levels = (uint32_t)in[2];
    return shape;
}

static uint32_t channel_bits(const uintptr_t *in)
{
    const int32_t *bits = ((const struct cuda_channels *)in[1])->bits;
    return (uint32_t)(bits[0] + bits[1] + bits[2] + bits[3]);
}

/* (handle, channels, width, height, flags) */
static struct array_shape runtime_flat_shape(const uintptr_t *in)
{
    return (struct array_shape){in[2], in[3], 0, channel_bits(in), (uint32_t)in[4], 1};
}

/* (handle, channels, extent, flags) */
static struct array_shape runtime_deep_shape(const uintptr_t *in)
{
    const uintptr_t *extent = in + FIRST_OF_EXTENT, *rest = in + 2 + STRUCT_REGISTERS;
    return (struct array_shape){extent[0],        extent[1],         extent[2],
                                channel_bits(in), (uint32_t)rest[0], 1};
}

/* (handle, channels, extent, levels, flags) */
static struct array_shape runtime_mipmap_shape(const uintptr_t *in)
{
    struct array_shape shape = runtime_deep_shape(in);
    shape.levels = (uint32_t)in[2 + STRUCT_REGISTERS];
    shape.flags = (uint32_t)in[3 + STRUCT_REGISTERS];
    return shape;
}

#define ARRAY_HOOK(name, shape)             \
    int name(struct call *call)             \
    {                                       \
        return allocate_array(call, shape); \
    }

ARRAY_HOOK(on_array_call, flat_shape)
ARRAY_HOOK(on_array_3d_call, deep_shape)
ARRAY_HOOK(on_mipmap_call, mipmap_shape)
ARRAY_HOOK(on_runtime_array_call, runtime_flat_shape)

int on_runtime_array_3d_call(struct call *call)
{
    call_take_extent(call, 2);
    return allocate_array(call, runtime_deep_shape);
}

int on_runtime_mipmap_call(struct call *call)
{
    call_take_extent(call, 2);
    return allocate_array(call, runtime_mipmap_shape);
}

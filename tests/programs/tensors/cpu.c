/* Becomes libtorch_cpu.so, which defines the functions that make any device's tensors. */
#include "stand_ins.h"

/* Of the dtypes that the tests use: uint8, int64, float32 and bfloat16. */
static uint64_t item_size(int8_t dtype)
{
    return dtype == 0 ? 1 : dtype == 4 ? 8 : dtype == 6 ? 4 : 2;
}

struct tensor empty_generic(struct numbers sizes, allocator *allocate, uint64_t keys, int8_t dtype,
                            uint16_t format)
{
    uint64_t bytes = item_size(dtype);
    for (size_t i = 0; i < sizes.count; i++)
        bytes *= (uint64_t)sizes.items[i];
    return (struct tensor){allocate(bytes), bytes, keys + format};
}

struct tensor empty_strided_generic(struct numbers sizes, struct numbers strides,
                                    allocator *allocate, uint64_t keys, int8_t dtype)
{
    uint64_t items = 1;
    for (size_t i = 0; i < sizes.count; i++)
        items += (uint64_t)((sizes.items[i] - 1) * strides.items[i]);
    return (struct tensor){allocate(items * item_size(dtype)), items * item_size(dtype), keys};
}

static uint64_t allocate_nothing(uint64_t bytes)
{
    return bytes;
}

void make_on_cpu(const int64_t *sizes, size_t rank, int8_t dtype)
{
    volatile struct tensor made =
        empty_generic((struct numbers){sizes, rank}, allocate_nothing, 0, dtype, 0);
    (void)made;
}

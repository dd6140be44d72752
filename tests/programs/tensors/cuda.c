/* Becomes libtorch_cuda.so, with an allocator that never frees. */
#include "stand_ins.h"

#include "../../bench/libc10.h"

#include <pthread.h>

enum { ON_GPU_0 = 1, UNIT = 512, KEYS = 0x1234567, FORMAT = 0x102 };

static uint64_t start, reserved, used;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void use_segment(uint64_t address, uint64_t size)
{
    start = address;
    reserved = size;
}

uint64_t take_raw(uint64_t bytes)
{
    uint64_t size = (bytes + UNIT - 1) / UNIT * UNIT;
    pthread_mutex_lock(&lock);
    uint64_t address = start + used;
    used += size;
    if (size)
        report_tensor(address, (int64_t)size, used, reserved, ON_GPU_0);
    pthread_mutex_unlock(&lock);
    return address;
}

uint64_t make_on_gpu(const int64_t *sizes, const int64_t *strides, size_t rank, int8_t dtype)
{
    struct numbers all_sizes = {sizes, rank}, all_strides = {strides, rank};
    struct tensor made = strides
                             ? empty_strided_generic(all_sizes, all_strides, take_raw, KEYS, dtype)
                             : empty_generic(all_sizes, take_raw, KEYS, dtype, FORMAT);
    return made.arguments == (strides ? KEYS : KEYS + FORMAT) ? made.address : 0;
}

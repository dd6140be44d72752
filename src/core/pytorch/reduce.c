#include "core/pytorch/reduce.h"

enum { GPU_THREADS = 132 * 2048, BLOCK_THREADS = 512, WARP = 32 };
enum { FEWEST_VALUES = 16, MOST_VALUES = 256 }; /* that one thread adds up */

static uint64_t parts_of(uint64_t whole, uint64_t part)
{
    return (whole + part - 1) / part;
}

uint64_t reduce_scratch_bytes(uint64_t rows, uint64_t columns, uint64_t item_size)
{
    /* A matrix that 32 bits cannot index is summed half by half. */
    while (rows > 1 && rows * columns * item_size > INT32_MAX)
        rows = parts_of(rows, 2);
    uint64_t vector = columns % 4 == 0 ? 4 : columns % 2 == 0 ? 2 : 1, width = WARP;
    while (width > columns / vector)
        width /= 2;
    uint64_t threads = BLOCK_THREADS / vector, values = parts_of(rows, threads / width);
    uint64_t grid = parts_of(columns / vector, width), full_grid = GPU_THREADS / threads;
    uint64_t blocks = max_u64(min_u64(parts_of(full_grid, grid), parts_of(values, FEWEST_VALUES)),
                              parts_of(values, MOST_VALUES));
    if (values < MOST_VALUES || grid > full_grid || blocks == 1)
        return 0;
    return max_u64(item_size, sizeof(float)) * columns * blocks * width * vector;
}

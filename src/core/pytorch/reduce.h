/* PyTorch's kernel for reductions: see setReduceConfig in ATen/native/cuda/Reduce.cuh. */
#pragma once

#include "base/memory.h"

/* The scratch memory of a sum over the rows of a matrix, whose items have `item_size` bytes. It is
 * an H100's, and goes with the number of multiprocessors until the matrix passes about 1 GiB. */
uint64_t reduce_scratch_bytes(uint64_t rows, uint64_t columns, uint64_t item_size);

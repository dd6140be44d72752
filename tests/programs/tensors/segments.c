/* Becomes libc10_cuda.so, by whose name the recorder knows a segment of PyTorch's. */
#include "cuda_api.h"

CUdeviceptr take_segment(size_t size)
{
    CUdeviceptr address = 0;
    return cuMemAlloc_v2(&address, size) == CUDA_SUCCESS ? address : 0;
}

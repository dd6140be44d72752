/* Stands for any library that allocates by itself; a test copies it under that library's name. */
#include "cuda_api.h"

static CUdeviceptr address;

int take(int mebibytes)
{
    return cuMemAlloc_v2(&address, (size_t)mebibytes << 20) != 0;
}

/* As NCCL looks where it is linked into another library. */
int ncclTake(int mebibytes)
{
    return cuMemAlloc_v2(&address, (size_t)mebibytes << 20) ? -1 : 0;
}

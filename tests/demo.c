/* A small CUDA program with a leak: each step keeps its activations, until the GPU is full. */
#include "cuda_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEPT_APART __attribute__((noinline))

static size_t unit; /* a hundredth of the free memory, so that any GPU fills in the same steps */

#define ALLOCATE(pointer, units)                                          \
    do {                                                                  \
        if (cuMemAlloc_v2(&(pointer), (units)*unit) != 0) {               \
            fprintf(stderr, "demo: cuMemAlloc failed in %s\n", __func__); \
            exit(1);                                                      \
        }                                                                 \
    } while (0)

static void compute(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

KEPT_APART static void load_weights(void)
{
    for (int layer = 0; layer < 12; layer++) {
        CUdeviceptr weights;
        ALLOCATE(weights, 2);
    }
}

KEPT_APART static void forward(void)
{
    CUdeviceptr activations;
    ALLOCATE(activations, 7);
    compute();
}

KEPT_APART static void backward(void)
{
    CUdeviceptr workspace;
    ALLOCATE(workspace, 18);
    compute();
    cuMemFree_v2(workspace);
}

int main(void)
{
    size_t available, capacity;
    CUcontext context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemGetInfo_v2(&available, &capacity)) {
        fprintf(stderr, "demo: no usable GPU\n");
        return 2;
    }
    unit = available / 100;
    load_weights();
    for (;;) {
        forward();
        backward();
    }
}

/* A library that does some of its work on a thread of its own, as NCCL does, and has a way that
 * needs less memory. Each function returns the result of its last allocation. */
#include "cuda_api.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { BUSY = -1 };

static struct {
    _Atomic size_t size; /* 0 while nothing is asked */
    _Atomic int result;
    _Atomic useconds_t delay;
} request;

static void *serve(void *context)
{
    cuCtxSetCurrent(context);
    for (CUdeviceptr block;; usleep(200)) {
        size_t size = atomic_exchange(&request.size, 0);
        if (size) {
            usleep(request.delay);
            request.result = cuMemAlloc_v2(&block, size);
        }
    }
    return NULL;
}

/* It returns at once, so nobody waits for this one. */
int ask(size_t size, useconds_t delay)
{
    static pthread_t proxy;
    CUcontext context;
    if (!proxy && (cuCtxGetCurrent(&context) || pthread_create(&proxy, NULL, serve, context)))
        return BUSY;
    request.result = BUSY;
    request.delay = delay;
    request.size = size;
    return 0;
}

int ask_and_sleep(size_t size)
{
    ask(size, 0);
    while (request.result == BUSY)
        usleep(20000);
    return request.result;
}

int ask_and_spin(size_t size)
{
    ask(size, 0);
    while (request.result == BUSY)
        continue;
    return request.result;
}

int result(void)
{
    return request.result;
}

int take_either(size_t wanted, size_t least)
{
    CUdeviceptr block;
    if (cuMemAlloc_v2(&block, wanted) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    volatile int answer = cuMemAlloc_v2(&block, least); /* no tail call */
    return answer;
}

int serve_request(size_t size)
{
    CUdeviceptr input, output;
    int answer = cuMemAlloc_v2(&input, 4096);
    if (!answer && !(answer = cuMemAlloc_v2(&output, size)))
        cuMemFree_v2(output);
    cuMemFree_v2(input);
    return answer;
}

int take_later(size_t size)
{
    usleep(100000);
    return take_either(size, size);
}

/* For each count on stdin, allocates and frees that often, 40 frames deep, and prints the seconds
 * that a pair took: on this thread, and of the whole process's processor time. */
#include "clock.h"
#include "cuda_api.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEPTH = 40, DRAIN_MICROSECONDS = 150000 };

__attribute__((noinline)) static long descend(int depth, long pairs)
{
    volatile long result = 0; /* keeps the frame */
    CUdeviceptr address;
    if (depth)
        result = descend(depth - 1, pairs);
    for (long i = 0; !depth && i < pairs; i++)
        if (cuMemAlloc_v2(&address, 4096) || cuMemFree_v2(address))
            abort();
    return result;
}

int main(void)
{
    CUcontext context;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        return 1;
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        long pairs = atol(line);
        double wall = seconds_on(CLOCK_MONOTONIC), work = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
        descend(DEPTH, pairs);
        wall = seconds_on(CLOCK_MONOTONIC) - wall;
        usleep(DRAIN_MICROSECONDS);
        work = seconds_on(CLOCK_PROCESS_CPUTIME_ID) - work;
        printf("%g %g\n", wall / (double)pairs, work / (double)pairs);
    }
    return 0;
}

/* Tensors of up to 64 KiB come and go, 200 at a time, with three spikes that last one event each:
 * the peak and a lower one early on, and one just before the last twentieth of the run. It has an
 * early OOM that it survives. Prints each spike's clock and allocated bytes. usage: churn STEPS */
#include "../../../bench/libc10.h"
#include "cuda_api.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MIB = 1 << 20, SEGMENT = 256 * MIB, SLOT = 1 << 16, SLOTS = 200, KEPT = 8 * MIB, GPU = 1 };

static CUdeviceptr base;
static uint64_t allocated;

static void report(uint64_t offset, int64_t size)
{
    allocated += (uint64_t)size;
    report_tensor(base + offset, size, allocated, SEGMENT, GPU);
}

__attribute__((noinline)) void spike(int64_t size)
{
    struct timespec now;
    allocated += (uint64_t)size;
    report_tensor(base + SEGMENT / 4, size, allocated, SEGMENT, GPU); /* on a line of its own */
    clock_gettime(CLOCK_MONOTONIC, &now);
    report(SEGMENT / 4, -size);
    printf("%" PRIu64 " %" PRIu64 "\n", (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
           allocated + (uint64_t)size);
}

int main(int argc, char **argv)
{
    CUcontext context;
    if (argc != 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) ||
        cuCtxSetCurrent(context) || cuMemAlloc_v2(&base, SEGMENT))
        return 2;
    long steps = atol(argv[1]);
    uint64_t random = 1;
    int64_t sizes[SLOTS];
    report(SEGMENT - KEPT, KEPT);
    for (long step = 0; step < steps; step++) {
        for (int i = 0; i < SLOTS; i++) {
            random = random * 6364136223846793005 + 1442695040888963407;
            sizes[i] = 512 * (int64_t)(1 + (random >> 33) % (SLOT / 512));
            report((uint64_t)i * SLOT, sizes[i]);
            if (i == SLOTS / 2 && step == steps / 20)
                spike(160 * MIB);
            if (i == SLOTS / 2 && (step == steps / 8 || step == steps - steps / 20))
                spike(step == steps / 8 ? 120 * MIB : 90 * MIB);
        }
        for (int i = SLOTS; i-- > 0;)
            report((uint64_t)i * SLOT, -sizes[i]);
        if (step == steps / 5)
            report_oom(1000 * MIB, allocated, SEGMENT, GPU);
    }
    return 0;
}

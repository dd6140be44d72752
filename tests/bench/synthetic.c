/* Tensor events as fast as they can be made, with no PyTorch. Each thread has a GPU with LIVE
 * blocks that stay, and repeats a step in which up to 1,000 more come and go, their sizes differing
 * from step to step. It ends in an OOM, and prints its timings and resident memory as JSON. usage:
 * synthetic LIVE EVENTS STACKS THREADS */
#include "clock.h"
#include "cuda_api.h"
#include "libc10.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    SLOT = 1 << 16,
    SLOTS_IN_SEGMENT = 1024,
    STEP_BLOCKS = 1000,
    DEPTH = 20,
    MEMORY_SAMPLES = 10,
    MOST_THREADS = 16,
};

static long live, events, stacks, threads;
static long resident[MEMORY_SAMPLES];

struct gpu {
    pthread_t thread;
    int index;
    uint64_t allocated, reserved, random;
    CUdeviceptr *segments;
    uint32_t *sizes;
};

static uint64_t next_random(struct gpu *gpu)
{
    gpu->random = gpu->random * 6364136223846793005 + 1442695040888963407;
    return gpu->random >> 33;
}

static void report(struct gpu *gpu, long slot, int64_t size)
{
    CUdeviceptr *segment = &gpu->segments[slot / SLOTS_IN_SEGMENT];
    if (!*segment) {
        if (cuMemAlloc_v2(segment, (size_t)SLOT * SLOTS_IN_SEGMENT))
            abort();
        gpu->reserved += (uint64_t)SLOT * SLOTS_IN_SEGMENT;
    }
    gpu->allocated += (uint64_t)size;
    report_tensor(*segment + (uint64_t)(slot % SLOTS_IN_SEGMENT) * SLOT, size, gpu->allocated,
                  gpu->reserved, (uint16_t)(1 | gpu->index << 8));
}

/* Four bits of `path` choose the call site in each of the innermost frames. */
__attribute__((noinline)) static int descend(struct gpu *gpu, long slot, long path, int depth)
{
    volatile int result = 0;
    if (!depth) {
        report(gpu, slot, gpu->sizes[slot]);
        return result;
    }
    long choice = depth <= 5 ? path >> (4 * (depth - 1)) & 15 : 0;
#define SITE(n)                                             \
    case n:                                                 \
        result = descend(gpu, slot, path, depth - 1) + (n); \
        __asm__ volatile("# " #n);                          \
        break;
    /* clang-format off */
    switch (choice) {
    SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5) SITE(6) SITE(7)
    SITE(8) SITE(9) SITE(10) SITE(11) SITE(12) SITE(13) SITE(14) SITE(15)
    }
    /* clang-format on */
    return result;
}

static void allocate(struct gpu *gpu, long slot, long path, uint64_t units)
{
    gpu->sizes[slot] = (uint32_t)(512 * (1 + units % (SLOT / 512)));
    descend(gpu, slot, path % stacks, DEPTH);
}

static long resident_bytes(void)
{
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file))
        abort();
    return atol(text + strcspn(text, " ")) * sysconf(_SC_PAGESIZE);
}

static void *run(void *argument)
{
    struct gpu *gpu = argument;
    CUcontext context;
    if (cuDevicePrimaryCtxRetain(&context, gpu->index) || cuCtxSetCurrent(context))
        abort();
    for (long slot = 0; slot < live; slot++)
        allocate(gpu, slot, slot, next_random(gpu));
    long steps = events / threads / (2 * STEP_BLOCKS);
    for (long step = 0; step < steps; step++) {
        uint64_t length = next_random(gpu);
        for (long i = 0; i < STEP_BLOCKS; i++)
            allocate(gpu, live + i, step * STEP_BLOCKS + i, length * (uint64_t)(1 + i % 7));
        for (long i = STEP_BLOCKS; i-- > 0;)
            report(gpu, live + i, -(int64_t)gpu->sizes[live + i]);
        if (!gpu->index && (step + 1) * MEMORY_SAMPLES / steps > step * MEMORY_SAMPLES / steps)
            resident[step * MEMORY_SAMPLES / steps] = resident_bytes();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static struct gpu gpus[MOST_THREADS];
    if (argc != 5 || cuInit(0))
        return 2;
    live = atol(argv[1]), events = atol(argv[2]), stacks = atol(argv[3]), threads = atol(argv[4]);
    double start = seconds_on(CLOCK_MONOTONIC);
    for (int i = 0; i < threads; i++) {
        size_t slots = (size_t)live + STEP_BLOCKS;
        gpus[i] =
            (struct gpu){.index = i,
                         .segments = calloc(slots / SLOTS_IN_SEGMENT + 1, sizeof(CUdeviceptr)),
                         .sizes = calloc(slots, sizeof(uint32_t))};
        pthread_create(&gpus[i].thread, NULL, run, &gpus[i]);
    }
    for (int i = 0; i < threads; i++)
        pthread_join(gpus[i].thread, NULL);

    double failure = seconds_on(CLOCK_MONOTONIC), failed_at = seconds_on(CLOCK_REALTIME);
    report_oom((int64_t)1 << 40, gpus->allocated, gpus->reserved, 1);
    double end = seconds_on(CLOCK_MONOTONIC);
    printf("{\"failed_at\": %f, ", failed_at);
    printf("\"wall\": %g, \"work\": %g, \"oom\": %g, \"resident\": [", failure - start,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID), end - failure);
    for (int i = 0; i < MEMORY_SAMPLES; i++)
        printf("%ld, ", resident[i]);
    printf("%ld]}\n", resident_bytes());
    return 0;
}

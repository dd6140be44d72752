/* A loop that takes and frees a block in each step. It reads commands, one a line, and answers each
 * with the device's own count of what it holds:
 *
 *   steps COUNT LEAK   that many steps, each keeping LEAK more bytes
 *   keep BYTES 0       one block that stays
 *   oom 0 0            a request that fails
 *   churn COUNT 0      that many steps of random sizes, which keep nothing */
#include "cutrace.h"
#include "safety.h"

#include <time.h>

enum { WEIGHTS = 100 << 20, ACTIVATIONS = 50 << 20 };

#define SITE(name)                                  \
    OWN_FRAME static void *name(size_t bytes)       \
    {                                               \
        void *block = NULL;                         \
        MUST(!bytes || !cudaMalloc(&block, bytes)); \
        __asm__ volatile("# " #name);               \
        return block;                               \
    }

SITE(keep)
SITE(forward)
SITE(leak)

/* Events are timed in microseconds, and a block kept must not share one with the next step. */
static void let_time_pass(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_MONOTONIC, &start);
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 5000);
}

static void step(size_t activations, size_t leaked)
{
    cutrace_step();
    void *block = forward(activations);
    leak(leaked);
    release(block);
    if (leaked)
        let_time_pass();
}

int main(void)
{
    char line[100];
    keep(WEIGHTS);
    while (flush_trace(), print_ledger(), fgets(line, sizeof line, stdin)) {
        char *rest = line + strcspn(line, " ");
        size_t number = strtoull(rest, &rest, 10), leaked = strtoull(rest, NULL, 10);
        for (size_t i = 0; *line == 's' && i < number; i++)
            step(ACTIVATIONS, leaked);
        if (*line == 'k')
            keep(number);
        if (*line == 'o')
            MUST(cudaMalloc(&(void *){NULL}, (size_t)1 << 40) == 2);
        for (size_t i = 0; *line == 'c' && i < number; i++)
            step(1 + (size_t)random() % ACTIVATIONS, 0);
    }
    return 0;
}

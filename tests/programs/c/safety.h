/* What the safety_* programs share. Each prints the same traced as untraced, and ends with the
 * device's own count of what it holds. */
#pragma once

#include "cuda_api.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define OWN_FRAME __attribute__((noinline, unused))
#define UNUSED __attribute__((unused))

#define MUST(condition)                                                 \
    do {                                                                \
        if (!(condition)) {                                             \
            fprintf(stderr, "line %d: not %s\n", __LINE__, #condition); \
            _exit(99);                                                  \
        }                                                               \
    } while (0)

OWN_FRAME static void *allocate(size_t bytes)
{
    void *block = NULL;
    MUST(cudaMalloc(&block, bytes) == 0);
    return block;
}

static inline void release(void *block)
{
    MUST(cudaFree(block) == 0);
}

/* A hooked call whose result does not matter, as in a child that has lost CUDA. */
static inline void try_cuda(void *block)
{
    void *another = NULL;
    printf("%d", cudaFree(block));
    printf(" %d\n", cudaMalloc(&another, 512));
    fflush(stdout);
}

static inline void print_ledger(void)
{
    struct cusim_totals totals;
    cusim_ledger(0, &totals);
    printf("holds %" PRIu64 "\n", totals.direct);
    fflush(stdout);
}

/* Returns when the trace has every event so far. The recorder writes them before a signal that
 * looks fatal, and this one is blocked. */
static inline void flush_trace(void)
{
    sigset_t hangup, saved;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    MUST(pthread_sigmask(SIG_BLOCK, &hangup, &saved) == 0);
    void (*action)(int) = signal(SIGHUP, SIG_DFL);
    MUST(raise(SIGHUP) == 0 && sigwaitinfo(&hangup, NULL) == SIGHUP);
    signal(SIGHUP, action);
    MUST(pthread_sigmask(SIG_SETMASK, &saved, NULL) == 0);
}

/* Each `path` of `depth` bits is another call stack. */
OWN_FRAME static void *allocate_by_path(size_t bytes, unsigned path, unsigned depth)
{
    void *volatile block;
    if (!depth) {
        block = allocate(bytes);
    } else if (path % 2) {
        block = allocate_by_path(bytes, path / 2, depth - 1);
        __asm__ volatile("# keeps the two calls apart");
    } else {
        __asm__ volatile("# and in place");
        block = allocate_by_path(bytes, path / 2, depth - 1);
    }
    return block;
}

static inline pthread_t start_thread(void *(*run)(void *), uintptr_t argument)
{
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, run, (void *)argument) == 0);
    return thread;
}

struct scenario {
    const char *name;
    void (*run)(void);
};

/* Runs the scenario that the first argument names. */
#define SCENARIOS(...)                                 \
    int main(int argc, char **argv)                    \
    {                                                  \
        const struct scenario all[] = {__VA_ARGS__};   \
        size_t chosen = 0;                             \
        MUST(argc == 2);                               \
        while (strcmp(all[chosen].name, argv[1]) != 0) \
            MUST(++chosen < COUNT_OF(all));            \
        all[chosen].run();                             \
        print_ledger();                                \
        return 0;                                      \
    }

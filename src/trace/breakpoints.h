/* A small file that `cutrace fit` shares with the processes of a trial run, to pause each inside a
 * step. A process that is paused there cannot be halfway through a save. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The file's path. */
#define BREAKPOINTS_VARIABLE "CUTRACE_BREAKPOINTS"

enum { MAX_BREAKPOINTS = 256 };

struct breakpoints {
    /* On the monotonic clock. They hold only until then, so a job outlives a `fit` that dies. */
    _Atomic uint64_t deadline;
    _Atomic uint32_t count;
    struct breakpoint {
        _Atomic uint32_t pid, stack;
        _Atomic uint32_t waiting; /* how many threads are paused there */
    } items[MAX_BREAKPOINTS];
};

/* Waiting and waking by futex: safe in a signal handler, and never a cancellation point. */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MILLISECONDS(count) ((uint64_t)(count)*1000000)

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

struct wakeup {
    _Atomic uint32_t count;
};

static inline void wake(struct wakeup *wakeup)
{
    wakeup->count++;
    syscall(SYS_futex, &wakeup->count, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* Sleeps until a wake later than `seen`, a signal, or the deadline. */
static inline void sleep_until(struct wakeup *wakeup, uint32_t seen, uint64_t deadline)
{
    struct timespec until = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    syscall(SYS_futex, &wakeup->count, FUTEX_WAIT_BITSET_PRIVATE, seen, &until, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

/* Returns once `condition` holds or the deadline has passed. */
#define wait_until(wakeup, condition, deadline)                                        \
    for (uint32_t wakes_seen = (wakeup)->count; !(condition) && now_ns() < (deadline); \
         wakes_seen = (wakeup)->count)                                                 \
    sleep_until(wakeup, wakes_seen, deadline)

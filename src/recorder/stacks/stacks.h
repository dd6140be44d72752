/* The id of the calling thread's stack. A stack is unwound once, and from then on every thread
 * recognizes it with plain loads and no lock. */
#pragma once

#include "base/memory.h"

/* 0 if there is none to be had. */
uint32_t stacks_capture(void);
/* The same, sparing no time in the search for a thread that waits for this one. */
uint32_t stacks_capture_failure(void);

/* Autograd's threads have no Python frames of their own; their stacks continue in the call of
 * backward() that lies between these two. */
void stacks_enter_backward(void);
void stacks_leave_backward(void);

/* Return addresses, from the current hook's outward; NULL where unknown. */
struct callers {
    const void *addresses[32];
};

struct callers stacks_callers(void);

/* Runs `work` inside a guard and under the stacks lock, which also serves python/objects.h. It is
 * given up if a fork holds the lock for long. */
void stacks_run_locked(void (*work)(void *), void *argument);

/* No thread unwinds between these two, so the child finds the loader's list unlocked. */
void stacks_before_fork(void);
void stacks_after_fork(void);

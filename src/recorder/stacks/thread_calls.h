/* Whether another thread is inside a call to some library, by the return addresses in its stack.
 * Unwinding it would take a signal, which could make one of the job's system calls fail. */
#pragma once

#include "base/memory.h"

/* The stack pointers of the threads that are blocked in the kernel. */
typedef VEC(uintptr_t) stack_pointers;

void threads_list_blocked(stack_pointers *blocked);

enum call_evidence {
    CALL_NONE,
    CALL_PERHAPS, /* the thread runs, so the address may be left over from a call that returned */
    CALL_UNDER_WAY,
};

/* Looks below `top` of a thread's stack for a return into the code from `start` to `end`. */
enum call_evidence thread_calls(const stack_pointers *blocked, const void *top, uintptr_t start,
                                uintptr_t end);

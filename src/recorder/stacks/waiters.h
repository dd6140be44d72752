/* Finds the thread that waits for a worker, whose own stack has no line of the user's. It is the
 * one thread under a line of the user's that shows one of these:
 *
 *   for a native worker   it is inside a call to the library that started the worker (NCCL)
 *   for a Python worker   it is in the file where the worker's task is defined (transformers),
 *                         or it waits for a future or joins a thread that can only be the worker's
 *
 * With none or several, there is no waiter. A search copies every thread's stack, so its answer is
 * kept while the user's line stays put, and all searches share a tenth of the time. */
#pragma once

#include "recorder/python/threads.h"
#include "recorder/stacks/native.h"

/* A worker's own. */
struct waiter {
    uint32_t stack;   /* 0 if there is none */
    bool must_search; /* at the next event, whatever time has been spent */
    bool found_none, is_unsure;
    struct python_place user_line;
    uint64_t found_at;
    uint32_t first_stack, own_stack; /* the worker's, at its first event and at the one in hand */
};

/* These two need the stacks lock, and the calling thread's stacks. */
bool waiter_may_exist(uint32_t stack, const struct native_stack *native,
                      const struct python_stack *python);
void waiter_find(struct waiter *waiter, const struct python_stack *own);

/* Starts on an event with such a stack. False if this thread is no worker after all. */
bool waiter_begin(struct waiter *waiter, uint32_t own_stack);
/* Whether to search now, after `tries` searches for this event. It may pause first. */
bool waiter_is_due(struct waiter *waiter, size_t tries);

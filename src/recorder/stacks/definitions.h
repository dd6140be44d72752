/* Gives each distinct frame and stack an id, and queues its definition ahead of its first use.
 * Callers hold the stacks lock. */
#pragma once

#include "recorder/stacks/native.h"
#include "recorder/python/stack.h"

/* Returns 0 if the stack is empty, or could not be defined. `caller` is another thread's stack,
 * or 0: one that waits for this thread, or else the call of backward(). */
uint32_t define_stack(const struct native_stack *native, const struct python_stack *python,
                      uint32_t caller, bool is_awaited);

/* Whether the limit on definitions is reached, so that no new stack can get an id. */
bool definitions_are_full(void);

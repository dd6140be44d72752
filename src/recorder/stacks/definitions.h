/* Gives each distinct frame and stack an id, and queues its definition ahead of its first use.
 * Callers hold the stacks lock. */
#pragma once

#include "recorder/python/stack.h"
#include "recorder/stacks/native.h"

/* Returns 0 if the stack is empty, or could not be defined. `caller` is another thread's stack,
 * or 0: one that waits for this thread, or else the call of backward(). `flags` are of enum
 * stack_flag. */
uint32_t define_stack(const struct native_stack *native, const struct python_stack *python,
                      uint32_t caller, unsigned flags);

/* Whether the limit on definitions is reached, so that no new stack can get an id. */
bool definitions_are_full(void);

/* Reads symbol tables, and records the names of the native frames defined since the last call. It
 * is slow, so it runs on the background thread, and without the stacks lock. */
void definitions_name_frames(void);

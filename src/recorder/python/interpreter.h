/* The job's interpreter, for the files that read its threads. */
#pragma once

#include "recorder/python/stack.h"
#include "recorder/python/layout.h"

struct interpreter {
    struct python_layout layout;
    const void *(*thread_state)(void);
    int (*is_finalizing)(void);
    const void *runtime, *code_type;
    const void *(*main_interpreter)(void);
    const void *(*first_thread)(const void *interpreter);
};

/* NULL unless python_find has found one. */
const struct interpreter *python_interpreter(void);

/* Fills `stack` from a chain of frames that cannot change. */
void python_walk_from(struct python_stack *stack, const void *frame);

/* A graph of torch.compile's runs none of the model's frames. This finds the frames that its
 * current line was traced from, so that a stack can have them. Callers hold the stacks lock. */
#pragma once

#include "recorder/python/stack.h"

struct model_lines {
    size_t graph; /* the index of the generated frame, which they are just outside of */
    /* Innermost first: a line, then the size and the bytes of a frame event's texts. Empty if they
     * are unknown, and valid until the next call. */
    struct cursor frames;
};

/* Slow, so only for a stack that is being defined. */
struct model_lines model_lines_find(const struct python_stack *stack);

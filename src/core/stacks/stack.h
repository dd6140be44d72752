/* Stacks as people read them: one list, with Python's frames in place of the interpreter's, and
 * what the frames say that the program was doing. */
#pragma once

#include "core/stacks/catalog.h"

typedef VEC(const struct frame *) frame_list;

/* Where the frames of other threads begin in the list. Each is its count if there are none. */
struct stack_parts {
    size_t backward; /* those that called backward() */
    size_t waiting;  /* those of a thread that waits for the one before */
    size_t forward;  /* those of the forward call that made an autograd node; also `backward` */
};

#define WAITING_HEADING "in the thread that waits for it:"
#define FORWARD_HEADING "in backward, for this forward call:"

/* What every full stack shows before the frame at `index`, or NULL. */
static inline const char *stack_heading(struct stack_parts parts, size_t index)
{
    return index == parts.waiting   ? WAITING_HEADING
           : index == parts.forward ? FORWARD_HEADING
                                    : NULL;
}

/* Replaces `frames`, innermost first. */
struct stack_parts frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t stack);

struct meaning {
    enum phase phase; /* the innermost one */
    unsigned traits;  /* of any frame */
};

/* A thread that waits for this one counts as its outer frames. */
struct meaning stack_meaning(const struct catalog *catalog, uint32_t stack);

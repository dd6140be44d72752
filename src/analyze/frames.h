/* Stacks as people read them: one list, with Python's frames in place of the interpreter's. */
#pragma once

#include "model/origins.h"

typedef VEC(const struct frame *) frame_list;

/* Where the frames of other threads begin in the list. Each is its count if there are none. */
struct stack_parts {
    size_t backward; /* those that called backward() */
    size_t waiting;  /* those of a thread that waits for the one before */
};

/* What every full stack shows before the frames of a waiting thread. */
#define WAITING_HEADING "in the thread that waits for it:"

/* Replaces `frames`, innermost first. */
struct stack_parts frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t stack);

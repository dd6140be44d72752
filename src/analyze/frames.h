/* Stacks as people read them: one list, with Python's frames in place of the interpreter's. */
#pragma once

#include "model/origins.h"

typedef VEC(const struct frame *) frame_list;

/* Replaces `frames`, innermost first. Returns the index at which the frames of the call to
 * backward() begin, which is their count if there are none. */
size_t frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t stack);

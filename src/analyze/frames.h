/* Stacks as people read them: one list, with Python's frames in place of the interpreter's. */
#pragma once

#include "model/catalog.h"

typedef VEC(const struct frame *) frame_list;

/* Replaces `frames`, innermost first. Returns the index at which the frames of the call to
 * backward() begin, which is their count if there are none. */
size_t frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t stack);

/* Whose code a frame is, in rising order of interest. */
enum origin {
    ORIGIN_NATIVE_LIBRARY,
    ORIGIN_NATIVE_PROGRAM,
    ORIGIN_FRAMEWORK, /* PyTorch's Python, and the standard library */
    ORIGIN_PACKAGE,
    ORIGIN_ANONYMOUS, /* python -c, stdin, exec */
    ORIGIN_USER,
};

enum origin frame_origin(const struct frame *frame);
/* A package's file from the package down; for any other, the file's own name. */
const char *frame_short_file(const struct frame *frame);
/* Whether it is the CUDA driver's or runtime's own. */
bool frame_is_cuda(const struct frame *frame);

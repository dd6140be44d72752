/* Whose code a frame is, as its file and name tell. */
#pragma once

#include "core/stacks/catalog.h"

/* In rising order of interest. */
enum origin {
    ORIGIN_NATIVE_LIBRARY,
    ORIGIN_NATIVE_PROGRAM,
    ORIGIN_FRAMEWORK, /* PyTorch's Python, the standard library, and code that they generate */
    ORIGIN_PACKAGE,
    ORIGIN_ANONYMOUS, /* python -c, stdin, exec */
    ORIGIN_USER,
};

enum origin frame_find_origin(const struct frame *frame);

/* A report asks this of every frame of every site, so the catalog keeps the answer. */
static inline enum origin frame_origin(const struct frame *frame)
{
    return frame->origin;
}

/* A package's file from the package down; for any other, the file's own name. */
const char *frame_short_file(const struct frame *frame);
/* Whether it is the CUDA driver's or runtime's own. */
bool frame_is_cuda(const struct frame *frame);

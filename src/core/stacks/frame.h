/* One frame of a stack, and whose code it is, as its file and name tell. */
#pragma once

#include "base/memory.h"

/* In rising order of interest. */
enum origin {
    ORIGIN_NATIVE_LIBRARY,
    ORIGIN_NATIVE_PROGRAM,
    ORIGIN_FRAMEWORK, /* PyTorch's Python, the standard library, and code that they generate */
    ORIGIN_PACKAGE,
    ORIGIN_ANONYMOUS, /* python -c, stdin, exec */
    ORIGIN_USER,
};

/* Where a native frame is in its source. */
struct source_line {
    const char *file; /* NULL if unknown */
    uint64_t line;
    const char *inlined; /* NULL, or the line's own function, inlined in the frame's */
};

struct line_finder {
    struct source_line (*find)(struct line_finder *finder, uint64_t address);
};

struct frame {
    char *file;        /* a source file, or a binary; NULL until the frame is defined */
    char *function;    /* empty while a native frame has no name */
    char *qualified;   /* Python's qualified name, or empty */
    uint64_t position; /* a line, or an address in the binary as linked */
    bool python;
    bool is_named_late;        /* by the CLI, from a binary; the trace has no name for it */
    struct line_finder *lines; /* not owned; only the CLI sets it */
    uint8_t origin;            /* an enum origin, kept since a report asks it of every frame */
    uint8_t phase;             /* with `traits`, what it is doing; see phases.h */
    uint16_t traits;
};

/* May read a binary, so ask only for frames that are shown. */
static inline struct source_line frame_source(const struct frame *frame)
{
    return frame->lines ? frame->lines->find(frame->lines, frame->position)
                        : (struct source_line){0};
}

enum origin frame_find_origin(const struct frame *frame);
/* A package's file from the package down; for any other, the file's own name. */
const char *frame_short_file(const struct frame *frame);
/* Whether it is the CUDA driver's or runtime's own. */
bool frame_is_cuda(const struct frame *frame);

/* Traces that were unpacked or converted from another file, kept under their paths. They share one
 * scratch file, so that any number of them takes one descriptor. */
#pragma once

#include "tools/input/scratch.h"

/* Where a trace is unpacked from whenever it is opened. */
struct origin {
    const char *path;
    size_t index;
};

/* Copies `file`; with an `origin`, only its header. Returns NULL, or why it cannot. */
const char *held_add(const char *path, const struct scratch *file, const struct origin *origin);
bool held_has(const char *path);
/* Puts the trace in a new scratch file. Returns NULL, or why it cannot. Close it either way. */
const char *held_open(const char *path, bool header_only, struct scratch *file);
void held_forget(void);

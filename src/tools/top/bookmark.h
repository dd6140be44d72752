/* Reads a growing trace again and again, at the cost of its new events only. */
#pragma once

#include "tools/input/trace.h"

/* The model after the last whole chunk. The tail's events are no part of it, because they will come
 * again in the next chunk. */
struct bookmark {
    struct buffer checkpoint;
    uint64_t sequence, queue_end; /* 0 before the first chunk */
};

/* Gives what trace_load would, and moves the bookmark on. */
const char *bookmark_load(struct bookmark *bookmark, struct trace *trace, const char *path);
void bookmark_free(struct bookmark *bookmark);

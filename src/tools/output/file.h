/* A file that a command writes: it appears whole or not at all, and never replaces an input.
 * One is open at a time. An exit or a signal before output_close leaves nothing behind. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output_file {
    FILE *stream;
    const char *name;       /* as the user gave it */
    char *path, *temporary; /* NULL for stdout, a pipe or a device, which are written in place */
};

/* "-" is stdout. Says why, and returns false, if `name` cannot be written, is an input or is any
 * trace. Open before the long work, so that a bad name fails at once. */
bool output_open(struct output_file *file, const char *name, bool is_input);
/* Puts the file in place if `keep`, and otherwise leaves whatever was there before. Returns whether
 * it is in place, and says why if a write failed. */
bool output_close(struct output_file *file, bool keep);

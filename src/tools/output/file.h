/* A file that a command writes: it appears whole or not at all, and never replaces an input.
 * One is open at a time. An exit or a signal before output_commit leaves nothing behind. */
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
/* Puts the file in place. Says why, and returns false, if any write to it failed. */
bool output_commit(struct output_file *file);
/* Leaves whatever was there before. Harmless after a commit or a failed open. */
void output_discard(struct output_file *file);

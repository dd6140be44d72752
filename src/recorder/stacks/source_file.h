/* Reads Python source files, and tells from their indentation what a line is part of. */
#pragma once

#include "base/memory.h"

/* The caller frees it. NULL on failure. */
char *source_read(const char *file);
/* The same, and NULL too if the file is larger than `most_bytes`. */
char *source_read_at_most(const char *file, uint64_t most_bytes);

struct source_file {
    char *text;
    VEC(const char *) lines;
};

/* It has no lines if the file cannot be read. */
struct source_file source_open(const char *file);
void source_close(struct source_file *source);

/* Whether line `number` is `text`, blanks at both ends aside. */
bool source_line_is(const struct source_file *source, size_t number, const char *text);

/* The line of the innermost `def` around line `number`, if it defines `function`; or 0. */
size_t source_definition(const struct source_file *source, size_t number, const char *function);

/* Whether a `def` is among the lines from `first` up to, and not including, `end`. */
bool source_defines_between(const struct source_file *source, size_t first, size_t end);

/* A new copy of the name of the class that directly holds a definition, or NULL. */
char *source_class(const struct source_file *source, size_t definition);

/* Opens the file that a path stands for. A pipe can be read only once, so it stands for a copy
 * that lasts as long as the program. */
#pragma once

#include <stdbool.h>

#define STANDARD_INPUT "-"

/* Takes in standard input or a pipe, if `path` is one. Returns NULL, or why it cannot. */
const char *source_prepare(const char *path);
/* As reader_open_file. */
const char *source_open(const char *path, int *fd);
bool source_is_copy(const char *path);

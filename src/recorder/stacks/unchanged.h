/* Tells from the filesystem's records whether a path leads to what it did before Python started. */
#pragma once

#include <stdbool.h>

/* `path` is absolute. False if that cannot be shown. It may hang, and is for one thread only. */
bool path_is_unchanged(const char *path);

/* Lists the traces in one file, which is a trace, an archive, or a snapshot to be converted. */
#pragma once

#include "tools/input/folder.h"
#include "trace/header.h"

/* Visits them, and adds to tools/input/held.h those that are not the file itself. With
 * `can_reopen`, tools/input/source.h will still give this file for `path` when they are opened. */
void contents_list(const char *path, int fd, bool can_reopen, input_visitor *visit, void *context);

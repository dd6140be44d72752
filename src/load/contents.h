/* The traces that one file is, holds or converts to. */
#pragma once

#include "load/input.h"

/* Visits them, and adds to load/held.h those that are not the file itself. With `can_reopen`,
 * load/source.h will still give this file for `path` when they are opened. */
void contents_list(const char *path, int fd, bool can_reopen, input_visitor *visit, void *context);

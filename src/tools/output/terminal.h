/* What the terminal, if there is one, can show. */
#pragma once

#include "base/memory.h"

struct terminal_size {
    size_t columns, rows;
};

/* COLUMNS and LINES come first, then the terminal's own size, then 80 by 24. */
struct terminal_size terminal_size(int fd);
bool terminal_takes_escapes(int fd);
/* Never with NO_COLOR. */
bool terminal_takes_colour(int fd);
/* False for a job in the background. */
bool terminal_is_ours(int fd);
/* Unbuffered, and safe in a signal handler. */
void terminal_write(int fd, const char *text);

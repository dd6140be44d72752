/* One line on stderr during long work. It appears after half a second, only on a terminal and in
 * the foreground, and a thread keeps its clock going, so one long call needs no callbacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* "reading traces, 3 of 8 (2 s)" while `done` is 2. `work` is a constant; a `total` of 0 or 1
 * shows no count. Call it as often as you like. */
void progress_show(const char *work, size_t done, size_t total);
/* Erases the line. Whatever writes to the terminal must call it first, as print.h does. */
void progress_end(void);
bool progress_is_active(void);

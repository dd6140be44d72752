/* Starts and stops the recorder. It starts at a process's first allocation or failure, and stops at
 * the exit, in a forked child, or when host memory runs out. It never aborts: on trouble it says so
 * once, notes that in the trace, and does less. */
#pragma once

#include <stdbool.h>

/* Starts recording unless it has ended; returns whether it is on. */
bool recorder_start(void);
/* The folder that CUTRACE_DIR now names, as an absolute path. The caller frees it. */
char *recorder_folder_setting(void);
/* For _exit, so safe in a signal handler and after vfork. */
void recorder_note_exit(int status);

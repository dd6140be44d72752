/* CUTRACE_OWN_CODE: the installed packages and the folders that count as the user's own code. The
 * recorder marks their frames in the trace, and a reader adds those that its own setting names. */
#pragma once

#include "base/memory.h"

/* Reads the variable, with relative folders under `here`, which may be NULL. Call it before any
 * other thread can ask; until then nothing is covered. */
void own_code_read_setting(const char *here);
/* Whether the setting names a Python frame's file. */
bool own_code_covers(const char *file);

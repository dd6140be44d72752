/* Finds one build of a binary, or its DWARF, on this machine.
 *
 * The paths come from a trace that anyone may have written, so only regular files are opened, and
 * only one with the recorded build id is read. libdwfl is not used, because it may ask debuginfod's
 * servers. */
#pragma once

#include <elfutils/libdw.h>

/* `build_id` is in hex. Returns NULL if there is none; the result stays open until the exit. */
Dwarf *debug_file_find(const char *binary, const char *build_id);
/* The path of the binary itself, or else of a copy or a debug file beside it or in
 * CUTRACE_DEBUG_PATH; NULL if there is none. The caller frees it. */
char *binary_find(const char *binary, const char *build_id);

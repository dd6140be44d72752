/* Files of /proc, which have no size and may hold zero bytes. */
#pragma once

#include "base/bytes.h"

/* Replaces `out`, which ends up empty on failure. Zero bytes follow its end. */
void proc_file_read(uint64_t pid, const char *name, struct buffer *out);

/* The path of this process's program, to be freed; NULL if it is unknown or has been deleted. */
char *proc_program(void);

/* Steps through a list of zero-terminated strings, and stays on the empty one at its end. */
static inline const char *next_string(const char *string)
{
    return *string ? string + strlen(string) + 1 : string;
}

/* All that the page shows of one process. */
#pragma once

#include "tools/input/view.h"

/* Appends the process's element, of about `allowance` bytes before base64. `moment` may be NULL. */
void process_append(struct buffer *out, const char *id, struct trace *trace, uint64_t allowance,
                    const struct moment *moment);

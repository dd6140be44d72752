/* Whether the process has code that ends it by a system call of its own, which no hook can see and
 * no reader can tell from a kill. */
#pragma once

#include <stdbool.h>

/* Looks at the binaries that were loaded since the last call, for Go's runtime, and for such a call
 * in the program or in a small library. For one thread only, and not the job's. */
bool raw_exits_find(void);

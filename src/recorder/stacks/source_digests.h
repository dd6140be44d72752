/* Notes the digest of each Python file that has a frame, if the file is still what Python read. A
 * thread of its own reads the files, so that a hung network filesystem holds up nothing else. */
#pragma once

#include "base/memory.h"

/* Asks for a look at the file of a new frame. It does no I/O. Callers hold the stacks lock. */
void source_digests_ask(const char *path);

/* Hands what has been asked to the thread, which starts at the first need. Only the background
 * thread calls this. */
void source_digests_serve(void);

/* At the exit: has the user's files checked once more, and waits 0.2 s at most. It is safe in a
 * signal handler. */
void source_digests_finish(void);

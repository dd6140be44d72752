/* The background thread, which records the facts that are slow to get: function names, versions,
 * host memory and raw exits. Whoever waits for it goes on at a deadline, with what is ready. */
#pragma once

#include "base/memory.h"

/* Waits for its first look for raw exits, so that the trace begins with the answer. It records
 * nothing until the recorder is active. */
bool background_start(void);

/* Waits until every frame so far is named; not at all while an earlier wait's question is still
 * open. It is safe in a signal handler. */
void background_catch_up(uint64_t deadline);

/* The thread for slow questions: function names, versions, host memory and raw exits. Whoever waits
 * for it has a deadline, and goes on with what is ready. */
#pragma once

#include "base/bytes.h"
#include "recorder/stacks/modules.h"

/* Waits for its first look for raw exits, so that the trace begins with the answer. It records
 * nothing until the recorder is active. */
bool helper_start(void);

/* Asks for a native frame's name, which later follows it into the trace. */
void helper_name_frame(uint32_t id, const struct module *module, uint64_t address);

/* Waits until every frame so far is named; not at all while an earlier wait's question is still
 * open. It is safe in a signal handler. */
void helper_catch_up(uint64_t deadline);

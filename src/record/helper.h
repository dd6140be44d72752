/* The thread for slow questions: function names, versions and host memory. Whoever waits for it has
 * a deadline, and goes on with what is ready. */
#pragma once

#include "base/bytes.h"
#include "capture/modules.h"

bool helper_start(void);

/* Asks for a native frame's name, which later follows it into the trace. */
void helper_name_frame(uint32_t id, const struct module *module, uint64_t address);

/* Waits until every frame so far is named; not at all while an earlier wait's question is still
 * open. It is safe in a signal handler. */
void helper_catch_up(uint64_t deadline);

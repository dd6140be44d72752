/* Ends a trial run at a moment when it is saving nothing. */
#pragma once

#include "tools/trials/monitor.h"

/* Pauses every worker inside a step, and waits for saves in other threads and processes. After
 * `patience` it lets them go on, and returns false. */
bool trial_pause(struct monitor *monitor, uint64_t patience);
/* Ends the workers, which should be paused. */
void trial_end_workers(struct monitor *monitor);
/* Ends whatever is left. */
void trial_end_all(struct monitor *monitor);

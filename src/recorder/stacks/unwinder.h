/* When libunwind is loaded. That takes the loader's lock, which no hook may wait for, and a process
 * that never uses CUDA should not pay for it. */
#pragma once

/* For a thread that is about to take the loader's lock anyway. Loads it if the driver is loaded. */
void unwinder_load_early(void);

/* For a hook. If there was no such moment, and this thread does not hold the lock already, has a
 * new thread load it, and waits a second at most. */
void unwinder_load(void);

/* Once recording has begun: marks the trace if it is not loaded. */
void unwinder_note_absence(void);

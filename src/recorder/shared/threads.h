/* The recorder's own threads. They take none of the job's signals, and do not keep a process
 * alive whose own threads have all ended. recorder_spawn starts one. */
#pragma once

/* Call on the main thread: at load, and again in a forked child. */
void threads_watch_main(void);

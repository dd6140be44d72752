/* Makes a recorder that the job has loaded itself, with dlopen, the equal of a preloaded one. */
#pragma once

/* The Python module has the same numbers, and the words for each. */
enum late_start {
    LATE_START_DONE = 0, /* or there was nothing to do */
    LATE_START_AFTER_TORCH = 1,
    LATE_START_AFTER_CUDA = 2,
    LATE_START_UNSUPPORTED = 3,
};

/* Unless it returns LATE_START_DONE, the process is as it was, and no hook is ever called. */
enum late_start late_start(void);

/* Follows one trial run from outside: its command, its traces and the signals to this process. */
#pragma once

#include "tools/input/trace.h"
#include "tools/trials/processes.h"
#include "trace/breakpoints.h"

#include <signal.h>

/* Tells the monitor to end the trial now. It and SIGCHLD must be blocked. */
#define INTERRUPT_SIGNAL SIGUSR1

/* A process that has a trace. */
struct worker {
    char *path;
    struct bookmark bookmark;
    uint64_t pid, start; /* the start is as host_process_start has it */
    uint64_t steps, events;
    uint32_t step_stack; /* one that allocates early in every step, or 0 */
    bool has_rank, can_stop, has_failed;
    bool is_final; /* it was read after it had ended */
};

struct monitor {
    const char *folder;
    uint64_t steps_wanted; /* by the user, or 0 */
    bool is_interrupted;
    pid_t command; /* 0 once it has ended, with `status` */
    int status;
    struct breakpoints *breakpoints;
    VEC(struct worker) workers;
    uint64_t last_event_ns; /* when a trace was last seen to grow */
    struct file_watch files;
};

/* Reads what is new in the traces. */
void monitor_poll(struct monitor *monitor);
/* Returns early at a signal, and reaps whatever has ended. */
void monitor_sleep(struct monitor *monitor, uint64_t nanoseconds);
bool worker_is_alive(const struct worker *worker);
bool monitor_has_live_worker(const struct monitor *monitor);
void monitor_free(struct monitor *monitor);

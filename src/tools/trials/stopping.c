#include "tools/trials/stopping.h"

#include "base/host.h"
#include "base/wakeup.h"

#define TICK MILLISECONDS(20)
/* A save in the background has no file open between one and the next. */
#define QUIET MILLISECONDS(400)
/* What a handler of SIGTERM gets, beyond any save. */
#define GRACE MILLISECONDS(15000)
#define LAUNCHERS_GRACE MILLISECONDS(5000)
/* A job that has allocated nothing for this long is not going to reach a breakpoint. */
#define IDLE MILLISECONDS(120000)

static void renew_breakpoints(struct monitor *monitor)
{
    monitor->breakpoints->deadline = now_ns() + MILLISECONDS(5000);
}

static void set_breakpoints(struct monitor *monitor)
{
    uint32_t count = 0;
    vec_each (worker, &monitor->workers) {
        if (!worker->step_stack || !worker_is_alive(worker) || count == MAX_BREAKPOINTS)
            continue;
        monitor->breakpoints->items[count].pid = (uint32_t)worker->pid;
        monitor->breakpoints->items[count++].stack = worker->step_stack;
    }
    monitor->breakpoints->count = count;
    renew_breakpoints(monitor);
}

static void clear_breakpoints(struct monitor *monitor)
{
    monitor->breakpoints->deadline = 0;
}

static bool all_are_paused(const struct breakpoints *breakpoints)
{
    for (size_t i = 0; i < min_u64(breakpoints->count, MAX_BREAKPOINTS); i++)
        if (!breakpoints->items[i].waiting && host_process_start(breakpoints->items[i].pid))
            return false;
    return true;
}

/* A paused thread holds the allocator's lock, which a thread that saves may need, and one rank may
 * be waiting for another. So a pause that does not come about is given up, and tried again. */
bool trial_pause(struct monitor *monitor, uint64_t patience)
{
    bool was_running = monitor_has_live_worker(monitor);
    bool is_idle = now_ns() - monitor->last_event_ns > IDLE;
    set_breakpoints(monitor);
    uint64_t deadline = now_ns() + patience, busy = now_ns();
    while (busy < deadline && !monitor->is_interrupted &&
           monitor_has_live_worker(monitor) == was_running) {
        if (file_watch_sees_save(&monitor->files) ||
            !(is_idle || all_are_paused(monitor->breakpoints)))
            busy = now_ns();
        else if (now_ns() - busy >= QUIET)
            return true;
        renew_breakpoints(monitor);
        monitor_sleep(monitor, TICK);
    }
    clear_breakpoints(monitor);
    return false;
}

static void list_workers(pid_list *pids, const struct monitor *monitor)
{
    AUTO_FREE pid_list own = {0};
    descendants_list(&own);
    pids->count = 0;
    vec_each (worker, &monitor->workers)
        if (worker_is_alive(worker) && pids_have(&own, worker->pid))
            *vec_push(pids) = worker->pid;
}

/* A launcher would restart a worker that ends, or kill the others while they save, and a shell
 * would go on to its next command. */
static void suspend_launchers(const pid_list *workers)
{
    AUTO_FREE pid_list own = {0};
    descendants_list(&own);
    vec_each (worker, workers)
        for (uint64_t pid = *worker; pids_have(&own, pid); pid = host_process_parentage(pid).parent)
            if (!pids_have(workers, pid))
                kill((pid_t)pid, SIGSTOP);
}

void trial_end_workers(struct monitor *monitor)
{
    AUTO_FREE pid_list workers = {0};
    list_workers(&workers, monitor);
    suspend_launchers(&workers);
    pids_signal(&workers, SIGTERM);
    clear_breakpoints(monitor);
    uint64_t deadline = now_ns() + GRACE, patience = MILLISECONDS(2000);
    while (workers.count && !monitor->is_interrupted) {
        if (now_ns() > deadline) {
            monitor_poll(monitor);
            if (trial_pause(monitor, patience *= 2))
                pids_signal(&workers, SIGKILL);
            deadline = now_ns() + MILLISECONDS(1000);
        }
        monitor_sleep(monitor, TICK);
        list_workers(&workers, monitor);
    }
}

void trial_end_all(struct monitor *monitor)
{
    AUTO_FREE pid_list pids = {0};
    bool was_interrupted = monitor->is_interrupted;
    monitor->is_interrupted = false; /* so that another one cuts the wait short */
    descendants_list(&pids);
    pids_signal(&pids, SIGTERM);
    pids_signal(&pids, SIGCONT);
    for (uint64_t deadline = now_ns() + LAUNCHERS_GRACE;
         pids.count && !monitor->is_interrupted && now_ns() < deadline; descendants_list(&pids)) {
        if (file_watch_sees_save(&monitor->files))
            deadline = now_ns() + LAUNCHERS_GRACE;
        monitor_sleep(monitor, TICK);
    }
    /* A process that is stuck in the driver outlives even this. */
    for (uint64_t deadline = now_ns() + GRACE; pids.count && now_ns() < deadline;
         descendants_list(&pids)) {
        pids_signal(&pids, SIGKILL);
        monitor_sleep(monitor, TICK);
    }
    monitor_sleep(monitor, 0);
    monitor->is_interrupted |= was_interrupted;
}

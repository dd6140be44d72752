#include "tools/trials/monitor.h"

#include "base/host.h"
#include "base/wakeup.h"
#include "core/analysis/summary.h"
#include "core/model/profile.h"
#include "tools/input/job.h"
#include "tools/trials/enough.h"

#include <sys/wait.h>

/* Sites are in the order of their first use, so ranks that wait for each other choose alike. A
 * forward pass is best, since other code may run between the files of a save. */
static uint32_t find_step_stack(const struct steps *steps)
{
    const struct series *outer = &steps->series[SERIES_OUTER];
    uint32_t any = 0;
    vec_each (site, &steps->sites) {
        bool recurs = site->seen >= steps->previous_began && steps_catch_up(steps, *site).steps > 1;
        if (recurs && site->phase == PHASE_FORWARD)
            return site->stack;
        any = !any && recurs && site->phase != PHASE_SAVE ? site->stack : any;
    }
    return any ? any : outer->anchor;
}

static void read_worker(struct monitor *monitor, struct worker *worker)
{
    CLEANUP(trace_close) struct trace trace;
    if (trace_load_from(&trace, worker->path, &worker->bookmark))
        return;
    const struct model *model = &trace.model;
    if (model->coverage.events != worker->events)
        monitor->last_event_ns = now_ns();
    worker->events = model->coverage.events;
    worker->has_failed = model->last_failure;
    const struct device *device = principal_device(model);
    if (!device)
        return;
    worker->steps = steps_finished(&device->steps);
    worker->can_stop = run_can_stop(&device->steps, model->time, monitor->steps_wanted);
    worker->step_stack = worker->steps ? find_step_stack(&device->steps) : 0;
}

static struct worker *worker_for(struct monitor *monitor, const struct member *member)
{
    vec_each (worker, &monitor->workers)
        if (strcmp(worker->path, member->path) == 0)
            return worker;
    struct worker *worker = vec_push(&monitor->workers);
    *worker = (struct worker){.path = memory_strdup(member->path),
                              .has_rank = member->identity.rank != UNKNOWN};
    /* The pid of a process in a container means nothing here. */
    if (member->identity.pid_space == host_pid_space()) {
        worker->pid = member->identity.pid;
        worker->start = member->identity.process_start;
    }
    return worker;
}

void monitor_poll(struct monitor *monitor)
{
    CLEANUP(job_free) struct job job;
    AUTO_FREE struct buffer complaints = {0};
    input_forget();
    job_find(&job, &(struct job_request){.path = monitor->folder, .rank = UNKNOWN}, &complaints);
    vec_each (member, &job.members) {
        struct worker *worker = worker_for(monitor, member);
        if (worker->is_final)
            continue;
        worker->is_final = worker->pid && !worker_is_alive(worker);
        read_worker(monitor, worker);
    }
}

void monitor_sleep(struct monitor *monitor, uint64_t nanoseconds)
{
    struct timespec pause = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, INTERRUPT_SIGNAL);
    monitor->is_interrupted |= sigtimedwait(&awaited, NULL, &pause) == INTERRUPT_SIGNAL;
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == monitor->command) {
            monitor->command = 0;
            monitor->status = status;
        }
    }
}

bool worker_is_alive(const struct worker *worker)
{
    return worker->pid && worker->start && host_process_start(worker->pid) == worker->start;
}

bool monitor_has_live_worker(const struct monitor *monitor)
{
    vec_each (worker, &monitor->workers)
        if (worker_is_alive(worker))
            return true;
    return false;
}

void monitor_free(struct monitor *monitor)
{
    vec_each (worker, &monitor->workers) {
        free(worker->path);
        bookmark_free(&worker->bookmark);
    }
    vec_free(&monitor->workers);
    ordmap_clear(&monitor->files.files);
}

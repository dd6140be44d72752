#include "tools/trials/trials.h"

#include "base/host.h"
#include "base/units.h"
#include "base/wakeup.h"
#include "tools/output/print.h"
#include "tools/run/command.h"
#include "tools/trials/stopping.h"
#include "trace/folder.h"
#include "trace/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define OUTPUT_FILE "output.log"
#define STOPPED_FILE "stopped"

#define POLL MILLISECONDS(200)
/* A job that has run out gets this long to print its error and end by itself. */
#define AFTER_FAILURE MILLISECONDS(5000)

/* It must be new, since another user could have made one of that name and put links in it. Returns
 * 0 or -errno. */
static int make_folder(const char *base, const char *name)
{
    int parent = folder_open(base);
    if (parent < 0)
        return parent;
    int error = mkdirat(parent, name, 0755) < 0 ? -errno : 0;
    close(parent);
    return error;
}

char *trials_begin(void)
{
    /* A small ring would lose the start of the run. */
    unsetenv("CUTRACE_SIZE");
    if (check_settings() != EXIT_DONE || preload_recorder() != EXIT_DONE)
        return NULL;
    char date[32];
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&now));
    AUTO_FREE char *base = trace_folder_setting(NULL), *own = trace_folder_of_own(base);
    char *folder = memory_printf("%s/fit-%s-%d", own ? own : base, date, getpid());
    int error = make_folder(own ? own : base, path_leaf(folder));
    if (error) {
        print_error("cannot make %s for the trials: %s", folder, folder_reason(error));
        free(folder);
        return NULL;
    }
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no status to wait for */
    return folder;
}

static char *with_size(const char *word, uint64_t size)
{
    struct buffer out = {0};
    for (const char *at; (at = strstr(word, SIZE_PLACEHOLDER));
         word = at + strlen(SIZE_PLACEHOLDER))
        buffer_printf(&out, "%.*s%" PRIu64, (int)(at - word), word, size);
    buffer_printf(&out, "%s", word);
    return (char *)buffer_string(&out);
}

/* In a session of its own, so that Ctrl-C comes only to this process, which ends it in order. */
static _Noreturn void exec_command(char *const *words, uint64_t size, int output,
                                   const sigset_t *mask)
{
    VEC(char *) arguments = {0};
    for (; *words; words++)
        *vec_push(&arguments) = with_size(*words, size);
    *vec_push(&arguments) = NULL;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(*arguments.items, arguments.items);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", *arguments.items, strerror(errno));
    _exit(EXIT_NOT_FOUND);
}

static struct breakpoints *share_breakpoints(const char *path)
{
    static const struct breakpoints none;
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    /* Written out, since a hole in a full disk would end the job at its first touch. */
    errno = -file_write_at(fd, &none, sizeof none, 0);
    void *shared =
        errno ? MAP_FAILED : mmap(NULL, sizeof none, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    setenv(BREAKPOINTS_VARIABLE, path, 1);
    return shared == MAP_FAILED ? NULL : shared;
}

static bool has_failed(const struct monitor *monitor)
{
    vec_each (worker, &monitor->workers)
        if (worker->has_failed)
            return true;
    return false;
}

/* A helper process may hold a few tensors and never take a step. */
static bool has_seen_enough(const struct monitor *monitor)
{
    bool is_enough = false;
    vec_each (worker, &monitor->workers) {
        if (worker->pid && !worker_is_alive(worker))
            continue;
        if (!worker->can_stop && (worker->has_rank || worker->steps))
            return false;
        is_enough |= worker->can_stop;
    }
    return is_enough;
}

static uint64_t most_steps(const struct monitor *monitor)
{
    uint64_t steps = 0;
    vec_each (worker, &monitor->workers)
        steps = max_u64(steps, worker->steps);
    return steps;
}

static void show_progress(const struct monitor *monitor, uint64_t size)
{
    /* The thread that draws the line may still be reading the one before. */
    static char lines[2][96];
    static size_t turn;
    uint64_t steps = most_steps(monitor);
    char *line = lines[turn++ % 2];
    snprintf(line, sizeof *lines, "size %" PRIu64 ": %s", size,
             steps                    ? format_short("pass %" PRIu64, steps + 1).text
             : monitor->workers.count ? "no pass has ended yet"
                                      : "no GPU memory is in use yet");
    progress_show(line, 0, 0);
}

/* Returns whether it had to be stopped. */
static bool follow(struct monitor *monitor, uint64_t size)
{
    uint64_t patience = MILLISECONDS(1000), failed_at = 0;
    while (!monitor->is_interrupted) {
        uint64_t began = now_ns();
        bool has_ended = !monitor->command;
        monitor_poll(monitor);
        /* A script may leave its job running in the background. */
        if (has_ended && (monitor->status || !monitor_has_live_worker(monitor)))
            return false;
        bool is_saving = file_watch_sees_save(&monitor->files);
        uint64_t cost = now_ns() - began;
        show_progress(monitor, size);
        failed_at = !failed_at && has_failed(monitor) ? now_ns() : failed_at;
        /* The other ranks of one that has run out may be stuck, waiting for it. */
        bool is_stuck =
            failed_at && now_ns() - max_u64(failed_at, monitor->last_event_ns) > AFTER_FAILURE;
        if ((is_stuck && !is_saving) ||
            ((failed_at ? now_ns() - failed_at > AFTER_FAILURE : has_seen_enough(monitor)) &&
             trial_pause(monitor, patience = min_u64(2 * patience, MILLISECONDS(60000))))) {
            trial_end_workers(monitor);
            return true;
        }
        monitor_sleep(monitor, max_u64(POLL, 2 * cost));
    }
    return true;
}

static void print_last_lines(int output)
{
    enum { TAIL_BYTES = 4096, TAIL_LINES = 12 };
    char tail[TAIL_BYTES + 1] = "";
    off_t end = lseek(output, 0, SEEK_END), start = end > TAIL_BYTES ? end - TAIL_BYTES : 0;
    file_read_at(output, tail, (size_t)(end - start), (uint64_t)start);
    AUTO_FREE VEC(char *) lines = {0};
    for (char *rest = tail, *line; (line = strtok_r(rest, "\r\n", &rest));)
        *vec_push(&lines) = line;
    for (size_t i = minus_or_zero(lines.count, TAIL_LINES); i < lines.count; i++) {
        AUTO_FREE char *shown = printable_copy(lines.items[i]);
        fprintf(stderr, "    %s\n", shown);
    }
}

static enum trial_end conclude(const struct monitor *monitor, uint64_t size, bool was_stopped,
                               int output)
{
    if (has_failed(monitor))
        return TRIAL_RAN_OUT;
    if (was_stopped) {
        AUTO_FREE char *mark = memory_printf("%s/" STOPPED_FILE, monitor->folder);
        close(open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
        print_error("size %" PRIu64 ": stopped after %" PRIu64 " passes", size,
                    most_steps(monitor));
        return TRIAL_DONE;
    }
    if (!monitor->status && monitor->workers.count) {
        print_error("size %" PRIu64 ": ran to its end", size);
        return TRIAL_DONE;
    }
    struct short_text how =
        WIFSIGNALED(monitor->status) ? format_short("died of signal %d", WTERMSIG(monitor->status))
        : monitor->status ? format_short("exited with status %d", WEXITSTATUS(monitor->status))
                          : format_short("allocated no GPU memory");
    print_error("at size %" PRIu64 " the command %s; its output is in %s/" OUTPUT_FILE, size,
                how.text, monitor->folder);
    print_last_lines(output);
    return TRIAL_FAILED;
}

static enum trial_end supervise(struct monitor *monitor, char *const *words, uint64_t size,
                                int output, const sigset_t *original)
{
    monitor->command = fork();
    if (!monitor->command)
        exec_command(words, size, output, original);
    if (monitor->command < 0) {
        print_error("cannot start the command: %s", strerror(errno));
        return TRIAL_FAILED;
    }
    bool was_stopped = follow(monitor, size);
    trial_end_all(monitor);
    monitor_poll(monitor);
    progress_end();
    return monitor->is_interrupted ? TRIAL_FAILED : conclude(monitor, size, was_stopped, output);
}

static enum trial_end run_in(const char *folder, char *const *words, uint64_t size, uint64_t steps,
                             const sigset_t *original)
{
    mkdir(folder, 0755);
    AUTO_FREE char *real = realpath(folder, NULL);
    AUTO_FREE char *log = memory_printf("%s/" OUTPUT_FILE, folder);
    AUTO_FREE char *shared = memory_printf("%s/.breakpoints", real ? real : folder);
    int output = real ? open(log, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    CLEANUP(monitor_free)
    struct monitor monitor = {.folder = folder,
                              .steps_wanted = steps,
                              .breakpoints = output < 0 ? NULL : share_breakpoints(shared),
                              .last_event_ns = now_ns(),
                              .files.own_folder = real};
    enum trial_end end = TRIAL_FAILED;
    if (monitor.breakpoints) {
        AUTO_FREE char *job = memory_printf("fit-%d-" TRIAL_PREFIX "%" PRIu64, getpid(), size);
        setenv("CUTRACE_DIR", real, 1);
        setenv("CUTRACE_JOB", job, 1);
        end = supervise(&monitor, words, size, output, original);
        munmap(monitor.breakpoints, sizeof *monitor.breakpoints);
    } else {
        print_error("cannot write in %s: %s", folder, strerror(errno));
    }
    unlink(shared);
    if (output >= 0)
        close(output);
    return end;
}

/* A trial has a supervising process of its own, since this one may have children that are not the
 * trial's, such as a shell's tee. It also ends the trial in order if this one is killed. */
enum trial_end trial_run(char *const *words, uint64_t size, const char *folder, uint64_t steps)
{
    sigset_t awaited, original;
    sigemptyset(&awaited);
    signals_add_stopping(&awaited);
    signals_add_unless_ignored(&awaited, SIGPIPE);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, INTERRUPT_SIGNAL);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    pid_t supervisor = fork();
    if (!supervisor) {
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        prctl(PR_SET_PDEATHSIG, INTERRUPT_SIGNAL);
        _exit(run_in(folder, words, size, steps, &original));
    }
    if (supervisor < 0)
        print_error("cannot start the command: %s", strerror(errno));
    int status = W_EXITCODE(TRIAL_FAILED, 0), interruption = 0;
    while (supervisor > 0 && !waitpid(supervisor, &status, WNOHANG)) {
        int received = sigwaitinfo(&awaited, NULL);
        if (received > 0 && received != SIGCHLD) {
            interruption = received;
            kill(supervisor, INTERRUPT_SIGNAL);
        }
    }
    if (interruption)
        raise(interruption);
    sigprocmask(SIG_SETMASK, &original, NULL);
    if (WIFSIGNALED(status))
        print_error("the process that watches the command died of signal %d", WTERMSIG(status));
    return WIFEXITED(status) ? (enum trial_end)WEXITSTATUS(status) : TRIAL_FAILED;
}

bool trial_was_stopped(const char *folder)
{
    AUTO_FREE char *mark = memory_printf("%s/" STOPPED_FILE, folder);
    return access(mark, F_OK) == 0;
}

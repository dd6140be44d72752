/* Runs a probe in a process group of its own, for a limited time, and reads what it left. */
#include "tools/doctor/doctor.h"

#include "base/host.h"
#include "base/units.h"
#include "base/wakeup.h"
#include "tools/output/print.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

__asm__(".pushsection .rodata\n"
        "doctor_python_source: .incbin \"src/tools/doctor/try_python.py\"\n"
        ".byte 0\n"
        ".popsection");
extern const char doctor_python_source[] __attribute__((visibility("hidden")));

enum { MOST_OUTPUT = 1 << 20, LAST_LINE_SHOWN = 300, KILL_WAIT_US = 2000000 };

static struct {
    char *folder, *script;
    uint64_t timeout_us;
    sigset_t awaited, original_mask;
    int interruption; /* the signal that asked us to stop, or 0 */
    unsigned probes;
} runner;

static bool write_script(void)
{
    runner.script = memory_printf("%s/cutrace_probe.py", runner.folder);
    int fd = open(runner.script, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    int error = file_write_at(fd, doctor_python_source, strlen(doctor_python_source), 0);
    close(fd);
    errno = -error;
    return !error;
}

bool probes_begin(uint64_t timeout_us)
{
    const char *base = getenv("TMPDIR");
    runner.folder = memory_printf("%s/cutrace-doctor-XXXXXX", base && *base ? base : "/tmp");
    if (!mkdtemp(runner.folder))
        return false;
    runner.timeout_us = timeout_us;
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, there would be no status to wait for */
    sigemptyset(&runner.awaited);
    sigaddset(&runner.awaited, SIGCHLD);
    signals_add_stopping(&runner.awaited);
    sigprocmask(SIG_BLOCK, &runner.awaited, &runner.original_mask);
    if (write_script())
        return true;
    int error = errno;
    probes_end();
    errno = error;
    return false;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    remove(path);
    return 0;
}

void probes_end(void)
{
    nftw(runner.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(runner.folder);
    free(runner.script);
    if (runner.interruption)
        raise(runner.interruption);
    sigprocmask(SIG_SETMASK, &runner.original_mask, NULL);
}

static _Noreturn void exec_probe(const char *const *command, const char *traces, const char *log)
{
    /* A program that only prints must not fill the disk before its time is up. */
    const struct rlimit file_size = {64 * MIB, 64 * MIB}, core_size = {0, 0};
    setsid();
    setrlimit(RLIMIT_FSIZE, &file_size);
    setrlimit(RLIMIT_CORE, &core_size);
    sigprocmask(SIG_SETMASK, &runner.original_mask, NULL);
    if (!freopen("/dev/null", "r", stdin) || !freopen(log, "a", stdout) ||
        !freopen(log, "a", stderr))
        _exit(EXIT_FAILURE);
    setenv("CUTRACE_DIR", traces, 1);
    setenv("CUTRACE_SIZE", "4M", 1);
    unsetenv("CUTRACE_OFF");
    execv(command[0], (char *const *)command);
    dprintf(STDERR_FILENO, "%s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

/* Leaves the child unreaped, so that its pid still names its group. */
static bool await_end(pid_t child, uint64_t timeout_us, siginfo_t *end)
{
    for (uint64_t start = now_ns(), waited = 0;; waited = (now_ns() - start) / 1000) {
        *end = (siginfo_t){0};
        waitid(P_PID, (id_t)child, end, WEXITED | WNOHANG | WNOWAIT);
        if (end->si_pid || waited >= timeout_us)
            return end->si_pid;
        uint64_t left = timeout_us - waited;
        struct timespec pause = {(time_t)(left / 1000000), (long)(left % 1000000 * 1000)};
        int received = sigtimedwait(&runner.awaited, NULL, &pause);
        if (received > 0 && received != SIGCHLD) {
            runner.interruption = received;
            return false;
        }
    }
}

static void supervise(pid_t child, struct buffer *failure)
{
    siginfo_t end;
    if (!await_end(child, runner.timeout_us, &end))
        buffer_printf(failure, "did not finish in %s", DURATION(runner.timeout_us));
    else if (end.si_code != CLD_EXITED)
        buffer_printf(failure, "died of signal %d (%s)", end.si_status, strsignal(end.si_status));
    else if (end.si_status)
        buffer_printf(failure, "exited with status %d", end.si_status);
    kill(child, SIGKILL);
    kill(-child, SIGKILL);
    /* A process that is stuck in the driver outlives even that. */
    if (await_end(child, KILL_WAIT_US, &end))
        waitpid(child, NULL, 0);
}

/* Collects the facts. The last line that is no fact may say why the probe failed, so it is
 * appended to `failure`. */
static void read_log(struct probe *probe, const char *log, struct buffer *failure)
{
    char *rest = probe->output = memory_zeroed(MOST_OUTPUT);
    const char *last_line = NULL;
    host_read_text(log, rest, MOST_OUTPUT);
    for (char *line; (line = strtok_r(rest, "\r\n", &rest));) {
        char *value = strstr(line, FACT_PREFIX);
        if (!value) {
            last_line = line;
            continue;
        }
        value += strlen(FACT_PREFIX);
        char *key = strsep(&value, " ");
        *vec_push(&probe->facts) = (struct note){key, value ? value : ""};
    }
    if (!failure->count && !probe_fact(probe, "done"))
        buffer_printf(failure, "did not run the probe");
    if (failure->count && last_line)
        buffer_printf(failure, ": %.*s", LAST_LINE_SHOWN, last_line);
}

static void read_trace(struct probe *probe, const char *folder)
{
    CLEANUP(job_free) struct job job = {0};
    AUTO_FREE struct buffer complaints = {0};
    if (!job_find(&job, &(struct job_request){.path = folder, .rank = UNKNOWN}, &complaints))
        return;
    CLEANUP(trace_close) struct trace trace;
    if (trace_load(&trace, job_principal(&job)->path, NULL))
        return;
    probe->coverage = trace.model.coverage;
    probe->walk = trace.model.walk.state;
}

void probe_run(struct probe *probe, const char *python, const char *argument)
{
    if (runner.interruption)
        return;
    const char *command[] = {python ? python : "/proc/self/exe", python ? runner.script : "doctor",
                             argument, NULL};
    AUTO_FREE char *traces = memory_printf("%s/%u", runner.folder, runner.probes++);
    AUTO_FREE char *log = memory_printf("%s.log", traces);
    struct buffer failure = {0};
    pid_t child = fork();
    if (child == 0)
        exec_probe(command, traces, log);
    if (child < 0)
        buffer_printf(&failure, "could not be started: %s", strerror(errno));
    else
        supervise(child, &failure);
    read_log(probe, log, &failure);
    read_trace(probe, traces);
    probe->failure = failure.count ? (char *)buffer_string(&failure) : NULL;
}

const char *probe_fact(const struct probe *probe, const char *key)
{
    vec_each (fact, &probe->facts)
        if (strcmp(fact->key, key) == 0)
            return fact->value;
    return NULL;
}

void probe_free(struct probe *probe)
{
    free(probe->output);
    vec_free(&probe->facts);
    free(probe->failure);
}

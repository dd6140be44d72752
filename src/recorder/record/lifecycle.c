#include "recorder/record/lifecycle.h"

#include "base/units.h"
#include "core/stacks/own_code.h"
#include "recorder/capture/process.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/mode.h"
#include "recorder/record/crash.h"
#include "recorder/record/facts.h"
#include "recorder/record/reporter.h"
#include "recorder/record/threads.h"
#include "recorder/shared/breakpoints.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/native.h"
#include "recorder/stacks/source_digests.h"
#include "recorder/stacks/stacks.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/verdict.h"
#include "recorder/writer/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/uio.h>

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

/* A relative CUTRACE_DIR is under the folder where the process started, wherever it has gone. */
static char first_folder[PATH_MAX];

_Noreturn void memory_exhausted(void)
{
    /* Before the hooks stop, since the job may end at any moment after. */
    recorder.tail_flags |= TAIL_ABANDONED;
    say_literal_once("out of host memory; recording has stopped");
    recorder.state = RECORDER_STOPPED;
    wake(&queue.for_writer);
    longjmp(*this_thread.guard, 1);
}

/* The child has none of our threads, nor the queue. */
static void after_fork_in_child(void)
{
    stacks_after_fork();
    crash_after_fork();
    threads_watch_main();
    this_thread.id = 0;
    recorder.queue_owner = 0;
    if (recorder.state == RECORDER_IDLE && pthread_mutex_trylock(&start_lock) == 0)
        pthread_mutex_unlock(&start_lock);
    else
        recorder.state = RECORDER_STOPPED;
}

static void remember_folder(void)
{
    if (!getcwd(first_folder, sizeof first_folder))
        *first_folder = '\0';
}

/* Fork handlers prepare last to first, so ours takes its lock after most of the job's own. */
__attribute__((constructor)) static void watch_process(void)
{
    if (library_mode() != MODE_RECORDER)
        return;
    int job_errno = errno;
    pthread_atfork(stacks_before_fork, stacks_after_fork, after_fork_in_child);
    threads_watch_main();
    remember_folder();
    unwinder_load_early(); /* a program that is linked to the driver may never call dlsym */
    errno = job_errno;
}

char *recorder_folder_setting(void)
{
    return trace_folder_setting(*first_folder ? first_folder : NULL);
}

/* Sets the folder, and returns the trace's size. A bad value gets one line and the default. */
static uint64_t read_settings(void)
{
    struct buffer problem = {0};
    parts_off_setting(&problem);
    if (problem.count)
        say(UNKNOWN_PART "; ignoring it", buffer_string(&problem));
    problem.count = 0;
    uint64_t size = trace_size_setting(&problem);
    if (problem.count)
        say("%s; using 64M", buffer_string(&problem));
    vec_free(&problem);
    /* Another library's constructor may allocate before ours has run. */
    if (!*first_folder)
        remember_folder();
    recorder.folder = recorder_folder_setting();
    own_code_read_setting(*first_folder ? first_folder : NULL);
    return size;
}

static uint64_t allowed_size(uint64_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur >= size ||
        limit.rlim_cur < TRACE_MIN_SIZE)
        return size;
    say("the file size limit keeps the trace to %s", SIZE(limit.rlim_cur));
    return limit.rlim_cur;
}

static void save_at_exit(void)
{
    if (!recorder_has_queue())
        return;
    if (recorder_is_active()) {
        background_catch_up(now_ns() + MILLISECONDS(200));
        reporter_print_last(now_ns() + MILLISECONDS(1000));
        source_digests_finish();
    }
    recorder.tail_flags |= TAIL_EXITED;
    writer_flush_at_end();
}

static void open_trace(void *context UNUSED)
{
    struct identity *identity = &recorder.identity;
    uint64_t size = read_settings();
    breakpoints_open();
    process_identify(identity);
    identity->start_unix_ns = clock_ns(CLOCK_REALTIME);
    identity->start_monotonic_ns = now_ns();
    identity->salt = hash_step(identity->start_unix_ns, identity->pid);
    header_plan(identity, allowed_size(size));
    /* A tail is smaller than the queue that it holds, so the file's room for it sizes both. */
    if (say_start() && background_start() &&
        queue_open(header_tail_room(identity), identity->start_monotonic_ns) && writer_start()) {
        recorder.queue_owner = (pid_t)syscall(SYS_getpid);
        at_quick_exit(save_at_exit);
    }
    if (recorder_has_queue() && model_thread_start()) {
        enum recorder_state idle = RECORDER_IDLE; /* unless a thread ran out of memory */
        atomic_compare_exchange_strong(&recorder.state, &idle, RECORDER_ACTIVE);
    } else {
        recorder.tail_flags |= TAIL_ABANDONED;
        recorder.state = RECORDER_STOPPED;
        say("cannot start the recorder's threads; nothing is recorded");
    }
}

static void start(void *unused)
{
    unwinder_load();
    struct process_facts facts = facts_gather();
    pthread_mutex_lock(&start_lock);
    bool opened = recorder.state == RECORDER_IDLE && recorder_guard(open_trace, unused);
    pthread_mutex_unlock(&start_lock);
    if (opened && recorder_is_active())
        facts_record(&facts);
}

bool recorder_start(void)
{
    if (recorder.state != RECORDER_IDLE || library_mode() != MODE_RECORDER)
        return recorder_is_active();
    recorder_guard(start, NULL);
    if (!recorder_has_queue()) /* then nothing waits for stderr at the exit */
        say_flush();
    return recorder_is_active();
}

static bool is_failure(int status)
{
    return status & 0xff;
}

/* Returns what verdict_repeat takes. */
static uint64_t begin_exit(int status)
{
    say_hold(false);
    if (!is_failure(status)) {
        verdict_note_success();
        reports_review_verdict();
    }
    return verdict_count();
}

void recorder_note_exit(int status)
{
    if (!recorder_has_queue())
        return;
    uint64_t verdicts = begin_exit(status);
    save_at_exit();
    verdict_repeat(verdicts);
}

static void finish(void *context UNUSED)
{
    uint64_t deadline = now_ns() + MILLISECONDS(3000);
    background_catch_up(now_ns() + MILLISECONDS(1000));
    source_digests_finish();
    /* Should the last checkpoint come too late, the tail has the events and the exit. */
    recorder.tail_flags |= TAIL_EXITED;
    /* An exit event would vouch for a trace that was abandoned meanwhile. */
    if (atomic_exchange(&recorder.state, RECORDER_STOPPED) != RECORDER_ACTIVE ||
        !record((struct event){.kind = EVENT_EXIT})) {
        writer_flush_at_end();
        return;
    }
    wake(&queue.filled);
    if (!writer_wait_closed(deadline))
        reports_print_unsaved();
    say_flush();
}

static void finish_and_repeat(void *status)
{
    if (recorder_has_queue() && recorder_is_active()) {
        uint64_t verdicts = begin_exit(*(int *)status);
        recorder_guard(finish, NULL);
        verdict_repeat(verdicts);
    } else {
        recorder_note_exit(*(int *)status);
    }
    if (is_failure(*(int *)status))
        verdict_repeat_childs(*first_folder ? first_folder : NULL);
}

static void finish_at_exit(int status, void *context UNUSED)
{
    int job_errno = errno;
    /* If busy, a signal handler has called exit, perhaps under one of our locks. */
    if (this_thread.busy)
        recorder_note_exit(status);
    else
        recorder_guard(finish_and_repeat, &status);
    errno = job_errno;
}

static struct iovec text(const char *string)
{
    return (struct iovec){(void *)string, strlen(string)};
}

/* At the end, since with its exports hidden the library sees no allocation. It says nothing in a
 * program without CUDA, and neither waits for stderr nor writes to a file that took its number. */
static void say_what_was_missing(const char *missing_import)
{
    bool has_driver = false;
    libraries_hold(driver_check_loaded, &has_driver);
    struct pollfd stream = {STDERR_FILENO, POLLOUT, 0};
    struct iovec parts[] = {text("cutrace: nothing was recorded: this program's C library lacks "),
                            text(missing_import),
                            text("; the wheel and the tarball need glibc 2.17 or later\n")};
    if (has_driver && fcntl(STDERR_FILENO, F_GETFD) == 0 && poll(&stream, 1, 0) == 1 &&
        stream.revents == POLLOUT)
        syscall(SYS_writev, STDERR_FILENO, parts, COUNT_OF(parts));
}

/* The destructors of the job's libraries run after a preload's. A handler that is registered now
 * runs after them all, and so sees their frees. */
__attribute__((destructor)) static void finish_last(void)
{
    if (library_mode() == MODE_OTHER_LIBC && mode_missing_import())
        say_what_was_missing(mode_missing_import());
    if (library_mode() != MODE_RECORDER)
        return;
    int job_errno = errno;
    if (on_exit(finish_at_exit, NULL) != 0)
        finish_at_exit(0, NULL);
    errno = job_errno;
}

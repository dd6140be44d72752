#include "recorder/shared/state.h"

#include "base/hash.h"
#include "base/units.h"
#include "recorder/capture/driver.h"
#include "recorder/loader/mode.h"
#include "recorder/stacks/native.h"
#include "recorder/capture/process.h"
#include "recorder/record/crash.h"
#include "recorder/record/reporter.h"
#include "recorder/record/facts.h"
#include "recorder/record/background.h"
#include "recorder/shared/queue.h"
#include "recorder/shared/printer.h"
#include "recorder/stacks/stacks.h"
#include "recorder/record/model_thread.h"
#include "recorder/writer/tail_writer.h"
#include "recorder/shared/threads.h"
#include "recorder/stacks/unwinder.h"
#include "recorder/writer/writer.h"

#include <errno.h>
#include <pthread.h>
#include <sys/resource.h>

#define END_WAIT MILLISECONDS(1000)

PER_THREAD struct thread this_thread;
HOT_DATA struct recorder recorder;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

/* Once the queue is open, and never in a child. */
static _Atomic pid_t queue_owner;

/* Children of vfork and of a bare clone run no fork handlers, so this asks the kernel. Before
 * glibc 2.25, getpid gives such a child its parent's pid. */
static bool has_queue(void)
{
    return queue_owner && queue_owner == syscall(SYS_getpid);
}

_Noreturn void memory_exhausted(void)
{
    static const char message[] = "cutrace: out of host memory; recording has stopped\n";
    static _Atomic bool said;
    /* Before the hooks stop, since the job may end at any moment after. */
    tail_set_flag(TAIL_ABANDONED);
    if (!atomic_exchange(&said, true))
        say_text(message, sizeof message - 1);
    recorder.state = RECORDER_STOPPED;
    writer_nudge();
    longjmp(*this_thread.rescue, 1);
}

bool recorder_guard(void (*work)(void *), void *argument)
{
    jmp_buf rescue, *outer = this_thread.rescue;
    int cancellation;
    volatile bool finished = false;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    this_thread.rescue = &rescue;
    if (!setjmp(rescue)) {
        work(argument);
        finished = true;
    }
    this_thread.rescue = outer;
    pthread_setcancelstate(cancellation, NULL);
    return finished;
}

void recorder_with_lock(pthread_mutex_t *lock, void (*work)(void *), void *argument)
{
    pthread_mutex_lock(lock);
    bool finished = recorder_guard(work, argument);
    pthread_mutex_unlock(lock);
    if (!finished)
        memory_exhausted();
}

static uint32_t own_thread_id(void)
{
    if (!this_thread.id)
        this_thread.id = (uint32_t)syscall(SYS_gettid);
    return this_thread.id;
}

HOT FLATTEN uint64_t record_in_place(struct event *event)
{
    event->thread = own_thread_id();
    return queue_push(event, NULL);
}

uint64_t record_with(struct event event, const struct buffer *payload)
{
    event.thread = own_thread_id();
    event.payload_size = payload ? (uint32_t)payload->count : 0;
    if (event.device >= MAX_DEVICES || event.payload_size > MAX_PAYLOAD)
        return 0;
    uint64_t position = queue_push(&event, payload ? payload->items : NULL);
    if (event.kind == EVENT_ALLOC || event.kind == EVENT_HANDLE_CREATE || event.kind == EVENT_MAP)
        writer_see_segment();
    return position;
}

uint64_t record(struct event event)
{
    return record_with(event, NULL);
}

void record_note(const char *key, const char *value)
{
    struct buffer payload = {0};
    buffer_text(&payload, key);
    buffer_text(&payload, value);
    record_with((struct event){.kind = EVENT_NOTE}, &payload);
    vec_free(&payload);
}

void record_trouble(enum trouble trouble)
{
    record((struct event){.kind = EVENT_TROUBLE, .troubles = (uint64_t)1 << trouble});
}

/* The child has none of our threads, nor the queue. */
static void after_fork_in_child(void)
{
    stacks_after_fork();
    crash_after_fork();
    threads_watch_main();
    this_thread.id = 0;
    queue_owner = 0;
    if (recorder.state == RECORDER_IDLE && pthread_mutex_trylock(&start_lock) == 0)
        pthread_mutex_unlock(&start_lock);
    else
        recorder.state = RECORDER_STOPPED;
}

/* Fork handlers prepare last to first, so ours takes its lock after most of the job's own. */
__attribute__((constructor)) static void watch_process(void)
{
    if (library_mode() != MODE_RECORDER)
        return;
    int job_errno = errno;
    pthread_atfork(stacks_before_fork, stacks_after_fork, after_fork_in_child);
    threads_watch_main();
    errno = job_errno;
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

static void open_trace(void *unused)
{
    (void)unused;
    struct identity *identity = &recorder.identity;
    recorder.settings = settings_read();
    process_identify(identity);
    identity->start_unix_ns = clock_ns(CLOCK_REALTIME);
    identity->start_monotonic_ns = now_ns();
    identity->salt = hash_step(identity->start_unix_ns, identity->pid);
    header_plan(identity, allowed_size(recorder.settings.size));
    /* A tail is smaller than the queue that it holds, so the file's room for it sizes both. */
    if (say_start() && helper_start() &&
        queue_open(header_tail_room(identity), identity->start_monotonic_ns) && writer_start()) {
        queue_owner = (pid_t)syscall(SYS_getpid);
        at_quick_exit(recorder_note_exit);
    }
    if (has_queue() && stream_start()) {
        enum recorder_state idle = RECORDER_IDLE; /* unless a thread ran out of memory */
        atomic_compare_exchange_strong(&recorder.state, &idle, RECORDER_ACTIVE);
    } else {
        tail_set_flag(TAIL_ABANDONED);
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
    if (!has_queue()) /* then nothing waits for stderr at the exit */
        say_flush();
    return recorder_is_active();
}

static void flush_at_end(void)
{
    writer_flush(now_ns() + END_WAIT);
    say_flush();
}

void recorder_note_exit(void)
{
    if (!has_queue())
        return;
    if (recorder_is_active()) {
        helper_catch_up(now_ns() + MILLISECONDS(200));
        dump_last_failure(now_ns() + MILLISECONDS(1000));
    }
    tail_set_flag(TAIL_EXITED);
    flush_at_end();
}

void recorder_note_crash(void)
{
    if (!has_queue())
        return;
    if (recorder_is_active())
        dump_last_failure(now_ns() + MILLISECONDS(1000));
    flush_at_end();
}

static void finish(void *unused)
{
    (void)unused;
    uint64_t deadline = now_ns() + MILLISECONDS(3000);
    helper_catch_up(now_ns() + MILLISECONDS(1000));
    /* Should the last checkpoint come too late, the tail has the events and the exit. */
    tail_set_flag(TAIL_EXITED);
    /* An exit event would vouch for a trace that was abandoned meanwhile. */
    if (atomic_exchange(&recorder.state, RECORDER_STOPPED) != RECORDER_ACTIVE ||
        !record((struct event){.kind = EVENT_EXIT})) {
        flush_at_end();
        return;
    }
    wake(&queue.filled);
    if (!writer_wait_closed(deadline))
        dump_rescue();
    say_flush();
}

static void finish_at_exit(int status, void *unused)
{
    (void)status;
    /* If busy, a signal handler has called exit, perhaps under one of our locks. */
    if (this_thread.busy || !recorder_is_active())
        recorder_note_exit();
    else if (has_queue())
        recorder_guard(finish, unused);
}

/* The destructors of the job's libraries run after a preload's. A handler that is registered now
 * runs after them all, and so sees their frees. */
__attribute__((destructor)) static void finish_last(void)
{
    if (library_mode() != MODE_RECORDER)
        return;
    int job_errno = errno;
    if (on_exit(finish_at_exit, NULL) != 0)
        finish_at_exit(0, NULL);
    errno = job_errno;
}

#include "record/recorder.h"

#include "base/hash.h"
#include "capture/driver.h"
#include "capture/native.h"
#include "capture/process.h"
#include "record/crash.h"
#include "record/dump.h"
#include "record/facts.h"
#include "record/helper.h"
#include "record/queue.h"
#include "record/say.h"
#include "record/stacks.h"
#include "record/stream.h"
#include "record/threads.h"
#include "record/unwinder.h"
#include "record/writer.h"

#include <errno.h>
#include <pthread.h>

PER_THREAD struct thread this_thread;
HOT_DATA struct recorder recorder;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

/* Once the queue is open, and never in a child. */
static _Atomic pid_t queue_owner;

static _Atomic bool was_exhausted, exhaustion_is_unsaid;

/* Children of vfork and of a bare clone run no fork handlers, so this asks the kernel. Before
 * glibc 2.25, getpid gives such a child its parent's pid. */
static bool has_queue(void)
{
    return queue_owner && queue_owner == syscall(SYS_getpid);
}

static void mark_abandoned(void)
{
    if (has_queue())
        queue.journal.marks->abandoned = true;
}

_Noreturn void memory_exhausted(void)
{
    /* Before the hooks stop, since the job may end at any moment after; and again, in case the
     * queue opened in between. */
    mark_abandoned();
    recorder.state = RECORDER_STOPPED;
    mark_abandoned();
    if (has_queue())
        writer_flush_if_caller();
    if (!atomic_exchange(&was_exhausted, true))
        exhaustion_is_unsaid = true;
    longjmp(*this_thread.rescue, 1);
}

static bool guard_silently(void (*work)(void *), void *argument)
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

bool recorder_guard(void (*work)(void *), void *argument)
{
    static const char message[] = "cutrace: out of host memory; recording has stopped\n";
    bool finished = guard_silently(work, argument);
    if (!finished && atomic_exchange(&exhaustion_is_unsaid, false))
        say_text(message, sizeof message - 1);
    return finished;
}

/* Silent under the lock: stderr may block, and the writer needs its lock to mark the trace. */
void recorder_with_lock(pthread_mutex_t *lock, void (*work)(void *), void *argument)
{
    pthread_mutex_lock(lock);
    bool finished = guard_silently(work, argument);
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
    return queue_push(&event, payload ? payload->items : NULL);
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
    record((struct event){.kind = EVENT_TROUBLE, .a = (uint64_t)1 << trouble});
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
    int job_errno = errno;
    pthread_atfork(stacks_before_fork, stacks_after_fork, after_fork_in_child);
    threads_watch_main();
    errno = job_errno;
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
    if (writer_start()) {
        queue_owner = (pid_t)syscall(SYS_getpid);
        at_quick_exit(recorder_note_exit);
    }
    if (has_queue() && stream_start() && helper_start()) {
        enum recorder_state idle = RECORDER_IDLE; /* unless a thread ran out of memory */
        if (!atomic_compare_exchange_strong(&recorder.state, &idle, RECORDER_ACTIVE))
            mark_abandoned();
    } else {
        mark_abandoned();
        if (has_queue())
            writer_flush(now_ns() + MILLISECONDS(200));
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
    if (recorder.state == RECORDER_IDLE)
        recorder_guard(start, NULL);
    return recorder_is_active();
}

void recorder_note_exit(void)
{
    if (!has_queue())
        return;
    if (recorder_is_active()) {
        helper_catch_up(now_ns() + MILLISECONDS(200));
        dump_last_failure(now_ns() + MILLISECONDS(1000));
    }
    queue.journal.marks->exited = true;
    writer_flush(now_ns() + MILLISECONDS(200));
}

void recorder_note_crash(void)
{
    if (!has_queue() || !recorder_is_active())
        return;
    dump_last_failure(now_ns() + MILLISECONDS(1000));
    writer_flush(now_ns() + MILLISECONDS(200));
}

static void finish(void *unused)
{
    (void)unused;
    uint64_t deadline = now_ns() + MILLISECONDS(3000);
    helper_catch_up(now_ns() + MILLISECONDS(1000));
    /* An exit event would vouch for a trace that was abandoned meanwhile. */
    if (atomic_exchange(&recorder.state, RECORDER_STOPPED) != RECORDER_ACTIVE ||
        !record((struct event){.kind = EVENT_EXIT})) {
        queue.journal.marks->exited = true;
        writer_flush(now_ns() + MILLISECONDS(200));
        return;
    }
    wake(&queue.filled);
    if (!writer_wait_closed(deadline))
        dump_rescue();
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
    int job_errno = errno;
    if (on_exit(finish_at_exit, NULL) != 0)
        finish_at_exit(0, NULL);
    errno = job_errno;
}

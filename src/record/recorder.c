#include "record/recorder.h"

#include "base/hash.h"
#include "capture/driver.h"
#include "capture/native.h"
#include "capture/process.h"
#include "record/dump.h"
#include "record/facts.h"
#include "record/helper.h"
#include "record/queue.h"
#include "record/say.h"
#include "record/stacks.h"
#include "record/stream.h"
#include "record/writer.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

_Thread_local struct thread this_thread;
struct recorder recorder;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

_Noreturn void memory_exhausted(void)
{
    static const char message[] = "cutrace: out of host memory; recording has stopped\n";
    if (atomic_exchange(&recorder.state, RECORDER_STOPPED) != RECORDER_STOPPED)
        say_text(message, sizeof message - 1);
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

static void *run_thread(void *work)
{
    this_thread.busy = true;
    pthread_setname_np(pthread_self(), "cutrace");
    recorder_guard((void (*)(void *))work, NULL);
    return NULL;
}

bool recorder_spawn(void (*work)(void *))
{
    sigset_t all, saved;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    bool started = pthread_create(&thread, NULL, run_thread, (void *)work) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

uint64_t record_with(struct event event, const struct buffer *payload)
{
    if (!this_thread.id)
        this_thread.id = (uint32_t)syscall(SYS_gettid);
    event.thread = this_thread.id;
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

static void before_fork(void)
{
    pthread_mutex_lock(&start_lock);
    stacks_lock();
}

static void after_fork(void)
{
    stacks_unlock();
    pthread_mutex_unlock(&start_lock);
}

/* The child has none of our threads, nor the queue. */
static void after_fork_in_child(void)
{
    after_fork();
    this_thread.id = 0;
    if (recorder.state != RECORDER_IDLE)
        recorder.state = RECORDER_STOPPED;
}

static void register_fork_handlers(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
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
    if (writer_start() && stream_start() && helper_start()) {
        recorder.state = RECORDER_ACTIVE;
    } else {
        recorder.state = RECORDER_STOPPED;
        say("cannot start the recorder's threads; nothing is recorded");
    }
}

static void start(void *unused)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
    /* Whatever needs the loader's lock comes before ours. */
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

/* Children of vfork and of a bare clone run no fork handlers. */
static bool is_recording_process(void)
{
    return recorder_is_active() && (uint64_t)getpid() == recorder.identity.pid;
}

void recorder_note_exit(void)
{
    if (!is_recording_process())
        return;
    helper_catch_up(NULL, now_ns() + MILLISECONDS(200));
    queue.journal.marks->exited = true;
    writer_flush(now_ns() + MILLISECONDS(200));
}

static void finish(void *unused)
{
    (void)unused;
    uint64_t deadline = now_ns() + MILLISECONDS(3000);
    helper_catch_up(NULL, now_ns() + MILLISECONDS(1000));
    recorder.state = RECORDER_STOPPED;
    if (!record((struct event){.kind = EVENT_EXIT})) {
        queue.journal.marks->exited = true;
        return;
    }
    wake(&queue.filled);
    if (!writer_wait_closed(deadline))
        dump_rescue();
}

/* Runs after the job's exit handlers and static destructors, so it sees their frees. */
__attribute__((destructor)) static void finish_at_exit(void)
{
    int job_errno = errno;
    if (is_recording_process() && !this_thread.busy)
        recorder_guard(finish, NULL);
    errno = job_errno;
}

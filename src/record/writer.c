#include "record/writer.h"

#include "base/units.h"
#include "record/dump.h"
#include "record/folder.h"
#include "record/queue.h"
#include "record/recorder.h"
#include "record/say.h"
#include "record/store.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define FLUSH_PERIOD MILLISECONDS(40)
#define STUCK_AFTER MILLISECONDS(250)
#define OPEN_WAIT MILLISECONDS(2000)
#define BACKLOG_LIMIT (8 * MIB)
#define NO_MAPPING MAP_FAILED

struct write {
    struct buffer bytes;
    uint64_t offset, queue_end;
};

typedef VEC(struct write) write_list;

static struct {
    pthread_mutex_t lock; /* for the list */
    write_list waiting;
    _Atomic uint64_t backlog, busy_since, rounds;
    void *_Atomic mapping; /* set once, by whichever of the two threads decides first */
    _Atomic bool queue_is_open, lost, closing, closed;
    struct wakeup work, done;
    _Atomic pthread_t thread;
    /* The writer's own. */
    bool has_file, out_of_memory;
    uint64_t extent;
    struct journal_marks flushed;
} writer = {.lock = PTHREAD_MUTEX_INITIALIZER, .extent = HEADER_SIZE};

static uint64_t queue_region_size(void)
{
    return sizeof(struct journal_marks) + recorder.identity.queue_size;
}

static bool write_at(const void *bytes, size_t size, uint64_t offset)
{
    int error = writer.has_file ? store_write(bytes, size, offset) : 0;
    if (error)
        say_once("cannot write the trace in %s: %s; it will have gaps", recorder.settings.folder,
                 strerror(-error));
    return !error;
}

/* Stale marks would pass for the end of the run. Without them the trace reads as cut short. */
static void withdraw_queue(void)
{
    if (writer.flushed.magic && store_truncate(writer.extent) == 0)
        writer.flushed = (struct journal_marks){0};
}

/* Where the queue is not a mapping of the file, this copies it there. */
static void flush_queue(void)
{
    const struct journal *journal = &queue.journal;
    uint64_t base = recorder.identity.queue_offset;
    struct journal_marks marks = {
        .exited = journal->marks->exited, .lost = journal->marks->lost, .magic = JOURNAL_MAGIC};
    marks.abandoned = journal->marks->abandoned;
    marks.head = marks.head_copy = journal->marks->head;
    marks.tail = journal->marks->tail;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): its padding is spelled out */
    if (memcmp(&marks, &writer.flushed, sizeof marks) == 0)
        return;
    bool whole = true;
    for (uint64_t at = max_u64(writer.flushed.head, marks.tail); whole && at < marks.head;) {
        uint64_t start = at % journal->size, size = min_u64(marks.head - at, journal->size - start);
        whole = write_at(journal->data + start, size, base + sizeof marks + start);
        at += size;
    }
    /* Even after a failure: the head tells a reader that records are missing. */
    if (!write_at(&marks, sizeof marks, base))
        withdraw_queue();
    else if (whole)
        writer.flushed = marks;
}

static bool copies_queue(void)
{
    return writer.mapping == NO_MAPPING || store_was_replaced();
}

static void write_waiting(void)
{
    pthread_mutex_lock(&writer.lock);
    write_list writes = writer.waiting;
    writer.waiting = (write_list){0};
    pthread_mutex_unlock(&writer.lock);
    vec_each (write, &writes) {
        if (write_at(write->bytes.items, write->bytes.count, write->offset))
            writer.extent = max_u64(writer.extent, write->offset + write->bytes.count);
        else
            writer.lost = true;
        if (write->queue_end)
            queue_release(write->queue_end);
        writer.backlog -= write->bytes.count;
        vec_free(&write->bytes);
    }
    vec_free(&writes);
}

static void create_file(void *unused)
{
    (void)unused;
    int error = store_create(recorder.settings.folder, &recorder.identity);
    writer.has_file = !error;
    if (error)
        say("cannot create a trace in %s: %s; an OOM will still be reported here. CUTRACE_DIR "
            "sets the folder",
            recorder.settings.folder,
            error == FOLDER_PLANTED_LINK ? "the path has another user's link, or a loop of links"
                                         : strerror(-error));
}

static void map_queue(void)
{
    void *undecided = NULL, *region = NULL;
    if (writer.has_file && settings_allow(PART_MMAP))
        region = store_map(recorder.identity.queue_offset, queue_region_size());
    if (!atomic_compare_exchange_strong(&writer.mapping, &undecided,
                                        region ? region : NO_MAPPING) &&
        region)
        munmap(region, queue_region_size());
    wake(&writer.done);
}

static void work_one_round(void *unused)
{
    (void)unused;
    if (!writer.out_of_memory)
        dump_save();
    write_waiting();
    writer_flush_if_caller();
}

static void run(void *unused)
{
    writer.out_of_memory = !recorder_guard(create_file, unused);
    map_queue();
    writer.thread = pthread_self();
    for (bool closing = false; !closing;) {
        uint32_t seen = writer.work.count;
        closing = writer.closing;
        writer.busy_since = now_ns();
        /* The file has yet to learn how the job ends, so this thread outlives its memory. */
        if (!recorder_guard(work_one_round, unused))
            writer.out_of_memory = true;
        writer.busy_since = 0;
        writer.rounds++;
        wake(&writer.done);
        if (!closing)
            sleep_until(&writer.work, seen, now_ns() + FLUSH_PERIOD * (copies_queue() ? 1 : 100));
    }
    writer.thread = 0;
    if (store_is_deleted())
        say("the trace in %s was deleted while the job ran", recorder.settings.folder);
    /* A thread that slips past the closed queue must find memory there, not a hole in the file. */
    bool detached = writer.mapping == NO_MAPPING ||
                    mmap(writer.mapping, queue_region_size(), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    if (detached && !writer.lost && !writer.out_of_memory)
        store_truncate(writer.extent);
    writer.closed = true;
    wake(&writer.done);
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

bool writer_start(void)
{
    header_plan(&recorder.identity, allowed_size(recorder.settings.size));
    writer.busy_since = now_ns();
    if (!recorder_spawn(run))
        return false;
    uint64_t deadline = now_ns() + OPEN_WAIT;
    wait_until(&writer.done, writer.mapping, deadline);
    void *region = NULL;
    if (atomic_compare_exchange_strong(&writer.mapping, &region, NO_MAPPING) ||
        region == NO_MAPPING)
        region = mmap(NULL, queue_region_size(), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED)
        return false;
    queue_open(region, recorder.identity.queue_size, recorder.identity.start_monotonic_ns);
    writer.queue_is_open = true;
    if (writer.mapping == NO_MAPPING)
        writer_nudge();
    return true;
}

static void add_write(void *write)
{
    *vec_push(&writer.waiting) = *(struct write *)write;
}

void writer_submit(struct buffer *bytes, uint64_t offset, uint64_t queue_end)
{
    if (writer.backlog > BACKLOG_LIMIT) {
        say_once("the disk of %s does not keep up; the trace will have gaps",
                 recorder.settings.folder);
        writer.lost = true;
        queue_release(queue_end);
        vec_free(bytes);
        return;
    }
    writer.backlog += bytes->count;
    recorder_with_lock(&writer.lock, add_write, &(struct write){*bytes, offset, queue_end});
    *bytes = (struct buffer){0};
    writer_nudge();
}

bool writer_lost_a_write(void)
{
    return atomic_exchange(&writer.lost, false);
}

bool writer_is_stuck(void)
{
    uint64_t since = writer.busy_since;
    return since && now_ns() - since > STUCK_AFTER;
}

void writer_nudge(void)
{
    wake(&writer.work);
}

void writer_close(void)
{
    writer.closing = true;
    writer_nudge();
}

bool writer_wait_closed(uint64_t deadline)
{
    wait_until(&writer.done, writer.closed, deadline);
    return writer.closed;
}

void writer_flush_if_caller(void)
{
    if (pthread_equal(pthread_self(), writer.thread) && writer.queue_is_open && copies_queue())
        flush_queue();
}

void writer_flush(uint64_t deadline)
{
    /* The round under way may have looked at the queue already. */
    for (int i = 0; i < 2; i++) {
        uint64_t rounds = writer.rounds;
        writer_nudge();
        wait_until(&writer.done, writer.rounds > rounds || writer.closed, deadline);
    }
}

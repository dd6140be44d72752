#include "record/queue.h"

#include "base/hash_inline.h"
#include "capture/arch.h"
#include "record/event_clock.h"
#include "record/say.h"

#include <sched.h>
#include <sys/mman.h>

/* Counted in slices, so that a job that is suspended meanwhile loses only one of them. */
#define WAIT_SLICE MILLISECONDS(50)

enum { WAIT_SLICES = 10, PREFETCH_DISTANCE = 256 };

/* Linux 4.14 added it, so the headers that go with an old glibc lack it. */
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

struct queue queue;

/* Alone in its page, which a forked child gets zeroed. The queue is then closed even for a child
 * that no fork handler has told. */
static struct {
    _Alignas(LARGEST_PAGE) _Atomic bool locked;
    bool open, begun, dropping;
    uint64_t head, start_ns;
    uint64_t routine_end;        /* before it, a record with no payload needs nothing but storing */
    uint8_t *slot;               /* where the head falls in the data */
    struct journal_marks *marks; /* the journal's, without another cache line to read */
    struct event_clock clock;
    uint64_t next_wake; /* waking the model's thread for every event would cost a system call */
} producers;

static bool try_lock(void)
{
    return !atomic_exchange_explicit(&producers.locked, true, memory_order_acquire);
}

NOINLINE static void wait_for_lock(void)
{
    enum { SPINS = 64, YIELDS = 16 };
    unsigned tries = 0;
    do {
        for (; atomic_load_explicit(&producers.locked, memory_order_relaxed); tries++) {
            if (tries >= SPINS + YIELDS)
                syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
            else if (tries >= SPINS)
                sched_yield();
        }
    } while (!try_lock());
}

/* Held for some tens of nanoseconds, unless its holder is preempted or waits for room. Unlike a
 * mutex's, this release is a plain store. */
static void lock(void)
{
    if (!try_lock())
        wait_for_lock();
}

static void unlock(void)
{
    atomic_store_explicit(&producers.locked, false, memory_order_release);
}

void queue_open(void *region, uint64_t size, uint64_t start_ns)
{
    madvise(region, sizeof(struct journal_marks) + size, MADV_DONTFORK);
    madvise(&producers, sizeof producers, MADV_WIPEONFORK);
    queue.journal = journal_over(region, size);
    queue.journal.marks->magic = JOURNAL_MAGIC;
    lock();
    producers.start_ns = start_ns;
    producers.marks = queue.journal.marks;
    producers.open = true;
    unlock();
}

static uint64_t room(void)
{
    return queue.journal.size - (producers.head - queue.journal.marks->tail);
}

static uint64_t microseconds_now(void)
{
    return (event_clock_now(&producers.clock) - producers.start_ns) / 1000;
}

static void publish_head(void)
{
    struct journal_marks *marks = producers.marks;
    uint64_t head = producers.head;
    atomic_store_explicit(&marks->head_copy, head, memory_order_release);
    atomic_store_explicit(&marks->head, head, memory_order_release);
}

static void append(struct event *event, const void *payload)
{
    /* The run's first allocation is at 0, however long the trace then took to open. */
    event->time = producers.begun ? microseconds_now() : 0;
    producers.begun |= event_is_counted(event);
    journal_write(&queue.journal, &producers.head, event, payload);
    publish_head();
}

static bool make_room(uint64_t size)
{
    if (!producers.dropping) {
        for (int slice = 0; slice < WAIT_SLICES && room() < size; slice++) {
            uint64_t deadline = now_ns() + WAIT_SLICE;
            wake(&queue.filled);
            wait_until(&queue.drained, room() >= size, deadline);
        }
        producers.dropping = room() < size;
    } else if (room() >= queue.journal.size / 2) {
        producers.dropping = false;
        append(&(struct event){.kind = EVENT_LOST, .size = queue.journal.marks->lost}, NULL);
        queue.journal.marks->lost = 0;
    }
    return !producers.dropping;
}

/* Allocates nothing, since a hook may come here outside recorder_guard. */
static void warn_of_loss(void)
{
    static const char message[] =
        "cutrace: the recorder cannot keep up, and is dropping events; the trace counts them\n";
    static _Atomic bool said;
    if (!atomic_exchange(&said, true))
        say_text(message, sizeof message - 1);
}

/* Routine lasts until a record could wrap, find no room, or be due to wake the model's thread. */
static void plan_routine(void)
{
    producers.routine_end = 0;
    if (!producers.open || !producers.begun || producers.dropping)
        return;
    uint64_t offset = producers.head % queue.journal.size;
    uint64_t clear = min_u64(room(), queue.journal.size - offset);
    uint64_t end = min_u64(producers.head + clear, producers.next_wake);
    producers.slot = queue.journal.data + offset;
    producers.routine_end = end > PREFETCH_DISTANCE ? end - PREFETCH_DISTANCE : 0;
}

NOINLINE static uint64_t push_and_unlock(struct event *event, const void *payload)
{
    uint64_t size = journal_record_size(event), position = 0;
    bool wakes = false, drops = false;
    if (producers.open) {
        drops = (producers.dropping || room() < size) && !make_room(size);
        if (drops) {
            queue.journal.marks->lost += event->kind < EVENT_DEVICE_SAMPLE; /* samples come again */
        } else {
            append(event, payload);
            position = producers.head;
            producers.open = event->kind != EVENT_EXIT;
            wakes = position >= producers.next_wake;
        }
        if (wakes)
            producers.next_wake = position + queue.journal.size / 8;
    }
    plan_routine();
    unlock();
    if (wakes)
        wake(&queue.filled);
    if (drops)
        warn_of_loss();
    return position;
}

HOT FLATTEN uint64_t queue_push(struct event *event, const void *payload)
{
    lock();
    if (producers.head >= producers.routine_end || event->payload_size || event->kind == EVENT_EXIT)
        return push_and_unlock(event, payload);
    /* The model's thread had these lines last, and the job's next lock would wait for them. */
    arch_claim_line(producers.slot + PREFETCH_DISTANCE);
    struct bare_record *record = (void *)producers.slot;
    record->event = *event;
    record->event.time = event->time = microseconds_now();
    record->checksum = hash_bytes_inline(event, sizeof *event, producers.head);
    producers.slot += sizeof *record;
    uint64_t position = producers.head += sizeof *record;
    publish_head();
    unlock();
    return position;
}

void queue_release(uint64_t position)
{
    uint64_t tail = queue.journal.marks->tail;
    while (tail < position &&
           !atomic_compare_exchange_weak(&queue.journal.marks->tail, &tail, position))
        continue;
    wake(&queue.drained);
}

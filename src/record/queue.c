#include "record/queue.h"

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
    uint64_t head, start_ns;
    uint64_t offset; /* of the head in the data, which saves a division */
    struct event_clock clock;
    uint64_t next_wake; /* waking the model's thread for every event would cost a system call */
    bool open, begun, dropping;
} producers;

/* Held for some tens of nanoseconds, unless its holder is preempted or waits for room. Unlike a
 * mutex's, this release is a plain store. */
HOT static void lock(void)
{
    enum { SPINS = 64, YIELDS = 16 };
    for (unsigned tries = 0;
         atomic_exchange_explicit(&producers.locked, true, memory_order_acquire);) {
        for (; atomic_load_explicit(&producers.locked, memory_order_relaxed); tries++) {
            if (tries >= SPINS + YIELDS)
                syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000}, NULL);
            else if (tries >= SPINS)
                sched_yield();
        }
    }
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
    producers.open = true;
    unlock();
}

static uint64_t room(void)
{
    return queue.journal.size - (producers.head - queue.journal.marks->tail);
}

HOT static void append(struct event *event, const void *payload)
{
    /* The run's first allocation is at 0, however long the trace then took to open. */
    event->time =
        producers.begun ? (event_clock_now(&producers.clock) - producers.start_ns) / 1000 : 0;
    producers.begun |= event_is_counted(event);
    uint8_t *slot = queue.journal.data + producers.offset;
    if (!event->payload_size && producers.offset + PREFETCH_DISTANCE < queue.journal.size) {
        journal_write_bare(slot, producers.head, event);
        /* The model's thread had these lines last, and the job's next lock would wait for them. */
        __builtin_prefetch(slot + PREFETCH_DISTANCE, 1);
        producers.head += journal_record_size(event);
        producers.offset += journal_record_size(event);
    } else {
        journal_write(&queue.journal, &producers.head, event, payload);
        producers.offset = producers.head % queue.journal.size;
    }
    atomic_store_explicit(&queue.journal.marks->head_copy, producers.head, memory_order_release);
    atomic_store_explicit(&queue.journal.marks->head, producers.head, memory_order_release);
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

HOT uint64_t queue_push(struct event *event, const void *payload)
{
    uint64_t size = journal_record_size(event), position = 0;
    bool wakes = false, drops = false;
    lock();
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
    unlock();
    if (wakes)
        wake(&queue.filled);
    if (drops)
        warn_of_loss();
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

#include "record/queue.h"

#include "record/say.h"

#include <pthread.h>

#define FULL_WAIT MILLISECONDS(500)

struct queue queue;

static struct {
    _Alignas(64) pthread_mutex_t lock;
    uint64_t head, start_ns;
    uint64_t next_wake; /* waking the model's thread for every event would cost a system call */
    bool begun, dropping, closed;
} producers = {.lock = PTHREAD_MUTEX_INITIALIZER};

void queue_open(void *region, uint64_t size, uint64_t start_ns)
{
    queue.journal = journal_over(region, size);
    producers.start_ns = start_ns;
}

static uint64_t room(void)
{
    return queue.journal.size - (producers.head - queue.journal.marks->tail);
}

static void append(struct event *event, const void *payload)
{
    /* The run's first allocation is at 0, however long the trace then took to open. */
    event->time = producers.begun ? (now_ns() - producers.start_ns) / 1000 : 0;
    producers.begun |= event_is_counted(event);
    journal_store(&queue.journal, producers.head, event, sizeof *event);
    if (payload)
        journal_store(&queue.journal, producers.head + sizeof *event, payload, event->payload_size);
    producers.head += journal_record_size(event);
    atomic_store_explicit(&queue.journal.marks->head, producers.head, memory_order_release);
}

static bool make_room(uint64_t size)
{
    if (!producers.dropping) {
        uint64_t deadline = now_ns() + FULL_WAIT;
        wake(&queue.filled);
        wait_until(&queue.drained, room() >= size, deadline);
        producers.dropping = room() < size;
    } else if (room() >= queue.journal.size / 2) {
        producers.dropping = false;
        append(&(struct event){.kind = EVENT_LOST, .size = queue.journal.marks->lost}, NULL);
        queue.journal.marks->lost = 0;
    }
    return !producers.dropping;
}

uint64_t queue_push(struct event *event, const void *payload)
{
    uint64_t size = journal_record_size(event), position = 0;
    bool wakes = false, drops = false;
    pthread_mutex_lock(&producers.lock);
    if (!producers.closed) {
        drops = (producers.dropping || room() < size) && !make_room(size);
        if (drops) {
            queue.journal.marks->lost += event->kind < EVENT_HOST_SAMPLE;
        } else {
            append(event, payload);
            position = producers.head;
            producers.closed = event->kind == EVENT_EXIT;
            wakes = position >= producers.next_wake;
        }
        if (wakes)
            producers.next_wake = position + queue.journal.size / 8;
    }
    pthread_mutex_unlock(&producers.lock);
    if (wakes)
        wake(&queue.filled);
    if (drops)
        say_once("the recorder cannot keep up, and is dropping events; the trace counts them");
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

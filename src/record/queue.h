/* The queue from the job's threads to the model's. Where it is a mapping of the trace file, an
 * event survives SIGKILL as soon as queue_push returns.
 *
 * One short lock orders events and their times. Nothing else is ever taken under it. */
#pragma once

#include "base/wakeup.h"
#include "trace/journal.h"

struct queue {
    struct journal journal;
    struct wakeup filled; /* there is work for the model's thread */
    struct wakeup drained;
};

extern struct queue queue;

void queue_open(void *region, uint64_t size, uint64_t start_ns);

/* Stamps the event's time and queues it. Returns the position after it, or 0 if it was dropped:
 * on a full queue this waits briefly once, then drops until the queue is half empty. The exit
 * event closes the queue, after which the mapping may go. */
uint64_t queue_push(struct event *event, const void *payload);

/* Lets the records before `position` be overwritten. */
void queue_release(uint64_t position);

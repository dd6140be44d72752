/* Traces of the first release have no tail. They end with the recorder's queue itself, which was a
 * mapping of the file. Positions count bytes since the start of the run, and the data wraps.
 *
 * A record is an event, its payload padded to 8 bytes, and a checksum of both. The position seeds
 * the checksum, so what an earlier or a later lap left in the same place is not valid. */
#pragma once

#include "trace/header.h"

#define MAPPED_QUEUE_MAGIC 0x0a65756575715443 /* "CTqueue\n" */

struct mapped_queue_marks {
    uint64_t head; /* the end of the last whole record */
    uint64_t lost, exited, magic;
    uint64_t head_copy; /* so that damage to one cannot hide damage to a record */
    uint64_t abandoned;
    uint64_t unused[10];
};

/* How a record starts. */
struct mapped_event {
    uint8_t kind, flags;
    uint16_t device;
    uint32_t thread, stack, payload_size;
    uint64_t time, address, size, a, b;
};

/* Copies the queue into `data`, with its head as the marks' `events`. False if there is none. */
bool mapped_queue_copy(int fd, const struct identity *identity, struct tail_marks *marks,
                       struct buffer *data);

/* As tail_replay, with positions for numbers. */
uint64_t mapped_queue_replay(const struct buffer *data, uint64_t position, event_sink *sink,
                             void *context);

/* Reads the end of a format 1 trace from the first release, which has no tail. That recorder's
 * queue was a mapping of the file, and holds the newest events. Positions count bytes since the
 * start of the run, and the data wraps.
 *
 * A record is an event, its payload padded to 8 bytes, and a checksum of both. The position seeds
 * the checksum, so what an earlier or a later lap left in the same place is not valid. */
#pragma once

#include "trace/tail.h"

#define MAPPED_QUEUE_MAGIC 0x0a65756575715443 /* "CTqueue\n" */

struct mapped_queue_header {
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

/* Copies the queue into `data`, with its head as the index's `events`. False if there is none. */
bool mapped_queue_copy(int fd, uint64_t offset, uint64_t size, struct tail_index *index,
                       struct buffer *data);

/* As tail_read, with positions for numbers. */
uint64_t mapped_queue_read(const struct buffer *data, uint64_t position, event_sink *sink,
                           void *context);

/* The layout of the queue, which holds the events that are not yet in a chunk.
 * Positions count bytes since the start of the run; the data wraps at `size`. */
#pragma once

#include "trace/event.h"

#include <stdatomic.h>

struct journal_marks {
    _Atomic uint64_t head;   /* the end of the last whole record */
    _Atomic uint64_t lost;   /* events dropped since then */
    _Atomic uint64_t exited; /* set by _exit, which runs no handlers */
    uint8_t head_padding[40];
    _Atomic uint64_t tail; /* records before this may be overwritten */
    uint8_t tail_padding[56];
};

struct journal {
    struct journal_marks *marks;
    uint8_t *data;
    uint64_t size;
};

static inline struct journal journal_over(void *region, uint64_t size)
{
    return (struct journal){region, (uint8_t *)region + sizeof(struct journal_marks), size};
}

static inline uint64_t journal_record_size(const struct event *event)
{
    return sizeof *event + ((uint64_t)event->payload_size + 7) / 8 * 8;
}

static inline void journal_store(const struct journal *journal, uint64_t position,
                                 const void *bytes, size_t size)
{
    size_t at = position % journal->size, room = journal->size - at;
    if (size <= room) {
        memcpy(journal->data + at, bytes, size);
    } else {
        memcpy(journal->data + at, bytes, room);
        memcpy(journal->data, (const uint8_t *)bytes + room, size - room);
    }
}

static inline void journal_load(const struct journal *journal, uint64_t position, void *bytes,
                                size_t size)
{
    size_t at = position % journal->size, room = journal->size - at;
    if (size <= room) {
        memcpy(bytes, journal->data + at, size);
    } else {
        memcpy(bytes, journal->data + at, room);
        memcpy((uint8_t *)bytes + room, journal->data, size - room);
    }
}

/* Reads the record at `*position` and moves past it. False if no sound record ends by `head`. */
static inline bool journal_read(const struct journal *journal, uint64_t *position, uint64_t head,
                                struct event *event, uint8_t payload[MAX_PAYLOAD])
{
    if (head - *position < sizeof *event)
        return false;
    journal_load(journal, *position, event, sizeof *event);
    if (!event->kind || event->kind >= EVENT_KINDS || event->device >= MAX_DEVICES ||
        event->payload_size > MAX_PAYLOAD || journal_record_size(event) > head - *position)
        return false;
    if (event->payload_size)
        journal_load(journal, *position + sizeof *event, payload, event->payload_size);
    *position += journal_record_size(event);
    return true;
}

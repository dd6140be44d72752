/* The layout of the queue, which holds the events that are not yet in a chunk.
 * Positions count bytes since the start of the run; the data wraps at `size`.
 *
 * A record is an event, its payload padded to 8 bytes, and a checksum of both. The position seeds
 * the checksum, so what an earlier or a later lap left in the same place is not valid. */
#pragma once

#include "base/hash.h"
#include "trace/event.h"

#include <stdatomic.h>

#define JOURNAL_MAGIC 0x0a65756575715443 /* "CTqueue\n" */

struct journal_marks {
    _Atomic uint64_t head;   /* the end of the last whole record */
    _Atomic uint64_t lost;   /* events dropped since then */
    _Atomic uint64_t exited; /* set by _exit, which runs no handlers */
    uint64_t magic;
    _Atomic uint64_t head_copy; /* so that damage to one cannot hide damage to a record */
    _Atomic uint64_t abandoned; /* the recorder ran out of memory, and the job went on */
    uint8_t head_padding[16];
    _Atomic uint64_t tail; /* records before this may be overwritten */
    uint8_t tail_padding[56];
};

struct journal {
    struct journal_marks *marks;
    uint8_t *data;
    uint64_t size;
};

struct bare_record { /* one with no payload */
    struct event event;
    uint64_t checksum;
};

static inline struct journal journal_over(void *region, uint64_t size)
{
    return (struct journal){region, (uint8_t *)region + sizeof(struct journal_marks), size};
}

static inline uint64_t journal_record_size(const struct event *event)
{
    return sizeof *event + ((uint64_t)event->payload_size + 7) / 8 * 8 + sizeof(uint64_t);
}

static inline bool journal_event_is_valid(const struct event *event)
{
    return event->kind && event->kind < EVENT_KINDS && event->device < MAX_DEVICES &&
           event->payload_size <= MAX_PAYLOAD;
}

static inline uint64_t journal_checksum(uint64_t position, const struct event *event,
                                        const void *payload)
{
    uint64_t checksum = hash_bytes(event, sizeof *event, position);
    return event->payload_size ? hash_bytes(payload, event->payload_size, checksum) : checksum;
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

/* Stores a record at `*position` and moves past it. */
static inline void journal_write(const struct journal *journal, uint64_t *position,
                                 const struct event *event, const void *payload)
{
    uint64_t checksum = journal_checksum(*position, event, payload);
    journal_store(journal, *position, event, sizeof *event);
    if (payload)
        journal_store(journal, *position + sizeof *event, payload, event->payload_size);
    *position += journal_record_size(event);
    journal_store(journal, *position - sizeof checksum, &checksum, sizeof checksum);
}

/* Reads a record that has no payload and does not wrap, from its place in the data. False if the
 * one there is anything else. */
static inline bool journal_read_bare(const uint8_t *slot, struct event *event)
{
    memcpy(event, slot, sizeof *event);
    return !event->payload_size && journal_event_is_valid(event);
}

/* Reads the record at `*position` and moves past it, without looking at its checksum. False if no
 * well-formed record ends by `head`. */
static inline bool journal_read(const struct journal *journal, uint64_t *position, uint64_t head,
                                struct event *event, uint8_t payload[MAX_PAYLOAD])
{
    if (head - *position < sizeof *event)
        return false;
    journal_load(journal, *position, event, sizeof *event);
    if (!journal_event_is_valid(event) || journal_record_size(event) > head - *position)
        return false;
    if (event->payload_size)
        journal_load(journal, *position + sizeof *event, payload, event->payload_size);
    *position += journal_record_size(event);
    return true;
}

#include "trace/mapped_queue.h"

#include "base/hash.h"
#include "base/host.h"

/* The header is read first, so that in a live file every record before the head is complete. */
bool mapped_queue_copy(int fd, uint64_t offset, uint64_t size, struct tail_index *index,
                       struct buffer *data)
{
    struct mapped_queue_header found;
    if (size < MAX_PAYLOAD || file_read_at(fd, &found, sizeof found, offset) ||
        found.magic != MAPPED_QUEUE_MAGIC)
        return false;
    *index = (struct tail_index){.events = max_u64(found.head, found.head_copy),
                                 .lost = found.lost,
                                 .flags = (found.exited ? TAIL_EXITED : 0) |
                                          (found.abandoned ? TAIL_ABANDONED : 0)};
    *data = (struct buffer){memory_zeroed(size), size, size};
    file_read_at(fd, data->items, size, offset + sizeof found); /* records have checksums */
    return true;
}

/* The checksums say which records are there; the head only says how many there must be. */
uint64_t mapped_queue_read(const struct buffer *data, uint64_t position, event_sink *sink,
                           void *context)
{
    uint8_t payload[MAX_PAYLOAD];
    for (struct mapped_event event;;) {
        uint64_t stored;
        circular_read(data, position, &event, sizeof event);
        uint64_t size = sizeof event + round_up_to(event.payload_size, 8) + sizeof stored;
        if (!event.kind || event.kind >= EVENT_KINDS || event.device >= MAX_DEVICES ||
            event.payload_size > MAX_PAYLOAD || size > data->count)
            return position;
        circular_read(data, position + sizeof event, payload, event.payload_size);
        circular_read(data, position + size - sizeof stored, &stored, sizeof stored);
        uint64_t checksum = hash_bytes(&event, sizeof event, position);
        if (stored !=
            (event.payload_size ? hash_bytes(payload, event.payload_size, checksum) : checksum))
            return position;
        struct event converted = {.kind = event.kind,
                                  .flags = event.flags,
                                  .payload_size = event.payload_size,
                                  .thread = event.thread,
                                  .stack = event.stack,
                                  .device = event.device,
                                  .time = event.time,
                                  .address = event.address,
                                  .size = event.size,
                                  .a = event.a,
                                  .b = event.b};
        if (!sink(context, &converted, payload))
            return UNKNOWN;
        position += size;
    }
}

#include "recorder/writer/tail_writer.h"

#include "recorder/shared/state.h"
#include "recorder/writer/store.h"
#include "trace/batch.h"

static struct {
    struct queue_place place;
    struct batch_encoder batch;
    struct buffer pieces;
    uint64_t offset, written; /* where they start in the file, and how much of them is there */
    uint64_t events, lost;    /* as of the last look at the queue */
    bool has_exit;            /* which came after the process began to exit */
    struct tail_index index;  /* which points at the last pieces that were written */
    _Atomic uint64_t size;
} tail = {.batch.skips_links = true, .offset = HEADER_SIZE};

static void end_piece(void)
{
    if (tail.batch.events)
        tail_append(&tail.pieces, &tail.batch, tail.place.events - tail.batch.events,
                    recorder.identity.salt);
}

void tail_take_events(struct queue_place chunked)
{
    static uint8_t payload[MAX_PAYLOAD];
    tail.has_exit = recorder.tail_flags & TAIL_EXITED;
    /* In this order, a loss that ends meanwhile is counted twice rather than not at all. */
    tail.lost = queue.lost;
    uint64_t head = queue.head;
    if (tail.place.events < chunked.events)
        tail.place = chunked;
    for (struct event event; queue_read(&tail.place, head, &event, payload);) {
        batch_add(&tail.batch, &event, payload);
        if (tail.batch.events == BATCH_EVENTS)
            end_piece();
    }
    end_piece();
    tail.events = tail.place.events;
    tail.size = tail.pieces.count;
}

/* Writes the pieces from `written` up to `size`. */
static int write_up_to(uint64_t size)
{
    ASSERT(tail.written <= size && size <= tail.pieces.count);
    if (size > TAIL_MAX_SIZE || tail.offset + size > recorder.identity.size_limit)
        return -EFBIG;
    int error = size == tail.written ? 0
                                     : store_write(tail.pieces.items + tail.written,
                                                   size - tail.written, tail.offset + tail.written);
    if (!error) {
        tail.index.offset = tail.offset;
        tail.index.size = tail.written = size;
    }
    return error;
}

static int write_index(void)
{
    tail.index.checksum = tail_index_checksum(&tail.index, recorder.identity.salt);
    return store_write_index(&tail.index);
}

void tail_move_past(uint64_t end)
{
    uint64_t size = tail.written;
    if (end <= tail.offset)
        return;
    tail.offset = max_u64(end, tail.offset + size);
    tail.written = 0;
    if (size && !write_up_to(size))
        write_index();
}

void tail_drop_before(uint64_t next, uint64_t ring_end)
{
    size_t dropped = tail_size_before(&tail.pieces, next);
    if (dropped)
        memmove(tail.pieces.items, tail.pieces.items + dropped, tail.pieces.count - dropped);
    tail.size = tail.pieces.count -= dropped;
    tail.offset += min_u64(dropped, tail.written);
    tail.written = minus_or_zero(tail.written, dropped);
    /* Back to the ring's end, where that overwrites nothing that is still needed. A reader passes
     * through the dropped pieces for as long as the index starts at them. */
    if (!tail.written || tail.index.offset >= ring_end + tail.pieces.count) {
        tail.offset = ring_end;
        tail.written = 0;
    }
}

int tail_write_pieces(void)
{
    return write_up_to(tail.pieces.count);
}

int tail_write_index(void)
{
    tail.index.events = tail.events;
    tail.index.lost = tail.lost;
    tail.index.flags = recorder.tail_flags;
    /* An exit vouches for the events before it, unless they are known to be abandoned. */
    if (!tail.has_exit && !(recorder.tail_flags & TAIL_ABANDONED))
        tail.index.flags &= ~(uint64_t)TAIL_EXITED;
    return write_index();
}

void tail_rewrite(void)
{
    tail.written = 0;
}

bool tail_is_long(void)
{
    return tail.size > min_u64(header_tail_room(&recorder.identity) / 4, MIB);
}

#include "trace/tail.h"

#include "base/hash.h"
#include "trace/batch.h"

uint64_t tail_index_checksum(const struct tail_index *index, uint64_t salt)
{
    return hash_bytes(index, offsetof(struct tail_index, checksum), salt);
}

static uint64_t piece_checksum(const uint8_t *piece, uint64_t batch_size, uint64_t salt)
{
    const size_t skipped = offsetof(struct tail_piece, first);
    return hash_bytes(piece + skipped, sizeof(struct tail_piece) - skipped + batch_size, salt);
}

void tail_append(struct buffer *pieces, struct batch_encoder *batch, uint64_t first, uint64_t salt)
{
    batch_finish(batch);
    struct tail_piece piece = {0, first, (uint32_t)batch->events,
                               (uint32_t)(batch->parts[0].count + batch_size(batch))};
    size_t start = pieces->count;
    vec_reserve(pieces, start + sizeof piece + piece.size); /* so that it is added whole or not */
    buffer_append(pieces, &piece, sizeof piece);
    batch_move(batch, pieces);
    piece.checksum = piece_checksum(pieces->items + start, piece.size, salt);
    memcpy(pieces->items + start, &piece, sizeof piece);
}

size_t tail_size_before(const struct buffer *pieces, uint64_t next)
{
    size_t size = 0;
    for (struct tail_piece piece; size < pieces->count; size += sizeof piece + piece.size) {
        memcpy(&piece, pieces->items + size, sizeof piece);
        if (piece.first + piece.events > next)
            break;
    }
    return size;
}

struct tail_reader {
    uint64_t number, next;
    event_sink *sink;
    void *context;
};

/* A chunk may end in the middle of a piece. */
static bool pass_on_if_new(void *context, const struct event *event, const uint8_t *payload)
{
    struct tail_reader *reader = context;
    if (reader->number++ < reader->next)
        return true;
    reader->next = reader->sink(reader->context, event, payload) ? reader->number : UNKNOWN;
    return reader->next != UNKNOWN;
}

uint64_t tail_read(struct cursor pieces, uint64_t salt, uint64_t next, event_sink *sink,
                   void *context)
{
    struct tail_reader reader = {0, next, sink, context};
    for (struct tail_piece piece; reader.next != UNKNOWN && cursor_left(&pieces) >= sizeof piece;) {
        const uint8_t *start = cursor_take(&pieces, sizeof piece).at;
        memcpy(&piece, start, sizeof piece);
        struct cursor batch = cursor_take(&pieces, piece.size);
        if (pieces.failed || piece.first > reader.next ||
            piece.checksum != piece_checksum(start, piece.size, salt))
            break;
        reader.number = piece.first;
        if (!batch_decode(batch, pass_on_if_new, &reader))
            break;
    }
    return reader.next;
}

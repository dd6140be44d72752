/* The trace reader, through replay and the reports. An input is a trace as it is, or a recipe. */
#include "exercise.h"
#include "recipe.h"

#include "base/hash.h"
#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/chunker.h"
#include "trace/header.h"
#include "trace/mapped_queue.h"

enum { SALT = 1, RING_SIZE = 1 << 20, QUEUE_SIZE = MAX_PAYLOAD };

struct kitchen {
    struct chunker chunker;
    struct buffer file, chunk;
    struct cursor identity, summary;
    struct buffer pieces, queue; /* a tail, and a mapped queue */
    struct batch_encoder piece;
    uint64_t tail_events, head;
};

static void put(struct buffer *file, uint64_t offset, const void *bytes, size_t size)
{
    (void)vec_reach(file, offset + size - 1);
    memcpy(file->items + offset, bytes, size);
}

static void take_chunk(void *context, struct buffer *chunk, uint64_t offset)
{
    put(&((struct kitchen *)context)->file, HEADER_SIZE + offset, chunk->items, chunk->count);
}

static void add_chunk(struct kitchen *kitchen, enum chunk_type type, struct cursor raw)
{
    struct ring *ring = &kitchen->chunker.ring;
    struct buffer part = {(uint8_t *)raw.at, cursor_left(&raw), 0};
    ring_compress(ring, &kitchen->chunk, &part, 1);
    uint64_t offset = ring_place(ring, &kitchen->chunk, type, kitchen->chunker.model.time, 0);
    take_chunk(kitchen, &kitchen->chunk, offset);
}

static void add_record(struct kitchen *kitchen, const struct event *event, const uint8_t *payload)
{
    struct mapped_event record = {event->kind,   event->flags,   event->device,
                                  event->thread, event->stack,   event->payload_size,
                                  event->time,   event->address, event->size,
                                  event->a,      event->b};
    uint64_t checksum = hash_bytes(&record, sizeof record, kitchen->head);
    checksum = event->payload_size ? hash_bytes(payload, event->payload_size, checksum) : checksum;
    circular_write(&kitchen->queue, kitchen->head, &record, sizeof record);
    circular_write(&kitchen->queue, kitchen->head + sizeof record, payload, event->payload_size);
    kitchen->head += event_padded_size(event);
    circular_write(&kitchen->queue, kitchen->head, &checksum, sizeof checksum);
    kitchen->head += sizeof checksum;
}

static void add_events(struct kitchen *kitchen, struct cursor in, uint64_t letter)
{
    struct event event;
    while (cursor_left(&in) >= sizeof event) {
        memcpy(&event, cursor_take(&in, sizeof event).at, sizeof event);
        event.payload_size = min_u64(event.payload_size % MAX_PAYLOAD, cursor_left(&in));
        const uint8_t *payload = cursor_take(&in, event.payload_size).at;
        if (letter == PIECE_QUEUED)
            add_record(kitchen, &event, payload);
        event.kind %= EVENT_KINDS;
        event.device %= MAX_DEVICES;
        if (letter == PIECE_EVENTS)
            chunker_add(&kitchen->chunker, &event, payload);
        if (letter == PIECE_TAIL && kitchen->piece.events < BATCH_EVENTS)
            batch_add(&kitchen->piece, &event, payload);
    }
    chunker_flush(&kitchen->chunker, 0, false);
    uint64_t first = kitchen->tail_events;
    kitchen->tail_events += kitchen->piece.events;
    if (kitchen->piece.events)
        tail_append(&kitchen->pieces, &kitchen->piece, first, SALT);
}

static void add_epoch(struct kitchen *kitchen, bool fold)
{
    struct buffer raw = {0};
    checkpoint_write(&raw, &kitchen->chunker.model,
                     (struct checkpoint_detail){.fold = fold, .stacks = fold ? 2 : ALL_STACKS},
                     &kitchen->chunker.defined);
    add_chunk(kitchen, CHUNK_CHECKPOINT, cursor_over(raw.items, raw.count));
    vec_free(&raw);
}

static void add_piece(struct kitchen *kitchen, struct cursor piece)
{
    uint64_t letter = cursor_varint(&piece);
    if (letter == PIECE_IDENTITY)
        kitchen->identity = piece;
    else if (letter == PIECE_SUMMARY)
        kitchen->summary = piece;
    else if (letter == PIECE_BATCH || letter == PIECE_CHECKPOINT)
        add_chunk(kitchen, letter == PIECE_BATCH ? CHUNK_BATCH : CHUNK_CHECKPOINT, piece);
    else if (letter == PIECE_EVENTS || letter == PIECE_QUEUED || letter == PIECE_TAIL)
        add_events(kitchen, piece, letter);
    else if (letter == PIECE_EPOCH)
        add_epoch(kitchen, cursor_left(&piece));
    else if (letter == PIECE_GAP)
        kitchen->chunker.ring.last_sequence++;
}

/* Seals `body` and then `rest` at `offset`, and frees `body`. */
static void seal(struct buffer *file, uint64_t offset, struct buffer body, struct cursor rest)
{
    struct buffer sealed = {0};
    buffer_append(&body, rest.at, min_u64(cursor_left(&rest), 900));
    buffer_varint(&sealed, hash_bytes(buffer_string(&body), body.count, 0));
    buffer_varint(&sealed, body.count);
    buffer_append(&sealed, body.items, body.count);
    put(file, offset, sealed.items, sealed.count);
    vec_free(&sealed);
    vec_free(&body);
}

static void finish(struct kitchen *kitchen)
{
    struct buffer layout = {0}, *file = &kitchen->file;
    const uint64_t fields[] = {SALT, file->count - HEADER_SIZE, file->count,
                               kitchen->head ? QUEUE_SIZE : 0};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_varint(&layout, fields[i]);
    put(file, 0, kitchen->head ? TRACE_MAGIC "\1" : TRACE_MAGIC "\2", VERSION_OFFSET + 1);
    seal(file, IDENTITY_OFFSET, layout, kitchen->identity);
    seal(file, SUMMARY_OFFSET, (struct buffer){0}, kitchen->summary);
    struct mapped_queue_header old = {.head = kitchen->head, .magic = MAPPED_QUEUE_MAGIC};
    struct tail_index index = {file->count, kitchen->pieces.count, .events = kitchen->tail_events};
    index.checksum = tail_index_checksum(&index, SALT);
    put(file, INDEX_OFFSET, &index, sizeof index);
    if (kitchen->head) {
        buffer_append(file, &old, sizeof old);
        buffer_append(file, kitchen->queue.items, QUEUE_SIZE);
    } else {
        buffer_append(file, kitchen->pieces.items, kitchen->pieces.count);
    }
}

static struct buffer cook(struct cursor in)
{
    static const uint8_t blank_identity[10];
    const size_t separator = strlen(RECIPE_SEPARATOR);
    struct kitchen *kitchen = memory_zeroed(sizeof *kitchen);
    kitchen->identity = cursor_over(blank_identity, sizeof blank_identity);
    kitchen->summary = cursor_over(NULL, 0);
    (void)vec_reach(&kitchen->queue, QUEUE_SIZE - 1);
    (void)vec_reach(&kitchen->file, HEADER_SIZE - 1);
    chunker_init(&kitchen->chunker, RING_SIZE, SALT, take_chunk, kitchen);
    while (cursor_left(&in)) {
        const uint8_t *end = memmem(in.at, cursor_left(&in), RECIPE_SEPARATOR, separator);
        add_piece(kitchen, cursor_take(&in, (uint64_t)((end ? end : in.end) - in.at)));
        cursor_take(&in, separator);
    }
    finish(kitchen);
    struct buffer file = kitchen->file;
    chunker_free(&kitchen->chunker);
    vec_free(&kitchen->chunk);
    vec_free(&kitchen->queue);
    vec_free(&kitchen->pieces);
    batch_free(&kitchen->piece);
    free(kitchen);
    return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= VERSION_OFFSET && memcmp(data, TRACE_MAGIC, VERSION_OFFSET) == 0) {
        exercise(data, size);
        return 0;
    }
    struct buffer file = cook(cursor_over(data, size));
    exercise(file.items, file.count);
    vec_free(&file);
    return 0;
}

#include "trace/ring.h"

#include "base/hash.h"

#include <zstd.h>

enum { COMPRESSION_LEVEL = 1 };

bool ring_has_wrapped(const struct ring *ring)
{
    return ring->position > ring->size;
}

void ring_resize(struct ring *ring, uint64_t size)
{
    if (ring_has_wrapped(ring))
        return;
    ring->size = size;
    ring->position = min_u64(ring->position, size);
    vec_each (epoch, &ring->epochs)
        epoch->position = min_u64(epoch->position, size);
}

static struct epoch current_epoch(const struct ring *ring)
{
    return ring->epochs.count ? ring->epochs.items[ring->epochs.count - 1] : (struct epoch){0};
}

/* An epoch takes a fifth of the ring, so that four are always whole. In a large ring it takes less,
 * since a report reads a whole epoch. After a large checkpoint it takes more, or the next would be
 * due at once. */
bool ring_checkpoint_due(const struct ring *ring)
{
    struct epoch epoch = current_epoch(ring);
    uint64_t usual = min_u64(ring->size / 5, max_u64(8 * MIB, ring->size / 64));
    uint64_t least = epoch.checkpoint_size + min_u64(epoch.checkpoint_size, ring->size / 8);
    return ring->position - epoch.position >= max_u64(usual, least);
}

/* A checkpoint must not overwrite the current epoch, which is all that a reader has if the writer
 * is killed halfway. That leaves a quarter of the ring or more, wherever the ring wraps. */
uint64_t ring_checkpoint_room(const struct ring *ring)
{
    uint64_t free = minus_or_zero(current_epoch(ring).position + ring->size, ring->position);
    uint64_t before_end = min_u64(free, ring->size - ring->position % ring->size);
    uint64_t room = max_u64(before_end, free - before_end);
    return min_u64(max_u64(room, ring->size / 4), ring->size / 3);
}

static void compress_part(ZSTD_CCtx *compressor, struct buffer *chunk, const struct buffer *part,
                          ZSTD_EndDirective ending)
{
    ZSTD_inBuffer in = {part->items, part->count, 0};
    for (size_t left = 1; left;) {
        vec_reserve(chunk, chunk->count + 64 * KIB);
        ZSTD_outBuffer out = {chunk->items, chunk->capacity, chunk->count};
        left = ZSTD_compressStream2(compressor, &out, &in, ending);
        if (ZSTD_isError(left))
            memory_exhausted();
        chunk->count = out.pos;
    }
}

void ring_compress(struct ring *ring, struct buffer *chunk, const struct buffer *parts,
                   size_t part_count)
{
    if (!ring->compressor && !(ring->compressor = ZSTD_createCCtx()))
        memory_exhausted();
    struct chunk_header header = {0};
    for (size_t i = 0; i < part_count; i++)
        header.raw_size += (uint32_t)parts[i].count;
    chunk->count = 0;
    buffer_append(chunk, &header, sizeof header);

    ZSTD_CCtx_setParameter(ring->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(ring->compressor, header.raw_size);
    /* Flushing after each part gives every column its own entropy tables. */
    for (size_t i = 0; i < part_count; i++)
        compress_part(ring->compressor, chunk, &parts[i],
                      i + 1 < part_count ? ZSTD_e_flush : ZSTD_e_end);
}

static uint64_t header_checksum(const struct chunk_header *header, uint64_t salt)
{
    return hash_bytes(header, offsetof(struct chunk_header, header_checksum), salt);
}

static void evict_overwritten(struct ring *ring)
{
    struct epoch *epochs = ring->epochs.items;
    size_t gone = 0;
    while (gone + 1 < ring->epochs.count && epochs[gone].position + ring->size < ring->position)
        gone++;
    ring->epochs.count -= gone;
    memmove(epochs, epochs + gone, ring->epochs.count * sizeof *epochs);
}

uint64_t ring_place(struct ring *ring, struct buffer *chunk, enum chunk_type type, uint64_t time,
                    uint64_t next_event)
{
    uint64_t offset = ring->position % ring->size;
    if (offset + chunk->count > ring->size) {
        ring->position += ring->size - offset;
        offset = 0;
    }
    ring->last_sequence++;
    if (type == CHUNK_CHECKPOINT || !ring->epochs.count)
        *vec_push(&ring->epochs) = (struct epoch){ring->last_sequence, ring->position,
                                                  type == CHUNK_CHECKPOINT ? chunk->count : 0};
    ring->position += chunk->count;
    evict_overwritten(ring);

    struct chunk_header header;
    memcpy(&header, chunk->items, sizeof header);
    memcpy(header.magic, CHUNK_MAGIC, sizeof header.magic);
    header.type = type;
    header.stored_size = (uint32_t)(chunk->count - sizeof header);
    header.sequence = ring->last_sequence;
    header.oldest = ring->epochs.items[0].sequence;
    header.time = time;
    header.next_event = next_event;
    header.body_checksum = hash_bytes(chunk->items + sizeof header, header.stored_size, ring->salt);
    header.header_checksum = header_checksum(&header, ring->salt);
    memcpy(chunk->items, &header, sizeof header);
    return offset;
}

void ring_free(struct ring *ring)
{
    vec_free(&ring->epochs);
    ZSTD_freeCCtx(ring->compressor);
}

bool chunk_header_valid(const struct chunk_header *header, uint64_t salt)
{
    return memcmp(header->magic, CHUNK_MAGIC, sizeof header->magic) == 0 &&
           header->header_checksum == header_checksum(header, salt) &&
           header->raw_size <= CHUNK_MAX_RAW && header->stored_size <= CHUNK_MAX_RAW;
}

bool chunk_unpack(const struct chunk_header *header, const void *body, uint64_t salt,
                  struct buffer *raw)
{
    if (header->body_checksum != hash_bytes(body, header->stored_size, salt))
        return false;
    vec_reserve(raw, (size_t)header->raw_size + 1);
    raw->count = header->raw_size;
    return ZSTD_decompress(raw->items, raw->count, body, header->stored_size) == raw->count;
}

bool chunk_is_one_frame(const struct chunk_header *header, const void *body)
{
    return ZSTD_findFrameCompressedSize(body, header->stored_size) == header->stored_size;
}

/* Compresses chunks and finds each one's place in the trace's ring. An epoch is a checkpoint and
 * the batches after it, and the oldest epoch is overwritten first.
 *
 * A chunk is valid only if both of its checksums hold, so a killed writer can tear at most the
 * chunk that it was writing. Nothing here does I/O. */
#pragma once

#include "base/bytes.h"

#define CHUNK_MAGIC "CTck"
#define CHUNK_MAX_RAW (128 * MIB)

enum chunk_type { CHUNK_BATCH = 1, CHUNK_CHECKPOINT = 2 };

struct chunk_header {
    char magic[4];
    uint32_t type;
    uint32_t stored_size, raw_size;
    uint64_t sequence;   /* from 1 */
    uint64_t oldest;     /* the chunk that starts the oldest epoch still whole */
    uint64_t time;       /* of a batch's first event, or of a checkpoint */
    uint64_t next_event; /* the number of the first event after it, which the tail must supply */
    uint64_t body_checksum, header_checksum;
};

_Static_assert(sizeof(struct chunk_header) == 64, "the chunk header is part of the file format");

struct epoch {
    uint64_t sequence, position;
    uint64_t checkpoint_size;
};

struct ring {
    uint64_t size, salt;
    uint64_t position; /* counts through every lap */
    uint64_t last_sequence;
    VEC(struct epoch) epochs;
    void *compressor;
};

bool ring_has_wrapped(const struct ring *ring);
/* Has no effect once it has wrapped. If it holds more than `size`, it wraps at the next chunk. */
void ring_resize(struct ring *ring, uint64_t size);

bool ring_checkpoint_due(const struct ring *ring);
/* The most that a checkpoint should take now. */
uint64_t ring_checkpoint_room(const struct ring *ring);

/* Replaces `chunk` by room for a header and the compressed concatenation of `parts`. */
void ring_compress(struct ring *ring, struct buffer *chunk, const struct buffer *parts,
                   size_t part_count);
/* Makes a compressed chunk the ring's next one, and returns its offset in the ring. */
uint64_t ring_place(struct ring *ring, struct buffer *chunk, enum chunk_type type, uint64_t time,
                    uint64_t next_event);
void ring_free(struct ring *ring);

bool chunk_header_valid(const struct chunk_header *header, uint64_t salt);
/* Checks and decompresses a chunk's body into `raw`. */
bool chunk_unpack(const struct chunk_header *header, const void *body, uint64_t salt,
                  struct buffer *raw);
/* Whether a body is one zstd frame, with no other beside it that would be skipped unread. */
bool chunk_is_one_frame(const struct chunk_header *header, const void *body);

/* The tail: the newest events, which are not yet in a chunk. A batch compresses well only when it
 * spans many steps, so events also reach the file sooner, in small uncompressed pieces after the
 * ring. The index, in the header, says where those are. Events are numbered from 0. */
#pragma once

#include "trace/event.h"

#define TAIL_MAX_SIZE (8 * MIB)

enum tail_flag {
    TAIL_EXITED = 1,    /* the process left without an exit event, as by _exit */
    TAIL_ABANDONED = 2, /* the recorder stopped, and the job went on */
    TAIL_DISK_FULL = 4, /* the trace stopped growing, to spare the disk */
    TAIL_RAW_EXIT = 8, /* the process has code that could end it unseen, or nobody has looked yet */
};

struct tail_index {
    uint64_t offset, size; /* of the pieces, in the file */
    uint64_t events;       /* how many the chunks and the pieces should hold together */
    uint64_t lost;         /* dropped since the last of those */
    uint64_t flags;
    uint64_t checksum;
};

/* A batch of `size` bytes follows it. */
struct tail_piece {
    uint64_t checksum;
    uint64_t first; /* the number of its first event */
    uint32_t events, size;
};

_Static_assert(sizeof(struct tail_index) == 48 && sizeof(struct tail_piece) == 24,
               "these are part of the file format");

struct batch_encoder;

uint64_t tail_index_checksum(const struct tail_index *index, uint64_t salt);

/* Appends the batch as a piece, and resets it. */
void tail_append(struct buffer *pieces, struct batch_encoder *batch, uint64_t first, uint64_t salt);
/* The bytes at the start of a writer's own pieces that hold no event from number `next` on. */
size_t tail_size_before(const struct buffer *pieces, uint64_t next);

/* Gives `sink` the events from number `next` on, for as long as none is missing or damaged.
 * Returns the number that it reached, or UNKNOWN if the sink stopped it. */
uint64_t tail_read(struct cursor pieces, uint64_t salt, uint64_t next, event_sink *sink,
                   void *context);

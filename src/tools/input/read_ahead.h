/* Decodes a trace's next batch on another thread, while the model takes in the current one. */
#pragma once

#include "trace/reader.h"

#include <pthread.h>

struct decoded_batch {
    /* A cache line to itself, since the other of the two is in use by another thread. */
    _Alignas(64) const struct reader *reader;
    const struct chunk *chunk;
    bool unpacked, well_formed;
    struct buffer raw;
    decoded_list events;
};

struct read_ahead {
    struct decoded_batch batches[2];
    size_t current;
    pthread_t thread;
    bool is_ahead;
};

/* `chunk` is one of the reader's batches. The result lasts until the next call. */
const struct decoded_batch *read_ahead_take(struct read_ahead *ahead, const struct reader *reader,
                                            const struct chunk *chunk);
void read_ahead_free(struct read_ahead *ahead);

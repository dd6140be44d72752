#include "tools/input/read_ahead.h"

#include "trace/batch.h"

/* A smaller batch is decoded in the time that a thread takes to start. */
#define WORTH_A_THREAD (32 * KIB)

static void *decode(void *context)
{
    struct decoded_batch *batch = context;
    batch->events.count = 0;
    batch->unpacked = reader_unpack(batch->reader, batch->chunk, &batch->raw);
    batch->well_formed =
        batch->unpacked &&
        batch_decode_all(cursor_over(batch->raw.items, batch->raw.count), &batch->events);
    return NULL;
}

static void catch_up(struct read_ahead *ahead)
{
    if (ahead->is_ahead)
        pthread_join(ahead->thread, NULL);
    ahead->is_ahead = false;
}

const struct decoded_batch *read_ahead_take(struct read_ahead *ahead, const struct reader *reader,
                                            const struct chunk *chunk)
{
    struct decoded_batch *spare = &ahead->batches[ahead->current];
    struct decoded_batch *batch = &ahead->batches[ahead->current ^= 1];
    bool is_ready = ahead->is_ahead && batch->chunk == chunk;
    catch_up(ahead);

    const struct chunk *next = chunk + 1;
    if (next < reader->chunks.items + reader->chunks.count && next->header.type == CHUNK_BATCH &&
        next->header.raw_size >= WORTH_A_THREAD) {
        spare->reader = reader;
        spare->chunk = next;
        ahead->is_ahead = pthread_create(&ahead->thread, NULL, decode, spare) == 0;
    }
    if (!is_ready) {
        batch->reader = reader;
        batch->chunk = chunk;
        decode(batch);
    }
    return batch;
}

void read_ahead_free(struct read_ahead *ahead)
{
    catch_up(ahead);
    for (size_t i = 0; i < COUNT_OF(ahead->batches); i++) {
        vec_free(&ahead->batches[i].raw);
        vec_free(&ahead->batches[i].events);
    }
}

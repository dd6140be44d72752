/* Turns events into a trace's chunks. It keeps a model of the events, so that now and then it can
 * follow the batches with a checkpoint. A checkpoint and the batches after it are an epoch, which a
 * reader can read with nothing before it. */
#pragma once

#include "core/model/model.h"
#include "trace/batch.h"
#include "trace/ring.h"

/* Receives a chunk for `offset` in the ring, and may take over its bytes. */
typedef void chunk_sink(void *context, struct buffer *chunk, uint64_t offset);

struct chunker {
    struct catalog catalog;
    struct model model;
    struct batch_encoder batch;
    struct ring ring;
    struct catalog_progress defined; /* in this epoch */
    bool lacks_stacks;               /* this epoch's checkpoint left some out */
    bool folded;                     /* it has totals by site in place of blocks */
    bool needs_checkpoint;           /* the last event cannot be applied to a folded state */
    size_t too_many_blocks;          /* if it is folded: how many last failed to fit */
    uint64_t epoch_events_end, epoch_least_end; /* a count of events, and a position in the ring */
    chunk_sink *sink;
    void *context;
};

void chunker_init(struct chunker *chunker, uint64_t ring_size, uint64_t salt, chunk_sink *sink,
                  void *context);
/* May add to a free event what the model knows of its block. */
void chunker_add(struct chunker *chunker, struct event *event, const uint8_t *payload);
/* When this holds, flush before adding more. */
bool chunker_batch_is_full(const struct chunker *chunker);
/* Ends the batch, and follows it with a checkpoint if one is due or asked for. */
void chunker_flush(struct chunker *chunker, uint64_t next_event, bool checkpoint);
/* The live blocks. */
size_t chunker_blocks(const struct chunker *chunker);
void chunker_free(struct chunker *chunker);

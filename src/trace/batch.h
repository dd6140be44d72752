/* Encodes and decodes a batch: a run of events, stored by column so that it compresses well. Each
 * batch decodes on its own. */
#pragma once

#include "trace/event.h"

enum column {
    COLUMN_KIND,
    COLUMN_CONTEXT,
    COLUMN_TIME,
    COLUMN_STACK,
    COLUMN_SIZE_LINK,
    COLUMN_SIZE,
    COLUMN_ADDRESS_LINK,
    COLUMN_ADDRESS,
    COLUMN_FREE_LINK,
    COLUMN_TOTALS,
    COLUMN_FIELDS,
    COLUMN_PAYLOAD,
    COLUMN_LABEL,
    COLUMN_MODULE,
    COLUMNS,
};

enum { BATCH_EVENTS = 65536 };

struct batch_history;

struct batch_encoder {
    struct buffer parts[1 + COLUMNS]; /* the columns' lengths, then the columns */
    size_t events;
    uint64_t first_time;
    struct batch_history *history;
    /* Stores sizes and addresses as they are, and looks for no earlier event with the same. That
     * takes twice the bytes, but no cache misses. */
    bool skips_links;
};

void batch_add(struct batch_encoder *encoder, const struct event *event, const uint8_t *payload);
/* The bytes of all columns so far. */
size_t batch_size(const struct batch_encoder *encoder);
/* Completes `parts`, whose concatenation is the batch. */
void batch_finish(struct batch_encoder *encoder);
void batch_reset(struct batch_encoder *encoder);
/* Finishes the batch, appends it to `out`, and resets the encoder. */
void batch_move(struct batch_encoder *encoder, struct buffer *out);
void batch_free(struct batch_encoder *encoder);

/* batch_decoder.c */
struct batch_decoder;

/* Events are decoded this many at a time, so that their user finds them in the nearest cache. */
enum { WINDOW_EVENTS = 128 };

struct event_window {
    _Alignas(64) struct event events[WINDOW_EVENTS];
    const uint8_t *payloads[WINDOW_EVENTS];
    size_t count;
};

/* `batch` must outlast the decoder and the payloads. */
struct batch_decoder *batch_open(struct cursor batch);
/* Replaces `window` by the next events. Returns false if there is none, or it is malformed. */
bool batch_next(struct batch_decoder *decoder, struct event_window *window);
size_t batch_events_left(const struct batch_decoder *decoder);
/* Whether every byte of the batch has gone into the events so far. */
bool batch_is_all_read(const struct batch_decoder *decoder);
/* Frees the decoder. Returns false if it has come to something malformed. */
bool batch_close(struct batch_decoder *decoder);

/* Returns false if the batch is malformed; a sink that stops is no error. */
bool batch_decode(struct cursor batch, event_sink *sink, void *context);

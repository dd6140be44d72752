/* Turns a batch back into events. Its bytes may be damaged or forged, and every event before the
 * first malformed one is given. */
#include "trace/batch.h"

#include "trace/batch_layout.h"

struct totals_seen {
    uint64_t allocated, reserved;
};

/* The label column or the module column. */
struct label_state {
    uint32_t *last; /* by stack; NULL if the column is empty */
    uint64_t skipped;
};

struct batch_decoder {
    struct cursor columns[COLUMNS];
    bool has_more; /* columns or bytes than this cutrace knows of */
    bool malformed;
    struct event context; /* the device, thread and flags of the last event, and nothing else */
    uint64_t time, last_address;
    struct label_state labels[COLUMNS - COLUMN_LABEL];
    struct totals_seen totals[MAX_DEVICES];
    size_t tensor_count;
    struct past_tensor *tensors;
};

NOINLINE static uint64_t get_long(struct batch_decoder *decoder, struct cursor *cursor)
{
    uint64_t value = cursor_long_varint(cursor);
    decoder->malformed |= cursor->failed;
    return value;
}

static inline uint64_t get(struct batch_decoder *decoder, enum column column)
{
    struct cursor *cursor = &decoder->columns[column];
    const uint8_t *at = cursor->at;
    /* Reads one byte or two without a branch, since the processor cannot predict which. */
    if (__builtin_expect(cursor->end - at < 2 || at[0] & at[1] & 0x80, false))
        return get_long(decoder, cursor);
    uint64_t first = at[0], second = at[1], is_long = first >> 7;
    cursor->at = at + 1 + is_long;
    return (first & 0x7f) | (second << 7 & -is_long);
}

/* For a column whose lengths are easy to predict. */
static inline uint64_t get_usually_short(struct batch_decoder *decoder, enum column column)
{
    struct cursor *cursor = &decoder->columns[column];
    if (__builtin_expect(cursor->at < cursor->end && *cursor->at < 0x80, true))
        return *cursor->at++;
    return get_long(decoder, cursor);
}

/* `next` is the place of the tensor that is being decoded. */
static inline const struct past_tensor *follow(struct batch_decoder *decoder,
                                               const struct past_tensor *next, size_t count,
                                               uint64_t distance)
{
    static const struct past_tensor none;
    if (__builtin_expect(distance - 1 < count, true))
        return next - distance;
    decoder->malformed = true;
    return &none;
}

/* Member by member, here and below: a copy of a whole struct would wait for the stores that made
 * it. */
static inline void decode_tensor(struct batch_decoder *decoder, struct event *event, bool frees)
{
    size_t count = decoder->tensor_count++;
    struct past_tensor *next = &decoder->tensors[count];
    uint64_t link = frees ? get(decoder, COLUMN_FREE_LINK) : 0, address, size;
    uint32_t stack;
    if (link) {
        const struct past_tensor *past = follow(decoder, next, count, link);
        stack = past->stack;
        size = past->size;
        address = past->address;
    } else {
        stack = (uint32_t)get(decoder, COLUMN_STACK);
        link = get(decoder, COLUMN_SIZE_LINK);
        size = link ? follow(decoder, next, count, link)->size : get(decoder, COLUMN_SIZE);
        link = get(decoder, COLUMN_ADDRESS_LINK);
        if (link) {
            const struct past_tensor *past = follow(decoder, next, count, link / 2);
            address = past->address + (past->size & -(link & 1));
        } else {
            address = decoder->last_address += unzigzag(get(decoder, COLUMN_ADDRESS));
        }
    }
    next->stack = event->stack = stack;
    next->address = event->address = address;
    next->size = event->size = size;
    struct totals_seen *totals = &decoder->totals[decoder->context.device];
    event->a = totals->allocated += frees ? -size : size;
    event->b = totals->reserved;
}

static void correct_totals(struct batch_decoder *decoder, struct event *event)
{
    struct totals_seen *totals = &decoder->totals[event->device];
    event->a = totals->allocated += unzigzag(get(decoder, COLUMN_TOTALS));
    event->b = totals->reserved += unzigzag(get(decoder, COLUMN_TOTALS));
}

static const uint8_t *decode_fields(struct batch_decoder *decoder, struct event *event)
{
    event->stack = (uint32_t)get_usually_short(decoder, COLUMN_FIELDS);
    event->address = get_usually_short(decoder, COLUMN_FIELDS);
    event->size = get_usually_short(decoder, COLUMN_FIELDS);
    event->a = get_usually_short(decoder, COLUMN_FIELDS);
    event->b = get_usually_short(decoder, COLUMN_FIELDS);
    uint64_t size = get_usually_short(decoder, COLUMN_FIELDS);
    struct cursor payload = cursor_take(&decoder->columns[COLUMN_PAYLOAD], size);
    decoder->malformed |= payload.failed || size > MAX_PAYLOAD;
    event->payload_size = (uint16_t)size;
    return payload.at;
}

static inline void begin_event(struct batch_decoder *decoder, struct event *event, unsigned kind)
{
    memcpy(event, &decoder->context, offsetof(struct event, time));
    event->kind = (uint8_t)kind;
    event->time = decoder->time += get_usually_short(decoder, COLUMN_TIME);
}

/* Returns the event's payload. */
NOINLINE static const uint8_t *decode_any(struct batch_decoder *decoder, struct event *event,
                                          unsigned kind)
{
    if (kind & NEW_CONTEXT) {
        uint64_t device = get(decoder, COLUMN_CONTEXT);
        decoder->malformed |= device >= MAX_DEVICES;
        decoder->context.device = device % MAX_DEVICES;
        decoder->context.thread = (uint32_t)get(decoder, COLUMN_CONTEXT);
        decoder->context.flags = (uint8_t)get(decoder, COLUMN_CONTEXT);
    }
    begin_event(decoder, event, kind % EVENT_KINDS);
    if (!is_tensor(event->kind))
        return decode_fields(decoder, event);
    decode_tensor(decoder, event, event->kind == EVENT_TENSOR_FREE);
    if (kind & UNUSUAL_TOTALS)
        correct_totals(decoder, event);
    return NULL;
}

/* The positions in a window of the events that may have a label. */
struct labelled {
    uint8_t positions[WINDOW_EVENTS];
    size_t count;
};

/* A pass of its own, so that a batch with no labels pays nothing for them. */
static inline void decode_labels(struct batch_decoder *decoder, enum column column,
                                 const struct labelled *labelled, struct event_window *window)
{
    struct label_state *state = &decoder->labels[column - COLUMN_LABEL];
    struct cursor cursor = decoder->columns[column];
    if (!state->last)
        return;
    size_t first = min_u64(state->skipped, window->count);
    state->skipped -= first;
    for (size_t i = 0; i < labelled->count; i++) {
        size_t position = labelled->positions[i];
        struct event *event = &window->events[position];
        if (position < first || position >= window->count)
            continue;
        uint32_t label = state->last[event->stack % LABEL_SLOTS] +=
            (uint32_t)unzigzag(cursor_varint(&cursor));
        if (column == COLUMN_MODULE)
            event->module = label;
        else
            event->label = label;
        if (cursor.failed)
            window->count = position;
    }
    decoder->columns[column] = cursor;
}

static bool has_bad_labels(const struct batch_decoder *decoder)
{
    return decoder->columns[COLUMN_LABEL].failed || decoder->columns[COLUMN_MODULE].failed;
}

FLATTEN bool batch_next(struct batch_decoder *restrict decoder,
                        struct event_window *restrict window)
{
    struct cursor *column = &decoder->columns[COLUMN_KIND];
    const uint8_t *kinds = column->at;
    struct labelled labelled = {0};
    size_t count = 0, most = decoder->malformed ? 0 : min_u64(cursor_left(column), WINDOW_EVENTS);
    for (; count < most; count++) {
        struct event *event = &window->events[count];
        const uint8_t *payload = NULL;
        if (kinds[count] == EVENT_TENSOR_ALLOC) {
            begin_event(decoder, event, EVENT_TENSOR_ALLOC);
            decode_tensor(decoder, event, false);
            labelled.positions[labelled.count++] = (uint8_t)count;
        } else if (kinds[count] == EVENT_TENSOR_FREE) {
            begin_event(decoder, event, EVENT_TENSOR_FREE);
            decode_tensor(decoder, event, true);
        } else {
            payload = decode_any(decoder, event, kinds[count]);
            if (event_has_label(event))
                labelled.positions[labelled.count++] = (uint8_t)count;
        }
        window->payloads[count] = payload;
        if (decoder->malformed)
            break;
    }
    cursor_take(column, count);
    window->count = count;
    decode_labels(decoder, COLUMN_LABEL, &labelled, window);
    decode_labels(decoder, COLUMN_MODULE, &labelled, window);
    decoder->malformed |= window->count < count;
    return window->count;
}

static bool open_columns(struct batch_decoder *decoder, struct cursor batch)
{
    uint64_t sizes[COLUMNS] = {0};
    uint64_t count = cursor_varint(&batch);
    for (uint64_t i = 0; i < count && !batch.failed; i++) {
        uint64_t size = cursor_varint(&batch);
        if (i < COLUMNS)
            sizes[i] = size;
    }
    for (size_t i = 0; i < COLUMNS; i++)
        decoder->columns[i] = cursor_take(&batch, sizes[i]);
    decoder->has_more = count > COLUMNS || cursor_left(&batch);
    return !batch.failed && sizes[COLUMN_KIND] <= BATCH_EVENTS;
}

struct batch_decoder *batch_open(struct cursor batch)
{
    struct batch_decoder *decoder = memory_zeroed(sizeof *decoder);
    decoder->malformed = !open_columns(decoder, batch);
    if (decoder->malformed)
        return decoder;
    size_t room = 0, events = cursor_left(&decoder->columns[COLUMN_KIND]);
    decoder->tensors = memory_grow(NULL, &room, events, sizeof *decoder->tensors);
    for (enum column column = COLUMN_LABEL; column < COLUMNS; column++)
        if (cursor_left(&decoder->columns[column]))
            decoder->labels[column - COLUMN_LABEL] =
                (struct label_state){memory_zeroed(LABEL_SLOTS * sizeof(uint32_t)),
                                     cursor_varint(&decoder->columns[column])};
    return decoder;
}

size_t batch_events_left(const struct batch_decoder *decoder)
{
    return cursor_left(&decoder->columns[COLUMN_KIND]);
}

bool batch_is_all_read(const struct batch_decoder *decoder)
{
    for (size_t i = 0; i < COLUMNS; i++)
        if (cursor_left(&decoder->columns[i]))
            return false;
    return !decoder->has_more;
}

bool batch_close(struct batch_decoder *decoder)
{
    bool is_well_formed = !decoder->malformed && !has_bad_labels(decoder);
    for (size_t i = 0; i < COUNT_OF(decoder->labels); i++)
        free(decoder->labels[i].last);
    free(decoder->tensors);
    free(decoder);
    return is_well_formed;
}

bool batch_decode(struct cursor batch, event_sink *sink, void *context)
{
    struct event_window window;
    struct batch_decoder *decoder = batch_open(batch);
    bool goes_on = true;
    while (goes_on && batch_next(decoder, &window))
        for (size_t i = 0; goes_on && i < window.count; i++)
            goes_on = sink(context, &window.events[i], window.payloads[i]);
    return batch_close(decoder) || !goes_on;
}

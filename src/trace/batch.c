/* Each training step makes the same allocations in the same order, but their sizes and addresses
 * change with the sequence length. So a tensor event stores a link, the distance back to the last
 * event with the same size or address, and zstd sees the same bytes at every step. Likewise a label
 * or a module is stored as its difference from the last one of its stack. */
#include "trace/batch.h"

enum {
    NEW_CONTEXT = 0x40,    /* device, thread or flags differ from the previous event's */
    UNUSUAL_TOTALS = 0x80, /* PyTorch's totals are not the predicted ones */
    HINTS = 1 << 15,
    LABEL_SLOTS = 4096,
};

struct past_tensor {
    uint64_t address, size;
    uint32_t stack;
};

/* What the encoder and the decoder both know of the batch so far. */
struct batch_state {
    uint64_t last_address;
    uint64_t allocated[MAX_DEVICES], reserved[MAX_DEVICES];
    uint32_t count;
    struct past_tensor *tensors; /* allocations and frees alike */
};

struct batch_history {
    struct batch_state state;
    struct event previous;
    struct past_tensor tensors[BATCH_EVENTS];
    /* By a value's hash, the tensor that last had it. Each is checked, so none is ever cleared. */
    uint16_t by_size[HINTS], by_start[HINTS], by_edge[HINTS];
    uint32_t last_labels[COLUMNS - COLUMN_LABEL][LABEL_SLOTS]; /* by column and stack */
};

static bool is_tensor(unsigned kind)
{
    return kind == EVENT_TENSOR_ALLOC || kind == EVENT_TENSOR_FREE;
}

static uint64_t predicted_total(const struct batch_state *state, const struct event *event)
{
    uint64_t before = state->allocated[event->device];
    return event->kind == EVENT_TENSOR_ALLOC ? before + event->size : before - event->size;
}

static void remember_totals(struct batch_state *state, const struct event *event)
{
    state->allocated[event->device] = event->a;
    state->reserved[event->device] = event->b;
}

static void remember_block(struct batch_state *state, const struct event *event)
{
    state->tensors[state->count++] =
        (struct past_tensor){event->address, event->size, event->stack};
}

static size_t hint(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15 / (UINT64_MAX / HINTS + 1);
}

static void put(struct batch_encoder *encoder, enum column column, uint64_t value)
{
    buffer_varint(&encoder->parts[1 + column], value);
}

static const struct past_tensor *recall(const struct batch_state *state, uint32_t index)
{
    return index < state->count ? &state->tensors[index] : NULL;
}

static void encode_size(struct batch_encoder *encoder, uint64_t size)
{
    struct batch_history *history = encoder->history;
    uint32_t index = history->by_size[hint(size)];
    const struct past_tensor *past = recall(&history->state, index);
    bool linked = past && past->size == size;
    put(encoder, COLUMN_SIZE_LINK, linked ? history->state.count - index : 0);
    if (!linked)
        put(encoder, COLUMN_SIZE, size);
}

static void encode_new_address(struct batch_encoder *encoder, uint64_t address)
{
    struct batch_state *state = &encoder->history->state;
    put(encoder, COLUMN_ADDRESS_LINK, 0);
    put(encoder, COLUMN_ADDRESS, zigzag(address - state->last_address));
    state->last_address = address;
}

static void encode_address(struct batch_encoder *encoder, uint64_t address)
{
    struct batch_state *state = &encoder->history->state;
    uint32_t index = encoder->history->by_edge[hint(address)];
    const struct past_tensor *past = recall(state, index);
    if (past && (past->address == address || past->address + past->size == address)) {
        put(encoder, COLUMN_ADDRESS_LINK, (state->count - index) * 2 + (past->address != address));
    } else {
        encode_new_address(encoder, address);
    }
}

static bool encode_free_link(struct batch_encoder *encoder, const struct event *event)
{
    struct batch_state *state = &encoder->history->state;
    uint32_t index = encoder->history->by_start[hint(event->address)];
    const struct past_tensor *past = recall(state, index);
    bool linked = past && past->address == event->address && past->size == event->size &&
                  past->stack == event->stack;
    put(encoder, COLUMN_FREE_LINK, linked ? state->count - index : 0);
    return linked;
}

static void encode_linked_block(struct batch_encoder *encoder, const struct event *event)
{
    struct batch_history *history = encoder->history;
    bool allocates = event->kind == EVENT_TENSOR_ALLOC;
    if (allocates || !encode_free_link(encoder, event)) {
        put(encoder, COLUMN_STACK, event->stack);
        encode_size(encoder, event->size);
        encode_address(encoder, event->address);
    }
    uint16_t index = (uint16_t)history->state.count;
    history->by_size[hint(event->size)] = index;
    history->by_edge[hint(allocates ? event->address + event->size : event->address)] = index;
    if (allocates)
        history->by_start[hint(event->address)] = index;
    remember_block(&history->state, event);
}

static void encode_plain_block(struct batch_encoder *encoder, const struct event *event)
{
    if (event->kind == EVENT_TENSOR_FREE)
        put(encoder, COLUMN_FREE_LINK, 0);
    put(encoder, COLUMN_STACK, event->stack);
    put(encoder, COLUMN_SIZE_LINK, 0);
    put(encoder, COLUMN_SIZE, event->size);
    encode_new_address(encoder, event->address);
}

static unsigned encode_tensor(struct batch_encoder *encoder, const struct event *event)
{
    struct batch_state *state = &encoder->history->state;
    if (encoder->skips_links)
        encode_plain_block(encoder, event);
    else
        encode_linked_block(encoder, event);
    uint64_t allocated = event->a - predicted_total(state, event);
    uint64_t reserved = event->b - state->reserved[event->device];
    if (allocated || reserved) {
        put(encoder, COLUMN_TOTALS, zigzag(allocated));
        put(encoder, COLUMN_TOTALS, zigzag(reserved));
    }
    remember_totals(state, event);
    return allocated || reserved ? UNUSUAL_TOTALS : 0;
}

static void encode_fields(struct batch_encoder *encoder, const struct event *event,
                          const uint8_t *payload)
{
    const uint64_t fields[] = {event->stack, event->address, event->size,
                               event->a,     event->b,       event->payload_size};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        put(encoder, COLUMN_FIELDS, fields[i]);
    buffer_append(&encoder->parts[1 + COLUMN_PAYLOAD], payload, event->payload_size);
}

/* The column starts at the batch's first label, so a batch with none pays nothing. */
static void encode_label(struct batch_encoder *encoder, enum column column, uint32_t stack,
                         uint32_t label)
{
    uint32_t *last = encoder->history->last_labels[column - COLUMN_LABEL];
    if (!encoder->parts[1 + column].count) {
        if (!label)
            return;
        put(encoder, column, encoder->events - 1);
        memset(last, 0, LABEL_SLOTS * sizeof *last);
    }
    put(encoder, column, zigzag((uint64_t)label - last[stack % LABEL_SLOTS]));
    last[stack % LABEL_SLOTS] = label;
}

NOINLINE static void begin_batch(struct batch_encoder *encoder, uint64_t time)
{
    if (!encoder->history)
        encoder->history = memory_zeroed(sizeof *encoder->history);
    encoder->history->state = (struct batch_state){.tensors = encoder->history->tensors};
    encoder->history->previous = (struct event){.kind = 0};
    encoder->first_time = time;
}

FLATTEN void batch_add(struct batch_encoder *encoder, const struct event *event,
                       const uint8_t *payload)
{
    ASSERT(encoder->events < BATCH_EVENTS && event->device < MAX_DEVICES);
    if (!encoder->events++)
        begin_batch(encoder, event->time);
    struct event *previous = &encoder->history->previous;
    unsigned kind = event->kind;
    if (event->device != previous->device || event->thread != previous->thread ||
        event->flags != previous->flags) {
        kind |= NEW_CONTEXT;
        put(encoder, COLUMN_CONTEXT, event->device);
        put(encoder, COLUMN_CONTEXT, event->thread);
        put(encoder, COLUMN_CONTEXT, event->flags);
        previous->device = event->device;
        previous->thread = event->thread;
        previous->flags = event->flags;
    }
    put(encoder, COLUMN_TIME, event->time - previous->time);
    previous->time = event->time;
    if (is_tensor(event->kind))
        kind |= encode_tensor(encoder, event);
    else
        encode_fields(encoder, event, payload);
    *vec_push(&encoder->parts[1 + COLUMN_KIND]) = (uint8_t)kind;
    if (event_has_label(event)) {
        encode_label(encoder, COLUMN_LABEL, event->stack, event->label);
        encode_label(encoder, COLUMN_MODULE, event->stack, event->module);
    }
}

size_t batch_size(const struct batch_encoder *encoder)
{
    size_t size = 0;
    for (size_t i = 1; i <= COLUMNS; i++)
        size += encoder->parts[i].count;
    return size;
}

void batch_finish(struct batch_encoder *encoder)
{
    encoder->parts[0].count = 0;
    size_t columns = COLUMNS;
    while (columns > COLUMN_LABEL && !encoder->parts[columns].count)
        columns--;
    buffer_varint(&encoder->parts[0], columns);
    for (size_t i = 1; i <= columns; i++)
        buffer_varint(&encoder->parts[0], encoder->parts[i].count);
}

void batch_reset(struct batch_encoder *encoder)
{
    for (size_t i = 0; i <= COLUMNS; i++)
        encoder->parts[i].count = 0;
    encoder->events = 0;
}

void batch_move(struct batch_encoder *encoder, struct buffer *out)
{
    batch_finish(encoder);
    for (size_t i = 0; i <= COLUMNS; i++)
        buffer_append(out, encoder->parts[i].items, encoder->parts[i].count);
    batch_reset(encoder);
}

void batch_free(struct batch_encoder *encoder)
{
    for (size_t i = 0; i <= COLUMNS; i++)
        vec_free(&encoder->parts[i]);
    free(encoder->history);
    *encoder = (struct batch_encoder){0};
}

struct decoder {
    struct cursor columns[COLUMNS];
    bool malformed;
    struct batch_state state;
};

static inline uint64_t get(struct decoder *decoder, enum column column)
{
    struct cursor *cursor = &decoder->columns[column];
    /* Reads one byte or two without a branch, since the processor cannot predict which. */
    if (cursor_left(cursor) >= 2 && !(cursor->at[0] & cursor->at[1] & 0x80)) {
        uint64_t is_long = cursor->at[0] >> 7;
        uint64_t short_value = (cursor->at[0] & 0x7f) | ((uint64_t)cursor->at[1] << 7 & -is_long);
        cursor->at += 1 + is_long;
        return short_value;
    }
    uint64_t value = cursor_long_varint(cursor);
    decoder->malformed |= cursor->failed;
    return value;
}

/* For a column whose lengths are easy to predict. */
static inline uint64_t get_usually_short(struct decoder *decoder, enum column column)
{
    struct cursor *cursor = &decoder->columns[column];
    return cursor->at < cursor->end && *cursor->at < 0x80 ? *cursor->at++ : get(decoder, column);
}

static struct past_tensor follow(struct decoder *decoder, uint64_t distance)
{
    if (distance && distance <= decoder->state.count)
        return decoder->state.tensors[decoder->state.count - distance];
    decoder->malformed = true;
    return (struct past_tensor){0};
}

static struct past_tensor decode_block(struct decoder *decoder)
{
    struct past_tensor block = {.stack = (uint32_t)get(decoder, COLUMN_STACK)};
    uint64_t link = get(decoder, COLUMN_SIZE_LINK);
    block.size = link ? follow(decoder, link).size : get(decoder, COLUMN_SIZE);
    link = get(decoder, COLUMN_ADDRESS_LINK);
    if (link) {
        struct past_tensor past = follow(decoder, link / 2);
        block.address = past.address + (link & 1 ? past.size : 0);
    } else {
        block.address = decoder->state.last_address += unzigzag(get(decoder, COLUMN_ADDRESS));
    }
    return block;
}

static void decode_tensor(struct decoder *decoder, struct event *event, bool unusual_totals)
{
    uint64_t link = event->kind == EVENT_TENSOR_FREE ? get(decoder, COLUMN_FREE_LINK) : 0;
    struct past_tensor block = link ? follow(decoder, link) : decode_block(decoder);
    event->address = block.address;
    event->size = block.size;
    event->stack = block.stack;
    event->payload_size = 0;
    event->a = predicted_total(&decoder->state, event);
    event->b = decoder->state.reserved[event->device];
    if (unusual_totals) {
        event->a += unzigzag(get(decoder, COLUMN_TOTALS));
        event->b += unzigzag(get(decoder, COLUMN_TOTALS));
    }
    remember_totals(&decoder->state, event);
    remember_block(&decoder->state, event);
}

static const uint8_t *decode_fields(struct decoder *decoder, struct event *event)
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

/* `event` comes in as the previous one. */
static const uint8_t *decode_event(struct decoder *decoder, struct event *event, unsigned kind)
{
    event->kind = kind % EVENT_KINDS;
    if (kind & NEW_CONTEXT) {
        uint64_t device = get(decoder, COLUMN_CONTEXT);
        decoder->malformed |= device >= MAX_DEVICES;
        event->device = device % MAX_DEVICES;
        event->thread = (uint32_t)get(decoder, COLUMN_CONTEXT);
        event->flags = (uint8_t)get(decoder, COLUMN_CONTEXT);
    }
    event->time += get_usually_short(decoder, COLUMN_TIME);
    if (!is_tensor(event->kind))
        return decode_fields(decoder, event);
    decode_tensor(decoder, event, kind & UNUSUAL_TOTALS);
    return NULL;
}

static bool open_columns(struct decoder *decoder, struct cursor batch)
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
    return !batch.failed && sizes[COLUMN_KIND] <= BATCH_EVENTS;
}

/* A pass of its own, so that a batch with no labels is read as fast as ever. */
NOINLINE static bool decode_labels(struct cursor column, bool of_modules, decoded_list *events)
{
    uint32_t last_labels[LABEL_SLOTS] = {0};
    for (uint64_t i = cursor_varint(&column); i < events->count; i++) {
        struct event *event = &events->items[i].event;
        if (!event_has_label(event))
            continue;
        uint32_t label = last_labels[event->stack % LABEL_SLOTS] +=
            (uint32_t)unzigzag(cursor_varint(&column));
        if (of_modules)
            event->module = label;
        else
            event->label = label;
        if (column.failed)
            events->count = i;
    }
    return !column.failed;
}

/* With everything inlined, an event stays in registers until it is stored. */
FLATTEN bool batch_decode_all(struct cursor batch, decoded_list *events)
{
    struct event event = {.kind = 0};
    struct decoder *decoder = &(struct decoder){0};
    if (!open_columns(decoder, batch)) {
        events->count = 0;
        return false;
    }
    struct cursor kinds = decoder->columns[COLUMN_KIND], labels = decoder->columns[COLUMN_LABEL];
    struct cursor modules = decoder->columns[COLUMN_MODULE];
    size_t room = 0, most = cursor_left(&kinds);
    decoder->state.tensors = memory_grow(NULL, &room, most, sizeof(struct past_tensor));
    vec_reserve(events, most + PREFETCHED_EVENTS);
    struct decoded_event *next = events->items;
    while (kinds.at < kinds.end) {
        const uint8_t *payload = decode_event(decoder, &event, *kinds.at++);
        if (decoder->malformed)
            break;
        __builtin_prefetch(next + PREFETCHED_EVENTS, 1);
        next->event = event;
        next++->payload = payload;
    }
    events->count = (size_t)(next - events->items);
    free(decoder->state.tensors);
    decoder->malformed |= cursor_left(&labels) && !decode_labels(labels, false, events);
    decoder->malformed |= cursor_left(&modules) && !decode_labels(modules, true, events);
    return !decoder->malformed;
}

bool batch_decode(struct cursor batch, event_sink *sink, void *context)
{
    AUTO_FREE decoded_list events = {0};
    bool intact = batch_decode_all(batch, &events), goes_on = true;
    for (size_t i = 0; goes_on && i < events.count; i++)
        goes_on = sink(context, &events.items[i].event, events.items[i].payload);
    return intact || !goes_on;
}

/* Each training step makes the same allocations in the same order, but their sizes and addresses
 * change with the sequence length. So a tensor event stores a link, the distance back to the last
 * event with the same size or address, and zstd sees the same bytes at every step. Likewise a label
 * or a module is stored as its difference from the last one of its stack. */
#include "trace/batch.h"

#include "trace/batch_layout.h"

enum { HINTS = 1 << 15 };

/* What the decoder too will know of the batch so far. */
struct batch_state {
    uint64_t last_address;
    uint64_t allocated[MAX_DEVICES], reserved[MAX_DEVICES];
    uint32_t count;
};

/* This is large, and a batch of definitions needs none. */
struct batch_links {
    /* By a value's hash, the tensor that last had it. Each is checked, so none is ever cleared. */
    uint16_t by_size[HINTS], by_start[HINTS], by_edge[HINTS];
    struct past_tensor tensors[BATCH_EVENTS]; /* allocations and frees alike */
};

struct batch_history {
    struct batch_state state;
    struct event previous;
    struct batch_links *links;
    uint32_t last_labels[COLUMNS - COLUMN_LABEL][LABEL_SLOTS]; /* by column and stack */
};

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

static size_t hint(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15 / (UINT64_MAX / HINTS + 1);
}

static void put(struct batch_encoder *encoder, enum column column, uint64_t value)
{
    buffer_varint(&encoder->parts[1 + column], value);
}

static void encode_new_address(struct batch_encoder *encoder, uint64_t address)
{
    struct batch_state *state = &encoder->history->state;
    put(encoder, COLUMN_ADDRESS_LINK, 0);
    put(encoder, COLUMN_ADDRESS, zigzag(address - state->last_address));
    state->last_address = address;
}

/* Each of these is 0 if there is no earlier tensor to link to. `count` have come so far. */
static uint64_t size_link(const struct batch_links *links, uint32_t count, uint64_t size)
{
    uint32_t index = links->by_size[hint(size)];
    return index < count && links->tensors[index].size == size ? count - index : 0;
}

static uint64_t address_link(const struct batch_links *links, uint32_t count, uint64_t address)
{
    uint32_t index = links->by_edge[hint(address)];
    const struct past_tensor *past = &links->tensors[index];
    if (index >= count || (past->address != address && past->address + past->size != address))
        return 0;
    return (count - index) * 2 + (past->address != address);
}

static uint64_t free_link(const struct batch_links *links, uint32_t count,
                          const struct event *event)
{
    uint32_t index = links->by_start[hint(event->address)];
    const struct past_tensor *past = &links->tensors[index];
    bool is_same = index < count && past->address == event->address && past->size == event->size &&
                   past->stack == event->stack;
    return is_same ? count - index : 0;
}

static void encode_block(struct batch_encoder *encoder, const struct event *event, uint64_t size,
                         uint64_t address)
{
    put(encoder, COLUMN_STACK, event->stack);
    put(encoder, COLUMN_SIZE_LINK, size);
    if (!size)
        put(encoder, COLUMN_SIZE, event->size);
    if (address)
        put(encoder, COLUMN_ADDRESS_LINK, address);
    else
        encode_new_address(encoder, event->address);
}

NOINLINE static struct batch_links *begin_links(struct batch_history *history)
{
    size_t hints = offsetof(struct batch_links, tensors);
    return history->links = memory_partly_zeroed(sizeof *history->links, hints);
}

/* Every link is looked up before anything is stored, so that their cache misses overlap. */
static void encode_linked_block(struct batch_encoder *encoder, const struct event *event)
{
    struct batch_history *history = encoder->history;
    struct batch_links *links = history->links ? history->links : begin_links(history);
    uint32_t count = history->state.count++;
    bool allocates = event->kind == EVENT_TENSOR_ALLOC;
    uint64_t freed = allocates ? 0 : free_link(links, count, event);
    uint64_t size = freed ? 0 : size_link(links, count, event->size);
    uint64_t address = freed ? 0 : address_link(links, count, event->address);
    links->by_size[hint(event->size)] = (uint16_t)count;
    links->by_edge[hint(event->address + (allocates ? event->size : 0))] = (uint16_t)count;
    links->tensors[count] = (struct past_tensor){event->address, event->size, event->stack};
    if (allocates)
        links->by_start[hint(event->address)] = (uint16_t)count;
    else
        put(encoder, COLUMN_FREE_LINK, freed);
    if (!freed)
        encode_block(encoder, event, size, address);
}

static void encode_plain_block(struct batch_encoder *encoder, const struct event *event)
{
    if (event->kind == EVENT_TENSOR_FREE)
        put(encoder, COLUMN_FREE_LINK, 0);
    encode_block(encoder, event, 0, 0);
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
    encoder->history->state = (struct batch_state){0};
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
    if (encoder->history)
        free(encoder->history->links);
    free(encoder->history);
    *encoder = (struct batch_encoder){0};
}

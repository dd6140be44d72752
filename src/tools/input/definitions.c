#include "tools/input/definitions.h"

#include "core/checkpoint/checkpoint.h"
#include "trace/batch.h"

static bool define(void *catalog, const struct event *event, const uint8_t *payload)
{
    /* An old note would replace a newer one. */
    if (event->kind != EVENT_NOTE && event->kind != EVENT_DEVICE)
        catalog_apply(catalog, event, payload);
    return true;
}

void definitions_take(struct catalog *catalog, const struct reader *reader,
                      const struct chunk *chunk)
{
    AUTO_FREE struct buffer raw = {0};
    if (!reader_unpack(reader, chunk, &raw))
        return;
    if (chunk->header.type == CHUNK_BATCH)
        batch_decode(cursor_over(raw.items, raw.count), define, catalog);
    else if (chunk->header.type == CHUNK_CHECKPOINT)
        checkpoint_read_definitions(cursor_over(raw.items, raw.count), define, catalog);
}

typedef VEC(bool) id_set;

struct tail_needs {
    struct catalog *catalog;
    id_set stacks, labels;
};

static bool note_needs(void *context, const struct event *event, const uint8_t *payload)
{
    struct tail_needs *needs = context;
    /* A function's name waits for its turn, since a failure is judged by the names known then. */
    if (event->kind != EVENT_SYMBOL)
        define(needs->catalog, event, payload);
    if (event->stack < MAX_DEFINITIONS)
        *vec_reach(&needs->stacks, event->stack) = true;
    if (event->label < MAX_DEFINITIONS)
        *vec_reach(&needs->labels, (uint32_t)event->label) = true;
    if (event->module < MAX_DEFINITIONS)
        *vec_reach(&needs->labels, event->module) = true;
    return true;
}

static bool has_whole_stack(const struct catalog *catalog, uint32_t id)
{
    for (size_t chained = 0; id && chained < MAX_CHAINED_STACKS; chained++) {
        const struct stack *stack = catalog_stack(catalog, id);
        if (!stack)
            return false;
        for (size_t i = 0; i < stack->count; i++)
            if (!stack_frame(catalog, stack, i))
                return false;
        id = stack->caller;
    }
    return true;
}

static bool has_label(const struct catalog *catalog, uint32_t id)
{
    struct cursor fields = catalog_label(catalog, id);
    return cursor_left(&fields);
}

/* Strikes off ids from the end until one is missing, so that many epochs cost no more than few. */
static bool lacks_any(const struct catalog *catalog, id_set *ids,
                      bool (*has)(const struct catalog *catalog, uint32_t id))
{
    while (ids->count > 1 &&
           (!ids->items[ids->count - 1] || has(catalog, (uint32_t)ids->count - 1)))
        ids->count--;
    return ids->count > 1;
}

void definitions_take_for_tail(struct catalog *catalog, const struct reader *reader, size_t end)
{
    const struct chunk *chunks = reader->chunks.items;
    struct tail_needs needs = {.catalog = catalog};
    if (end)
        reader_read_tail(reader, chunks[reader->chunks.count - 1].header.next_event, note_needs,
                         &needs);
    while (end && (lacks_any(catalog, &needs.stacks, has_whole_stack) ||
                   lacks_any(catalog, &needs.labels, has_label))) {
        size_t start = end - 1;
        while (start && chunks[start].header.type != CHUNK_CHECKPOINT)
            start--;
        for (size_t i = start; i < end; i++)
            definitions_take(catalog, reader, &chunks[i]);
        end = start;
    }
    vec_free(&needs.stacks);
    vec_free(&needs.labels);
}

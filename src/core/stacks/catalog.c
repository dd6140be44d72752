#include "core/stacks/catalog.h"

#include "base/packages.h"
#include "core/stacks/own_code.h"

enum { MAX_NOTES = 4096 };

const struct frame *catalog_frame(const struct catalog *catalog, uint32_t id)
{
    bool defined = id < catalog->frames.count && catalog->frames.items[id].file;
    return defined ? &catalog->frames.items[id] : NULL;
}

const struct frame *stack_frame(const struct catalog *catalog, const struct stack *stack, size_t i)
{
    return catalog_frame(catalog, stack->links[i] / 2);
}

const struct stack *catalog_stack(const struct catalog *catalog, uint32_t id)
{
    bool defined = id < catalog->stacks.count && catalog->stacks.items[id].links;
    return defined ? &catalog->stacks.items[id] : NULL;
}

struct cursor catalog_label(const struct catalog *catalog, uint32_t id)
{
    const struct label_extent *label =
        id < catalog->labels.count ? &catalog->labels.items[id] : NULL;
    return label ? cursor_over(catalog->label_bytes.items + label->offset, label->size)
                 : cursor_over(NULL, 0);
}

static struct note *find_note(const struct catalog *catalog, const char *key)
{
    vec_each (note, &catalog->notes)
        if (strcmp(note->key, key) == 0)
            return note;
    return NULL;
}

const char *catalog_note(const struct catalog *catalog, const char *key)
{
    const struct note *note = find_note(catalog, key);
    return note ? note->value : NULL;
}

const char *catalog_build_id(const struct catalog *catalog, const char *binary)
{
    AUTO_FREE char *key = memory_printf("build-id:%s", binary);
    return catalog_note(catalog, key);
}

const char *catalog_code(const struct catalog *catalog, const struct frame *frame)
{
    if (!frame || !frame->python || !catalog->code_finders.count)
        return NULL;
    struct code_finder *finder =
        (void *)(uintptr_t)hash_get(&catalog->code_finders, hash_text(0, frame->file));
    return finder ? finder->find(finder, frame->position) : NULL;
}

static void replace_text(char **field, struct cursor *payload)
{
    char *text = cursor_text(payload);
    free(*field);
    *field = text;
}

static uint32_t *cell_of(struct catalog *catalog, const char *file)
{
    uint32_t *cell = (void *)(uintptr_t)hash_get(&catalog->cells_by_file, hash_text(0, file));
    if (!cell) {
        cell = memory_zeroed(sizeof *cell);
        *vec_push(&catalog->cells) = cell;
        hash_put(&catalog->cells_by_file, hash_text(0, file), (uintptr_t)cell);
    }
    return cell;
}

static void define_frame(struct catalog *catalog, const struct event *event, struct cursor *payload)
{
    struct frame *frame = vec_reach(&catalog->frames, event->address);
    if (!frame->file) {
        frame->position = event->size;
        frame->python = event->flags & FLAG_PYTHON;
        frame->is_marked_own = frame->python && event->flags & FLAG_OWN;
    } else if (*frame->function) {
        return;
    }
    replace_text(&frame->file, payload);
    replace_text(&frame->function, payload);
    replace_text(&frame->qualified, payload);
    if (frame->python && cursor_left(payload) > 1) /* more than an empty text */
        replace_text(&frame->operators, payload);
    frame->origin = frame_find_origin(frame);
    frame->is_own = frame->is_marked_own || (frame->python && own_code_covers(frame->file));
    frame->relevance = frame_find_relevance(frame);
    frame_interpret(frame);
    if (frame->python && path_is_notebook_cell(frame->file))
        frame->cell = cell_of(catalog, frame->file);
}

void catalog_own_frame(struct catalog *catalog, uint32_t id)
{
    struct frame *frame = &catalog->frames.items[id];
    frame->is_own = true;
    frame->relevance = frame_find_relevance(frame);
}

void catalog_rename_frame(struct catalog *catalog, uint32_t id, const char *function,
                          const char *qualified)
{
    struct frame *frame = &catalog->frames.items[id], old = *frame;
    frame->function = printable_copy(function);
    frame->qualified = printable_copy(qualified);
    free(old.function);
    free(old.qualified);
}

void catalog_drop_frames(struct catalog *catalog, bool python)
{
    vec_each (stack, &catalog->stacks) {
        stack->count = python ? stack->native_count : stack->count - stack->native_count;
        if (!python && stack->links)
            memmove(stack->links, stack->links + stack->native_count,
                    stack->count * sizeof *stack->links);
        stack->native_count = python ? stack->count : 0;
    }
}

void catalog_name_late(struct catalog *catalog, uint32_t id, const char *name)
{
    struct frame *frame = &catalog->frames.items[id];
    catalog_rename_frame(catalog, id, name, frame->qualified);
    frame->origin = frame_find_origin(frame);
    frame->is_named_late = true;
}

static void define_stack(struct catalog *catalog, const struct event *event, struct cursor *payload)
{
    uint32_t links[MAX_STACK_FRAMES];
    uint16_t count = 0;
    while (cursor_left(payload) && count < MAX_STACK_FRAMES)
        links[count++] = (uint32_t)cursor_varint(payload);
    struct stack *stack = vec_reach(&catalog->stacks, event->address);
    if (stack->links)
        return;
    *stack = (struct stack){
        .links = memcpy(memory_zeroed(count * sizeof *links), links, count * sizeof *links),
        .count = count,
        .native_count = (uint16_t)min_u64(event->native_count, count),
        .flags = event->size & KNOWN_STACK_FLAGS,
        /* A caller has a lower id, so that no chain can loop. */
        .caller = event->caller < event->address ? (uint32_t)event->caller : 0,
    };
}

static void define_label(struct catalog *catalog, const struct event *event, const uint8_t *fields)
{
    if (!event->label || event->label >= MAX_DEFINITIONS || !event->payload_size ||
        event->payload_size > MAX_LABEL_SIZE)
        return;
    struct label_extent *label = vec_reach(&catalog->labels, (uint32_t)event->label);
    if (label->size)
        return;
    *label = (struct label_extent){(uint32_t)catalog->label_bytes.count, event->payload_size};
    buffer_append(&catalog->label_bytes, fields, event->payload_size);
}

/* Numbers only go up, and a reader may come to an older epoch after a newer one. */
static void number_cell(struct catalog *catalog, const struct note *note)
{
    uint32_t *cell = cell_of(catalog, note->key + strlen(NOTE_CELL));
    *cell = (uint32_t)max_u64(*cell, min_u64(strtoull(note->value, NULL, 10), UINT32_MAX));
}

static void define_note(struct catalog *catalog, struct cursor *payload)
{
    char *key = cursor_text(payload);
    struct note *note = find_note(catalog, key);
    if (!note && catalog->notes.count < MAX_NOTES) {
        note = vec_push(&catalog->notes);
        *note = (struct note){.key = key};
    } else {
        free(key);
    }
    if (note)
        replace_text(&note->value, payload);
    if (note && starts_with(note->key, NOTE_CELL))
        number_cell(catalog, note);
}

void catalog_apply(struct catalog *catalog, const struct event *event, const uint8_t *bytes)
{
    struct cursor payload = cursor_over(bytes, event->payload_size);
    bool valid_id = event->address && event->address < MAX_DEFINITIONS;
    if (event->kind == EVENT_FRAME && valid_id) {
        define_frame(catalog, event, &payload);
    } else if (event->kind == EVENT_STACK && valid_id) {
        define_stack(catalog, event, &payload);
    } else if (event->kind == EVENT_SYMBOL && valid_id && catalog_frame(catalog, event->address)) {
        struct frame *frame = &catalog->frames.items[event->address];
        replace_text(&frame->function, &payload);
        frame->origin = frame_find_origin(frame);
    } else if (event->kind == EVENT_LABEL) {
        define_label(catalog, event, bytes);
    } else if (event->kind == EVENT_NOTE) {
        define_note(catalog, &payload);
    } else if (event->kind == EVENT_DEVICE) {
        struct device_facts *facts = &catalog->devices[event->device];
        facts->capacity = event->size;
        facts->traits = event->traits;
        facts->address_limit = event->address_limit;
        replace_text(&facts->name, &payload);
        replace_text(&facts->uuid, &payload);
    }
}

void catalog_free(struct catalog *catalog)
{
    vec_each (frame, &catalog->frames) {
        free(frame->file);
        free(frame->function);
        free(frame->qualified);
        free(frame->operators);
    }
    vec_each (stack, &catalog->stacks)
        free(stack->links);
    vec_each (note, &catalog->notes) {
        free(note->key);
        free(note->value);
    }
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        free(catalog->devices[i].name);
        free(catalog->devices[i].uuid);
    }
    vec_each (cell, &catalog->cells)
        free(*cell);
    vec_free(&catalog->cells);
    hash_clear(&catalog->cells_by_file);
    vec_free(&catalog->frames);
    vec_free(&catalog->stacks);
    vec_free(&catalog->notes);
    vec_free(&catalog->labels);
    vec_free(&catalog->label_bytes);
    hash_clear(&catalog->code_finders);
}

bool catalog_stack_calls(const struct catalog *catalog, uint32_t id, const char *text)
{
    const struct stack *stack = catalog_stack(catalog, id);
    for (size_t i = 0; stack && i < stack->native_count; i++) {
        const struct frame *frame = stack_frame(catalog, stack, i);
        if (frame && strstr(frame->function, text))
            return true;
    }
    return false;
}

bool catalog_same_python(const struct catalog *catalog, uint32_t first, uint32_t second)
{
    const struct stack *a = catalog_stack(catalog, first), *b = catalog_stack(catalog, second);
    if (!a || !b || a->caller != b->caller || (a->flags ^ b->flags) & STACK_AWAITED)
        return false;
    size_t count = a->count - a->native_count;
    return count == (size_t)(b->count - b->native_count) &&
           !memcmp(a->links + a->native_count, b->links + b->native_count,
                   count * sizeof *a->links);
}

/* Frees `payload`. */
static void emit(const struct catalog_emitter *emitter, struct event event, struct buffer *payload)
{
    event.payload_size = (uint16_t)payload->count;
    if (payload->count <= MAX_PAYLOAD)
        emitter->sink(emitter->context, &event, payload->items);
    vec_free(payload);
}

void catalog_emit_facts(const struct catalog_emitter *emitter)
{
    struct buffer payload = {0};
    vec_each (note, &emitter->catalog->notes) {
        buffer_text(&payload, note->key);
        buffer_text(&payload, note->value);
        emit(emitter, (struct event){.kind = EVENT_NOTE}, &payload);
    }
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        const struct device_facts *facts = &emitter->catalog->devices[i];
        if (!facts->name)
            continue;
        buffer_text(&payload, facts->name);
        buffer_text(&payload, facts->uuid);
        struct event event = {.kind = EVENT_DEVICE, .device = i, .size = facts->capacity};
        event.traits = facts->traits;
        event.address_limit = facts->address_limit;
        emit(emitter, event, &payload);
    }
}

static void emit_frame(const struct catalog_emitter *emitter, uint32_t id)
{
    const struct frame *frame = catalog_frame(emitter->catalog, id);
    if (!frame || *vec_reach(&emitter->progress->frames, id))
        return;
    emitter->progress->frames.items[id] = true;
    struct buffer payload = {0};
    buffer_text(&payload, frame->file);
    buffer_text(&payload, frame->function);
    buffer_text(&payload, frame->qualified);
    if (frame->operators)
        buffer_text(&payload, frame->operators);
    struct event event = {.kind = EVENT_FRAME, .address = id, .size = frame->position};
    event.flags = (frame->python ? FLAG_PYTHON : 0) | (frame->is_marked_own ? FLAG_OWN : 0);
    emit(emitter, event, &payload);
}

void catalog_emit_stack(const struct catalog_emitter *emitter, uint32_t id)
{
    for (const struct stack *stack; (stack = catalog_stack(emitter->catalog, id));
         id = stack->caller) {
        if (*vec_reach(&emitter->progress->stacks, id))
            return;
        emitter->progress->stacks.items[id] = true;
        struct buffer payload = {0};
        for (size_t i = 0; i < stack->count; i++) {
            emit_frame(emitter, stack->links[i] / 2);
            buffer_varint(&payload, stack->links[i]);
        }
        struct event event = {.kind = EVENT_STACK, .address = id, .size = stack->flags};
        event.caller = stack->caller;
        event.native_count = stack->native_count;
        emit(emitter, event, &payload);
    }
}

void catalog_emit_all_stacks(const struct catalog_emitter *emitter)
{
    for (uint32_t id = 1; id < emitter->catalog->frames.count; id++)
        emit_frame(emitter, id);
    for (uint32_t id = 1; id < emitter->catalog->stacks.count; id++)
        catalog_emit_stack(emitter, id);
}

void catalog_emit_label(const struct catalog_emitter *emitter, uint32_t id)
{
    struct cursor fields = catalog_label(emitter->catalog, id);
    if (!cursor_left(&fields) || *vec_reach(&emitter->progress->labels, id))
        return;
    emitter->progress->labels.items[id] = true;
    struct event event = {.kind = EVENT_LABEL, .label = id, .payload_size = cursor_left(&fields)};
    emitter->sink(emitter->context, &event, fields.at);
}

void catalog_progress_free(struct catalog_progress *progress)
{
    vec_free(&progress->frames);
    vec_free(&progress->stacks);
    vec_free(&progress->labels);
}

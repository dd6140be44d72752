/* Stacks and their names in a report's JSON. */
#include "tools/report/json_parts.h"

#include "core/stacks/naming.h"
#include "tools/output/json_values.h"

enum { CAUSE_LINES = 3, SITES_SEARCHED = 16 };

static json_t *encode_frame(struct encoder *encoder, const struct frame *frame)
{
    json_t **cached = &encoder->frames[frame - encoder->catalog->frames.items];
    if (!*cached) {
        *cached = frame_object(frame);
        if (frame->python)
            set(*cached, "code", text_or_null(catalog_code(encoder->catalog, frame)));
    }
    return json_incref(*cached);
}

static json_t *encode_words(const char *words)
{
    json_t *list = json_array();
    for (size_t length; words && *words; words += length + (words[length] == ' '))
        json_array_append_new(list, json_stringn(words, length = strcspn(words, " ")));
    return list;
}

void set_stack(struct encoder *encoder, json_t *object, uint32_t id)
{
    const struct stack *stack = catalog_stack(encoder->catalog, id);
    struct site_name name = name_site(encoder->catalog, id);
    CLEANUP(text_free) struct text whole = {0};
    text_name(&whole, &name);
    set(object, "name", json_string(text_string(&whole)));
    if (encoder->is_abridged)
        return;
    AUTO_FREE frame_list frames = {0};
    json_t *list = json_array();
    struct stack_parts parts = frames_merge(&frames, encoder->catalog, id);
    vec_each (frame, &frames)
        json_array_append_new(list, encode_frame(encoder, *frame));
    set(object, "user_frame", name.line ? encode_frame(encoder, name.line) : NULL);
    set(object, "call", text_or_null(name.line_call));
    set(object, "site_frame", name.place.frame ? encode_frame(encoder, name.place.frame) : NULL);
    set(object, "site_call", text_or_null(name.call));
    set(object, "node", text_or_null(name.node));
    set(object, "operator", text_or_null(name.operation));
    set(object, "fused_operators", encode_words(name.fused));
    set(object, "library", text_or_null(name.library));
    set(object, "stack", list);
    set(object, "stack_truncated", json_boolean(stack && stack->flags & STACK_TRUNCATED));
    set(object, "waiting_thread_from",
        parts.waiting < frames.count ? quantity(parts.waiting) : NULL);
    set(object, "forward_call_from", parts.forward < frames.count ? quantity(parts.forward) : NULL);
}

void set_callers(struct encoder *encoder, json_t *object, struct callers callers)
{
    json_t *list = set_list(object, "callers");
    for (size_t i = 0; i < MAX_CALLERS && callers.frames[i]; i++)
        json_array_append_new(list, encode_frame(encoder, callers.frames[i]));
}

static void add_source_line(json_t *list, const struct catalog *catalog, const struct frame *frame)
{
    const char *code = catalog_code(catalog, frame);
    if (!code)
        return;
    CLEANUP(text_free) struct text place = {0};
    text_python_place(&place, frame, 0);
    json_t *object = add_object(list);
    set(object, "place", json_string(text_string(&place)));
    set(object, "code", json_string(code));
}

void set_source_lines(json_t *object, const struct catalog *catalog, uint32_t stack)
{
    struct site_place place = name_site(catalog, stack).place;
    json_t *list = set_list(object, "source_lines");
    add_source_line(list, catalog, place.under);
    add_source_line(list, catalog, place.frame);
}

void set_lines(json_t *object, const struct catalog *catalog, const site_list *sites)
{
    CLEANUP(text_list_free) text_list lines = {0};
    json_t *sources = json_array();
    CLEANUP(hash_clear) struct hash_table seen = {0};
    for (size_t i = 0; i < sites->count && i < SITES_SEARCHED && lines.count < CAUSE_LINES; i++) {
        const struct frame *line = name_site(catalog, sites->items[i].stack).line;
        if (line && !hash_get(&seen, line_key(line))) {
            hash_put(&seen, line_key(line), true);
            text_line(text_list_add(&lines), line);
            add_source_line(sources, catalog, line);
        }
    }
    set(object, "lines", encode_texts(&lines));
    set(object, "source_lines", sources);
}

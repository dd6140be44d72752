#include "tools/html/names.h"

#include "core/stacks/callers.h"
#include "tools/output/json_values.h"
#include "tools/symbols/native.h"

static uint32_t id_of(const struct names *names, const struct frame *frame)
{
    return frame ? (uint32_t)(frame - names->catalog->frames.items) : 0;
}

uint32_t names_find_line(struct names *names, uint32_t stack)
{
    if (!catalog_stack(names->catalog, stack))
        return 0;
    struct site_place place = name_site(names->catalog, stack).place;
    uint64_t line = 0;
    if (place.frame) {
        /* Lines are attached to the catalog only once the whole trace has been read. */
        struct frame located = *place.frame;
        native_lines_attach_frame(names->catalog, &located);
        uint64_t key = place_key((struct site_place){&located, place.under});
        if (!(line = hash_get(&names->lines, key))) {
            *vec_push(&names->line_frames) =
                (struct line_frames){id_of(names, place.frame), id_of(names, place.under)};
            hash_put(&names->lines, key, line = names->line_frames.count);
        }
    }
    vec_reach(&names->stacks, stack)->line = (uint32_t)line + 1;
    return (uint32_t)line;
}

void names_use(struct names *names, uint32_t stack, uint64_t weight)
{
    if (!catalog_stack(names->catalog, stack))
        return;
    struct stack_use *use = vec_reach(&names->stacks, stack);
    use->weight = max_u64(use->weight, max_u64(weight, 1));
}

static void text_page_line(struct text *head, struct text *context, const struct names *names,
                           uint32_t line)
{
    if (!line) {
        text_add(head, UNKNOWN_SITE);
        return;
    }
    struct line_frames ids = names->line_frames.items[line - 1];
    struct site_place place = {catalog_frame(names->catalog, ids.frame),
                               catalog_frame(names->catalog, ids.under)};
    text_site_frame(head, place.frame, true);
    text_site_context(context, place);
}

json_t *names_line_text(const struct names *names, uint32_t line)
{
    CLEANUP(text_free) struct text text = {0};
    text_page_line(&text, &text, names, line);
    return json_string(text_string(&text));
}

/* Stacks share their outer frames, so they are stored as one tree. */
struct encoder {
    struct names *names;
    struct caller_finder callers;
    json_t *frames, *sites;
    struct hash_table frame_numbers, site_numbers, nodes; /* each value counts from 1 */
    struct column node_parents, node_frames, ids, stack_nodes, stack_sites;
    uint64_t waiting, forward; /* the numbers of those headings among the frames, plus 1 */
    uint64_t spent;
};

static uint64_t frame_number(struct encoder *encoder, const struct frame *frame)
{
    CLEANUP(text_free) struct text label = {0};
    uint64_t key = hash_step(0, (uintptr_t)frame), number = hash_get(&encoder->frame_numbers, key);
    if (number)
        return number - 1;
    text_frame(&label, frame);
    /* Python may have several frames for one line. */
    uint64_t twin = hash_text(hash_text(0, frame->file), text_string(&label));
    if (!(number = hash_get(&encoder->frame_numbers, twin))) {
        json_array_append_new(encoder->frames,
                              json_pack("[sssii]", text_string(&label), frame->file,
                                        frame_function(frame), (int)frame_interest(frame),
                                        (int)frame->relevance));
        hash_put(&encoder->frame_numbers, twin, number = json_array_size(encoder->frames));
        encoder->spent += (label.plain.count + strlen(frame->file)) / 2;
    }
    hash_put(&encoder->frame_numbers, key, number);
    return number - 1;
}

/* It has no origin, since it is no one's code. */
static uint64_t heading_number(struct encoder *encoder, const char *heading)
{
    bool is_waiting = strcmp(heading, WAITING_HEADING) == 0;
    uint64_t *number = is_waiting ? &encoder->waiting : &encoder->forward;
    if (!*number) {
        json_array_append_new(encoder->frames,
                              json_pack("[sssn]", heading, "", is_waiting ? "waiting" : "forward"));
        *number = json_array_size(encoder->frames);
    }
    return *number - 1;
}

static uint64_t child_number(struct encoder *encoder, uint64_t parent, uint64_t frame)
{
    uint64_t key = hash_step(0, parent << 32 | frame), node = hash_get(&encoder->nodes, key);
    if (node)
        return node;
    hash_put(&encoder->nodes, key, node = encoder->nodes.count + 1);
    column_add(&encoder->node_parents, parent);
    column_add(&encoder->node_frames, frame);
    encoder->spent += 2;
    return node;
}

/* Node 0 is the root, which is not stored. */
static uint64_t node_number(struct encoder *encoder, uint32_t stack)
{
    AUTO_FREE frame_list frames = {0};
    uint64_t node = 0;
    struct stack_parts parts = frames_merge(&frames, encoder->names->catalog, stack);
    for (size_t i = frames.count; i-- > 0;) {
        node = child_number(encoder, node, frame_number(encoder, frames.items[i]));
        if (stack_heading(parts, i))
            node = child_number(encoder, node, heading_number(encoder, stack_heading(parts, i)));
    }
    return node;
}

/* The name after the detail's last arrow, or "". */
static const char *last_step(const struct text *detail)
{
    for (size_t at = detail->plain.count; at-- > 0;)
        if (text_attributes(detail, at) & TEXT_STEP)
            return text_string(detail) + at + strlen("-> ");
    return "";
}

static const char *code_of(const struct names *names, uint32_t frame)
{
    const char *code = catalog_code(names->catalog, catalog_frame(names->catalog, frame));
    return code ? code : "";
}

static uint64_t site_number(struct encoder *encoder, uint32_t stack)
{
    struct site_name name = name_site(encoder->names->catalog, stack);
    CLEANUP(text_free) struct text head = {0}, detail = {0}, context = {0}, callers = {0};
    uint32_t line = names_line(encoder->names, stack);
    text_site_detail(&detail, &name);
    text_callers(&callers, callers_of(&encoder->callers, stack));
    uint64_t key = hash_text(hash_text(line, text_string(&detail)), text_string(&callers));
    uint64_t number = hash_get(&encoder->site_numbers, key);
    if (!number) {
        text_page_line(&head, &context, encoder->names, line);
        struct line_frames ids =
            line ? encoder->names->line_frames.items[line - 1] : (struct line_frames){0};
        const char *code = code_of(encoder->names, ids.frame),
                   *context_code = code_of(encoder->names, ids.under);
        encoder->spent += (head.plain.count + detail.plain.count + context.plain.count +
                           callers.plain.count + strlen(code) + strlen(context_code)) /
                          2;
        json_array_append_new(encoder->sites, json_pack("[isssssss]", (int)line, text_string(&head),
                                                        text_string(&detail), last_step(&detail),
                                                        text_string(&context),
                                                        text_string(&callers), code, context_code));
        hash_put(&encoder->site_numbers, key, number = json_array_size(encoder->sites));
    }
    return number - 1;
}

struct ranked_stack {
    uint64_t weight;
    uint32_t id;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct ranked_stack *a = left, *b = right;
    return a->weight != b->weight ? compare_u64(b->weight, a->weight) : compare_u64(a->id, b->id);
}

json_t *names_encode(struct names *names, struct buffer *data, uint64_t allowance)
{
    struct encoder encoder = {.names = names, .frames = json_array(), .sites = json_array()};
    AUTO_FREE VEC(struct ranked_stack) used = {0};
    for (uint32_t id = 0; id < names->stacks.count; id++)
        if (names->stacks.items[id].weight)
            *vec_push(&used) = (struct ranked_stack){names->stacks.items[id].weight, id};
    vec_sort(&used, heaviest_first);
    encoder.callers.catalog = names->catalog;
    vec_each (stack, &used)
        callers_add(&encoder.callers, stack->id);
    callers_settle(&encoder.callers);
    size_t kept = 0;
    for (; kept < used.count && encoder.spent < allowance; kept++, encoder.spent += 6) {
        uint32_t id = used.items[kept].id;
        column_add(&encoder.ids, id);
        column_add(&encoder.stack_nodes, node_number(&encoder, id));
        column_add(&encoder.stack_sites, site_number(&encoder, id));
    }
    json_t *object = json_object();
    set(object, "frames", encoder.frames);
    set(object, "sites", encoder.sites);
    set(object, "nodeParents", column_finish(&encoder.node_parents, data));
    set(object, "nodeFrames", column_finish(&encoder.node_frames, data));
    set(object, "stackIds", column_finish(&encoder.ids, data));
    set(object, "stackNodes", column_finish(&encoder.stack_nodes, data));
    set(object, "stackSites", column_finish(&encoder.stack_sites, data));
    set(object, "leftOut", quantity(used.count - kept));
    callers_free(&encoder.callers);
    hash_clear(&encoder.frame_numbers);
    hash_clear(&encoder.site_numbers);
    hash_clear(&encoder.nodes);
    return object;
}

void names_free(struct names *names)
{
    vec_free(&names->stacks);
    vec_free(&names->line_frames);
    hash_clear(&names->lines);
    labels_free(&names->labels);
    module_parts_free(&names->parts);
}

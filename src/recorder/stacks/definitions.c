#include "recorder/stacks/definitions.h"

#include "base/hash.h"
#include "core/stacks/own_code.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/cells.h"
#include "recorder/stacks/inductor.h"
#include "recorder/stacks/model_lines.h"
#include "recorder/stacks/modules.h"
#include "recorder/stacks/source_digests.h"

#include <stdio.h>

/* What the model's copies may take. Training needs a hundredth of it. */
#define MEMORY_LIMIT (24 * MIB)

enum { COST_OF_A_DEFINITION = 160 };

static struct {
    struct hash_table frames, stacks;
    struct buffer text, links;
    uint64_t memory;
} defined;

/* A native frame is defined by its address alone, and its function's name follows it later. */
struct unnamed {
    const struct module *module;
    struct symbol_query query;
};

typedef VEC(struct unnamed) unnamed_list;

static unnamed_list unnamed;
static pthread_mutex_t unnamed_lock = PTHREAD_MUTEX_INITIALIZER;

bool definitions_are_full(void)
{
    return defined.memory > MEMORY_LIMIT;
}

static uint32_t define(struct hash_table *ids, uint64_t hash, struct event event,
                       const struct buffer *payload, uint64_t memory)
{
    ASSERT(!hash_get(ids, hash));
    event.address = ids->count + 1;
    if (definitions_are_full() || !record_with(event, payload))
        return 0;
    hash_put(ids, hash, event.address);
    defined.memory += memory + COST_OF_A_DEFINITION;
    if (definitions_are_full()) {
        record_trouble(TROUBLE_STACKS_FULL);
        say("too many distinct stacks; new ones are recorded as unknown, and totals stay exact");
    }
    return (uint32_t)event.address;
}

/* Of the Python frame whose texts are in `defined.text`. */
static uint32_t described_frame_id(uint64_t line)
{
    struct buffer *text = &defined.text;
    struct event event = {.kind = EVENT_FRAME, .flags = FLAG_PYTHON, .size = line};
    uint64_t hash = hash_step(hash_bytes(text->items, text->count, 0), event.size);
    uint32_t id = (uint32_t)hash_get(&defined.frames, hash);
    if (id)
        return id;
    struct cursor texts = cursor_over(text->items, text->count);
    AUTO_FREE char *file = cursor_text(&texts);
    cells_see_file(file);
    event.flags |= own_code_covers(file) ? FLAG_OWN : 0;
    source_digests_ask(file);
    const char *operators = inductor_operators(file, event.size);
    if (operators)
        buffer_text(text, operators);
    return define(&defined.frames, hash, event, text, text->count);
}

static uint32_t python_frame_id(const struct python_frame *frame)
{
    defined.text.count = 0;
    return described_frame_id(python_describe(frame, &defined.text));
}

/* Returns how many it linked. The last takes the generated frame's place as the one that native
 * code entered, so that no native frame comes between them. */
static size_t link_model_lines(struct cursor frames, bool entry)
{
    size_t count = 0;
    for (; cursor_left(&frames); count++) {
        uint64_t line = cursor_varint(&frames);
        struct cursor texts = cursor_take(&frames, cursor_varint(&frames));
        defined.text.count = 0;
        buffer_append(&defined.text, texts.at, cursor_left(&texts));
        uint64_t id = described_frame_id(line);
        if (!id)
            return 0;
        buffer_varint(&defined.links, id * 2 + (entry && !cursor_left(&frames)));
    }
    return count;
}

static void record_build_id(struct module *module)
{
    char digits[2 * BUILD_ID_LIMIT + 1] = "";
    module->is_recorded = true;
    for (size_t i = 0; i < module->build_id.size; i++)
        snprintf(digits + 2 * i, 3, "%02x", module->build_id.bytes[i]);
    AUTO_FREE char *key = memory_printf("build-id:%s", module->path);
    if (*digits)
        record_note(key, digits);
}

static void add_unnamed(void *frame)
{
    *vec_push(&unnamed) = *(struct unnamed *)frame;
}

static uint32_t native_frame_id(uintptr_t return_address)
{
    /* The byte before is in the call itself, even where that ends its function. */
    struct module *module = module_at(return_address - 1);
    struct event event = {.kind = EVENT_FRAME,
                          .size = return_address - 1 - (module ? module->bias : 0)};
    if (module && !module->is_recorded)
        record_build_id(module);
    uint64_t hash = hash_step(module ? module->identity : 0, event.size);
    uint32_t id = (uint32_t)hash_get(&defined.frames, hash);
    if (id)
        return id;
    defined.text.count = 0;
    buffer_text(&defined.text, module ? module->path : "");
    buffer_text(&defined.text, "");
    buffer_text(&defined.text, "");
    id = define(&defined.frames, hash, event, &defined.text, 2 * defined.text.count);
    if (id && module)
        recorder_with_lock(&unnamed_lock, add_unnamed,
                           &(struct unnamed){module, {.address = event.size, .tag = id}});
    return id;
}

uint32_t define_stack(const struct native_stack *native, const struct python_stack *python,
                      uint32_t caller, unsigned flags)
{
    size_t count = native->count + python->count;
    struct buffer *links = &defined.links;
    links->count = 0;
    struct model_lines model = model_lines_find(python);
    size_t traced = 0;
    for (size_t i = 0; i < count; i++) {
        const struct python_frame *frame =
            i < native->count ? NULL : &python->frames[i - native->count];
        uint64_t id = frame ? python_frame_id(frame) : native_frame_id(native->addresses[i]);
        if (!id)
            return 0;
        bool has_lines = frame == &python->frames[model.graph] && cursor_left(&model.frames);
        buffer_varint(links, id * 2 + (frame && frame->entry && !has_lines));
        if (has_lines && !(traced = link_model_lines(model.frames, frame->entry)))
            return 0;
    }
    if (!count)
        return caller;
    struct event event = {.kind = EVENT_STACK, .caller = caller, .native_count = native->count};
    event.size = (native->truncated || python->truncated ? STACK_TRUNCATED : 0) | flags;
    uint64_t hash = hash_step(hash_bytes(links->items, links->count, 0),
                              event.caller * (KNOWN_STACK_FLAGS + 1) + event.size);
    uint32_t id = (uint32_t)hash_get(&defined.stacks, hash);
    return id ? id
              : define(&defined.stacks, hash, event, links, (count + traced) * sizeof(uint32_t));
}

static int by_module(const void *left, const void *right)
{
    const struct unnamed *a = left, *b = right;
    return compare_u64((uintptr_t)a->module, (uintptr_t)b->module);
}

static void record_name(const struct symbol_query *query)
{
    AUTO_FREE struct buffer payload = {0};
    buffer_text(&payload, query->name);
    if (query->name)
        record_with((struct event){.kind = EVENT_SYMBOL, .address = query->tag}, &payload);
    free(query->name);
}

void definitions_name_frames(void)
{
    pthread_mutex_lock(&unnamed_lock);
    AUTO_FREE unnamed_list frames = unnamed;
    unnamed = (unnamed_list){0};
    pthread_mutex_unlock(&unnamed_lock);

    AUTO_FREE VEC(struct symbol_query) queries = {0};
    vec_sort(&frames, by_module);
    vec_each (frame, &frames) {
        *vec_push(&queries) = frame->query;
        if (frame + 1 < frames.items + frames.count && frame[1].module == frame->module)
            continue;
        elf_name_functions(frame->module->path, &frame->module->build_id, queries.items,
                           queries.count);
        vec_each (query, &queries)
            record_name(query);
        queries.count = 0;
    }
}

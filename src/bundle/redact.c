#include "bundle/redact.h"

#include "model/snapshot.h"
#include "trace/settings.h"

/* Three texts fit in a payload, however much their spelling has grown. */
enum { LONGEST_TEXT = MAX_PAYLOAD / 3 - 8 };

static void scrub_nothing(struct scrubber *scrubber, struct buffer *out, const char *text)
{
    (void)scrubber;
    buffer_append(out, text, strlen(text));
}

static void put_text(struct redactor *redactor, scrub_rule *rule, const char *prefix,
                     const char *text)
{
    struct buffer clean = {0};
    scrub_nothing(NULL, &clean, prefix);
    (redactor->scrubber->privacy ? rule : scrub_nothing)(redactor->scrubber, &clean, text);
    clean.count = min_u64(clean.count, LONGEST_TEXT);
    buffer_text(&redactor->payload, buffer_string(&clean));
    vec_free(&clean);
}

static void pass_text(struct redactor *redactor, scrub_rule *rule, struct cursor *in)
{
    char *text = cursor_text(in);
    put_text(redactor, rule, "", text);
    free(text);
}

/* A CUDA runtime that is linked into the user's program is known by these, and so is a cuBLAS
 * workspace in a snapshot, whose frames name no library. */
static void scrub_function(struct scrubber *scrubber, struct buffer *out, const char *name)
{
    static const char *const runtime[] = {"cudaMalloc",   "cudaHostAlloc", "cudaHostRegister",
                                          "__cudart",     "cudart::",      "libcudart_static",
                                          "at::cuda::get"};
    scrub_rule *rule = scrub_prose; /* a compiler may put a path in a name */
    for (size_t i = 0; i < COUNT_OF(runtime); i++)
        rule = starts_with(name, runtime[i]) ? scrub_nothing : rule;
    rule(scrubber, out, name);
}

typedef bool payload_rule(struct redactor *redactor, const struct event *event, struct cursor *in);

static bool pass_frame(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    char *file = cursor_text(in);
    bool is_public = path_is_public(file);
    if (event->address < MAX_DEFINITIONS)
        *vec_reach(&redactor->public_frames, event->address) = is_public;
    put_text(redactor, scrub_path, "", file);
    pass_text(redactor, is_public ? scrub_nothing : scrub_function, in);
    pass_text(redactor, is_public ? scrub_nothing : scrub_function, in);
    free(file);
    return true;
}

static bool pass_symbol(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    bool is_public = event->address < redactor->public_frames.count &&
                     redactor->public_frames.items[event->address];
    pass_text(redactor, is_public ? scrub_nothing : scrub_function, in);
    return true;
}

static bool keeps_variable(enum privacy privacy, const char *name)
{
    (void)privacy;
    for (const char *const *known = recorded_variables; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return false;
}

static bool keeps_package(enum privacy privacy, const char *name)
{
    return privacy != PRIVACY_HASHED || package_is_public(name, strlen(name));
}

static void scrub_package(struct scrubber *scrubber, struct buffer *out, const char *name)
{
    (package_is_public(name, strlen(name)) ? scrub_nothing : scrub_name)(scrubber, out, name);
}

static const struct note_rule {
    const char *key; /* the whole of it, or with `rest` how it starts */
    scrub_rule *value, *rest;
    bool (*keeps)(enum privacy privacy, const char *rest); /* NULL for all */
} note_rules[] = {
    {.key = "program", scrub_path},
    {.key = "script", scrub_path},
    {.key = "python", scrub_setting},
    {.key = "cuda-runtime", scrub_setting},
    {.key = "cuda-driver", scrub_setting},
    {.key = "nvidia-driver", scrub_setting},
    {.key = NOTE_REQUESTS, scrub_setting},
    {"env:", scrub_setting, scrub_nothing, keeps_variable},
    {"package:", scrub_setting, scrub_package, keeps_package},
    {"build-id:", scrub_nothing, scrub_path, NULL},
};

static bool pass_note(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    (void)event;
    char *key = cursor_text(in);
    for (const struct note_rule *rule = note_rules; rule < note_rules + COUNT_OF(note_rules);
         rule++) {
        const char *rest = starts_with(key, rule->key) ? key + strlen(rule->key) : NULL;
        if (!rest || (*rest && !rule->rest) ||
            (rule->keeps && !rule->keeps(redactor->scrubber->privacy, rest)))
            continue;
        put_text(redactor, rule->rest ? rule->rest : scrub_nothing, rule->key, rest);
        pass_text(redactor, rule->value, in);
    }
    free(key);
    return redactor->payload.count;
}

static bool pass_device(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    (void)event;
    pass_text(redactor, scrub_nothing, in);
    pass_text(redactor, scrub_uuid, in);
    return true;
}

static bool pass_range(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    if (event->payload_size)
        pass_text(redactor, scrub_prose, in);
    return true;
}

/* For a payload that is numbers to its end, and so has no room for anything later. */
static bool pass_numbers(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    buffer_append(&redactor->payload, in->at, event->payload_size);
    return true;
}

static bool pass_number(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    (void)event;
    buffer_varint(&redactor->payload, cursor_varint(in));
    return true;
}

static bool pass_bare(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    (void)redactor, (void)event, (void)in;
    return true;
}

static payload_rule *const payload_rules[EVENT_KINDS] = {
    [EVENT_TENSOR_ALLOC... EVENT_RETRY] = pass_bare,
    [EVENT_FAILURE] = pass_numbers,
    [EVENT_OUTCOME... EVENT_DEVICE_SAMPLE] = pass_bare,
    [EVENT_HOST_SAMPLE] = pass_number,
    [EVENT_LOST... EVENT_STEP] = pass_bare,
    [EVENT_RANGE] = pass_range,
    [EVENT_FRAME] = pass_frame,
    [EVENT_SYMBOL] = pass_symbol,
    [EVENT_STACK] = pass_numbers,
    [EVENT_NOTE] = pass_note,
    [EVENT_DEVICE] = pass_device,
};

bool redact_event(struct redactor *redactor, struct event *event, const uint8_t **payload)
{
    struct cursor in = cursor_over(*payload, event->payload_size);
    payload_rule *rule = payload_rules[event->kind];
    redactor->payload.count = 0;
    if (!rule || !rule(redactor, event, &in))
        return false;
    *payload = redactor->payload.items;
    event->payload_size = (uint32_t)redactor->payload.count;
    return true;
}

struct copy {
    struct redactor *redactor;
    struct catalog *catalog;
};

static bool copy_definition(void *context, const struct event *original, const uint8_t *payload)
{
    struct copy *copy = context;
    struct event event = *original;
    if (redact_event(copy->redactor, &event, &payload))
        catalog_apply(copy->catalog, &event, payload);
    return true;
}

static void redact_catalog(struct redactor *redactor, struct catalog *out,
                           const struct catalog *catalog)
{
    struct copy copy = {redactor, out};
    struct catalog_progress progress = {0};
    vec_each (frame, &catalog->frames)
        if (frame->file)
            scrubber_learn_from_path(redactor->scrubber, frame->file);
    for (uint32_t id = 1; id < catalog->frames.count; id++)
        catalog_emit_frame(catalog, id, &progress, copy_definition, &copy);
    for (uint32_t id = 1; id < catalog->stacks.count; id++)
        catalog_emit_stack(catalog, id, &progress, copy_definition, &copy);
    catalog_emit_facts(catalog, copy_definition, &copy);
    catalog_progress_free(&progress);
}

void redact_model(struct redactor *redactor, struct model *model, struct catalog *catalog)
{
    *catalog = (struct catalog){0};
    vec_each (range, &model->annotations.names)
        if (range->name)
            scrubber_learn_from_path(redactor->scrubber, range->name);
    redact_catalog(redactor, catalog, model->catalog);
    model->catalog = catalog;
    vec_each (range, &model->annotations.names)
        scrub_in_place(redactor->scrubber, scrub_prose, &range->name);
    if (model->first_failure)
        scrub_in_place(redactor->scrubber, scrub_prose, &model->first_failure->snapshot.ranges);
    if (model->last_failure && model->last_failure != model->first_failure)
        scrub_in_place(redactor->scrubber, scrub_prose, &model->last_failure->snapshot.ranges);
    open_failures_each (failure, model)
        scrub_in_place(redactor->scrubber, scrub_prose, &failure->snapshot.ranges);
}

void redactor_free(struct redactor *redactor)
{
    vec_free(&redactor->public_frames);
    vec_free(&redactor->payload);
}

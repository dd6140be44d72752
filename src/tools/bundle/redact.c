#include "tools/bundle/redact.h"

#include "core/model/strip.h"
#include "tools/bundle/labels.h"
#include "trace/settings.h"

#define PACKAGE_NOTE "package:"

/* Three texts fit in a payload, however much their spelling has grown. */
enum { LONGEST_TEXT = MAX_PAYLOAD / 3 - 8 };

static void scrub_nothing(struct scrubber *scrubber UNUSED, struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static void put_text(struct redactor *redactor, scrub_rule *rule, const char *prefix,
                     const char *text)
{
    AUTO_FREE struct buffer clean = {0};
    scrub_nothing(NULL, &clean, prefix);
    (redactor->scrubber->privacy ? rule : scrub_nothing)(redactor->scrubber, &clean, text);
    clean.count = min_u64(clean.count, LONGEST_TEXT);
    buffer_text(&redactor->payload, buffer_string(&clean));
}

static void pass_text(struct redactor *redactor, scrub_rule *rule, struct cursor *in)
{
    AUTO_FREE char *text = cursor_text(in);
    put_text(redactor, rule, "", text);
}

static void put_function(struct redactor *redactor, const char *text, const char *file,
                         const char *function)
{
    AUTO_FREE struct buffer clean = {0};
    if (redactor->scrubber->privacy)
        scrub_function(redactor->scrubber, &clean, text, file, function);
    put_text(redactor, scrub_nothing, "",
             redactor->scrubber->privacy ? buffer_string(&clean) : text);
}

static void pass_python_frame(struct redactor *redactor, struct cursor *in)
{
    AUTO_FREE char *file = cursor_text(in), *function = cursor_text(in),
                   *qualified = cursor_text(in);
    put_text(redactor, scrub_source_path, "", file);
    put_function(redactor, function, file, function);
    put_function(redactor, qualified, file, function);
    if (cursor_left(in) && redactor->payload.count < MAX_PAYLOAD - LONGEST_TEXT - 8)
        pass_text(redactor, scrub_operators, in);
}

static void pass_label(struct redactor *redactor, struct cursor fields)
{
    struct label label = scrub_label(redactor->scrubber, fields);
    buffer_append(&redactor->payload, label.bytes, label.size);
}

static bool variable_is_recorded(const char *name)
{
    for (const char *const *known = recorded_variables; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return false;
}

static const struct note_rule {
    const char *key; /* the whole of it, or with `rest` how it starts */
    scrub_rule *value, *rest;
    /* From this level of privacy on, a note stays only if `keeps` holds for the rest of its key. */
    bool (*keeps)(const char *rest);
    enum privacy level;
} note_rules[] = {
    {.key = "program", scrub_binary_path},
    {.key = "script", scrub_script},
    {.key = "python", scrub_versions},
    {.key = "cuda-runtime", scrub_versions},
    {.key = "cuda-driver", scrub_versions},
    {.key = "nvidia-driver", scrub_versions},
    {.key = NOTE_REQUESTS, scrub_setting},
    {.key = NOTE_CELL, scrub_versions, scrub_source_path},
    {"env:", scrub_setting, scrub_nothing, variable_is_recorded, PRIVACY_NONE},
    {PACKAGE_NOTE, scrub_versions, scrub_package, package_is_public, PRIVACY_HASHED},
    /* A private binary's id would tell whoever has a copy which one it is. */
    {"build-id:", scrub_build_id, scrub_binary_path, binary_is_public, PRIVACY_HASHED},
};

static void pass_note(struct redactor *redactor, struct cursor *in)
{
    AUTO_FREE char *key = cursor_text(in);
    for (const struct note_rule *rule = note_rules; rule < note_rules + COUNT_OF(note_rules);
         rule++) {
        const char *rest = starts_with(key, rule->key) ? key + strlen(rule->key) : NULL;
        if (!rest || (*rest && !rule->rest) ||
            (rule->keeps && redactor->scrubber->privacy >= rule->level && !rule->keeps(rest)))
            continue;
        put_text(redactor, rule->rest ? rule->rest : scrub_nothing, rule->key, rest);
        pass_text(redactor, rule->value, in);
    }
}

/* Fills the redactor's payload. Returns false for an event that may not be shared. */
static bool pass_payload(struct redactor *redactor, const struct event *event, struct cursor *in)
{
    switch (event->kind) {
    case EVENT_TENSOR_ALLOC ... EVENT_RETRY:
    case EVENT_OUTCOME ... EVENT_DEVICE_SAMPLE:
    case EVENT_LOST ... EVENT_STEP:
    case EVENT_HOLDER:
    case EVENT_WALK:
        return true;
    case EVENT_FAILURE:
    case EVENT_STACK: /* these are numbers to their end, so no later writer can add to them */
        buffer_append(&redactor->payload, in->at, cursor_left(in));
        return true;
    case EVENT_HOST_SAMPLE:
        buffer_varint(&redactor->payload, cursor_varint(in));
        return true;
    case EVENT_RANGE:
        if (cursor_left(in))
            pass_text(redactor, scrub_range, in);
        return true;
    case EVENT_FRAME:
        if (event->flags & FLAG_PYTHON) {
            pass_python_frame(redactor, in);
            return true;
        }
        pass_text(redactor, scrub_binary_path, in);
        pass_text(redactor, scrub_symbol, in);
        pass_text(redactor, scrub_symbol, in);
        return true;
    case EVENT_SYMBOL:
        pass_text(redactor, scrub_symbol, in);
        return true;
    case EVENT_DEVICE:
        pass_text(redactor, scrub_gpu_name, in);
        pass_text(redactor, scrub_uuid, in);
        return true;
    case EVENT_NOTE:
        pass_note(redactor, in);
        return redactor->payload.count;
    case EVENT_LABEL:
        pass_label(redactor, *in);
        return redactor->payload.count;
    default:
        return false;
    }
}

bool redact_event(struct redactor *redactor, struct event *event, const uint8_t **payload)
{
    struct cursor in = cursor_over(*payload, event->payload_size);
    redactor->payload.count = 0;
    if (!pass_payload(redactor, event, &in))
        return false;
    ASSERT(redactor->payload.count <= MAX_PAYLOAD);
    *payload = redactor->payload.items;
    event->payload_size = (uint16_t)redactor->payload.count;
    return true;
}

static bool copy_definition(void *context, const struct event *original, const uint8_t *payload)
{
    struct redactor *redactor = context;
    struct event event = *original;
    if (redact_event(redactor, &event, &payload))
        catalog_apply(redactor->copy, &event, payload);
    return true;
}

static void rename_range(void *scrubber, struct buffer *out, const char *name)
{
    (strcmp(name, OTHER_RANGE_NAMES) == 0 ? scrub_nothing : scrub_range)(scrubber, out, name);
}

void redact_model(struct redactor *redactor, struct model *model, struct catalog *copy)
{
    const struct catalog *catalog = model->catalog;
    *copy = (struct catalog){0};
    redactor->copy = copy;
    CLEANUP(catalog_progress_free) struct catalog_progress progress = {0};
    vec_each (frame, &catalog->frames)
        if (frame->file)
            scrubber_learn_file(redactor->scrubber, frame->file);
    vec_each (note, &catalog->notes) {
        if (!starts_with(note->key, PACKAGE_NOTE))
            continue;
        const char *name = note->key + strlen(PACKAGE_NOTE);
        hash_put(&redactor->scrubber->packages, word_key(name, strlen(name)), true);
    }
    for (uint32_t id = 1; id < catalog->labels.count; id++)
        scrubber_learn_label(redactor->scrubber, catalog_label(catalog, id));
    struct catalog_emitter emitter = {catalog, &progress, copy_definition, redactor};
    catalog_emit_all_stacks(&emitter);
    catalog_emit_facts(&emitter);
    for (uint32_t id = 1; id < catalog->labels.count; id++)
        catalog_emit_label(&emitter, id);
    model_rename(model, copy, redactor->scrubber->privacy ? rename_range : NULL,
                 redactor->scrubber);
}

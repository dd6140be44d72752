/* The values that every JSON document spells the same way. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "core/stacks/catalog.h"

#include <jansson.h>

static inline void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value ? value : json_null());
}

/* Appends an empty object to `list`, and returns it. */
static inline json_t *add_object(json_t *list)
{
    json_t *object = json_object();
    json_array_append_new(list, object);
    return object;
}

/* Sets `key` to an empty list, and returns that. */
static inline json_t *set_list(json_t *object, const char *key)
{
    json_t *list = json_array();
    set(object, key, list);
    return list;
}

static inline json_t *quantity(uint64_t value)
{
    if (value == UNKNOWN)
        return json_null();
    return value > INT64_MAX ? json_real((double)value) : json_integer((json_int_t)value);
}

static inline json_t *quantity_or_null(uint64_t value)
{
    return value ? quantity(value) : json_null();
}

static inline json_t *seconds(uint64_t microseconds)
{
    return json_real((double)microseconds / 1e6);
}

/* As in RFC 3339. A snapshot with no clock has 0. */
static inline json_t *date_or_null(uint64_t unix_ns)
{
    struct short_text date = format_date(unix_ns);
    return unix_ns ? json_sprintf("%.10sT%.8sZ", date.text, date.text + 11) : json_null();
}

static inline json_t *text_or_null(const char *text)
{
    return text && *text ? json_string(text) : json_null();
}

static inline json_t *encode_texts(const text_list *texts)
{
    json_t *list = json_array();
    vec_each (text, texts)
        json_array_append_new(list, json_string(text_string(text)));
    return list;
}

static inline json_t *address(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

static inline const char *memory_kind(uint16_t device)
{
    return is_gpu(device) ? "device" : device == DEVICE_MANAGED ? "managed" : "pinned_host";
}

static inline json_t *source_object(struct source_line source)
{
    if (!source.file)
        return json_null();
    json_t *object = json_object();
    set(object, "file", json_string(source.file));
    set(object, "line", quantity(source.line));
    set(object, "inlined_function", text_or_null(source.inlined));
    return object;
}

static inline json_t *frame_object(const struct frame *frame)
{
    json_t *object = json_object();
    set(object, "function", text_or_null(frame->function));
    set(object, "file", text_or_null(frame->file));
    set(object, "line", frame->python && frame->position ? quantity(frame->position) : NULL);
    set(object, "kind", json_string(frame->python ? "python" : "native"));
    if (frame->python) {
        set(object, "qualified_name", text_or_null(frame->qualified));
        if (frame_cell(frame))
            set(object, "cell", quantity(frame_cell(frame)));
    } else {
        set(object, "address", address(frame->position));
        set(object, "source", source_object(frame_source(frame)));
    }
    return object;
}

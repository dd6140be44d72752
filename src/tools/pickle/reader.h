/* A pickle as plain data. No opcode that names, builds or calls anything is accepted.
 *
 * Values refer to each other by number and nothing here recurses, so a cycle or a value that is
 * used many times costs only its references. */
#pragma once

#include "base/bytes.h"

/* 0 is None, and also what is missing. */
typedef uint32_t value_id;

enum value_type {
    VALUE_OTHER, /* None, bytes, floats, and integers outside uint64_t */
    VALUE_NUMBER,
    VALUE_TEXT,
    VALUE_LIST, /* or a tuple or a set */
    VALUE_DICT, /* its items are keys and values in turn */
};

struct value {
    uint32_t type : 3;
    uint32_t has_room : 1; /* for items up to the next power of two */
    uint32_t tag : 28;     /* for the caller; starts at 0 */
    uint32_t count;        /* of items, or of a text's bytes */
    uint64_t content;      /* the number, or where the items or the text start */
};

struct pickle {
    const uint8_t *bytes; /* not owned */
    VEC(struct value) values;
    VEC(value_id) items;
    value_id root;
};

/* Returns false with the cause in `problem`. Free the pickle either way. */
bool pickle_read(struct pickle *pickle, const uint8_t *bytes, size_t size, struct buffer *problem);
void pickle_free(struct pickle *pickle);

/* These take a value of any type, and find nothing in the wrong one. */
value_id pickle_field(const struct pickle *pickle, value_id dict, const char *key);
bool pickle_text_is(const struct pickle *pickle, value_id id, const char *text);
struct cursor pickle_text(const struct pickle *pickle, value_id id);

static inline bool pickle_is(const struct pickle *pickle, value_id id, enum value_type type)
{
    return pickle->values.items[id].type == type;
}

static inline size_t pickle_length(const struct pickle *pickle, value_id list)
{
    return pickle_is(pickle, list, VALUE_LIST) ? pickle->values.items[list].count : 0;
}

static inline value_id pickle_item(const struct pickle *pickle, value_id list, size_t index)
{
    return index < pickle_length(pickle, list)
               ? pickle->items.items[pickle->values.items[list].content + index]
               : 0;
}

static inline uint64_t pickle_number(const struct pickle *pickle, value_id id, uint64_t otherwise)
{
    return pickle_is(pickle, id, VALUE_NUMBER) ? pickle->values.items[id].content : otherwise;
}

static inline uint64_t pickle_field_number(const struct pickle *pickle, value_id dict,
                                           const char *key, uint64_t otherwise)
{
    return pickle_number(pickle, pickle_field(pickle, dict, key), otherwise);
}

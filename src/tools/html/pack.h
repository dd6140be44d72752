/* How data gets into the page: JSON, then columns of numbers, deflated and in base64. No byte of a
 * trace can therefore be taken for markup. unpack.js is the other side. */
#pragma once

#include "base/bytes.h"

#include <jansson.h>

/* JavaScript's numbers are exact up to twice this; a damaged trace can hold any value. */
#define COLUMN_LIMIT ((uint64_t)1 << 51)

/* Each number is stored as its difference from the one before. */
struct column {
    struct buffer bytes;
    uint64_t previous;
};

static inline void column_add(struct column *column, uint64_t value)
{
    value = value == UNKNOWN ? 0 : min_u64(value, COLUMN_LIMIT) + 1;
    buffer_varint(&column->bytes, zigzag(value - column->previous));
    column->previous = value;
}

/* Moves `column` to the end of `data`, and returns what stands for it in the JSON. */
json_t *column_finish(struct column *column, struct buffer *data);

/* Appends the element that holds both. Takes over `root`. */
void pack_append(struct buffer *out, const char *id, json_t *root, const struct buffer *data);

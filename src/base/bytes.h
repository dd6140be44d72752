/* Writing bytes to a growing buffer, and reading them through a bounded cursor. */
#pragma once

#include "base/memory.h"

struct buffer {
    uint8_t *items;
    size_t count, capacity;
};

/* A read past the end sets `failed` for good and yields zeros. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_text(struct buffer *buffer, const char *text);
PRINTF(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
/* The contents as a C string, valid until the next write. */
const char *buffer_string(struct buffer *buffer);
/* Appends `text` with control characters and invalid UTF-8 spelled \xNN. */
void buffer_printable(struct buffer *buffer, const void *text, size_t size);
/* The same, as a new string. */
char *printable_copy(const char *text);

/* Copy out of and into a circular buffer of `count` bytes. `position` is taken modulo that, and
 * `size` is at most that. */
void circular_read(const struct buffer *buffer, uint64_t position, void *bytes, size_t size);
void circular_write(const struct buffer *buffer, uint64_t position, const void *bytes, size_t size);

/* Maps a signed difference to a number that is small if the difference is, for a short varint. */
static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ -(code & 1);
}

static inline void buffer_varint(struct buffer *buffer, uint64_t value)
{
    vec_reserve(buffer, buffer->count + 10);
    uint8_t *at = buffer->items + buffer->count;
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    buffer->count = (size_t)(at - buffer->items);
}

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
    const uint8_t *start = bytes ? bytes : (const void *)"";
    return (struct cursor){start, start + size, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

uint64_t cursor_long_varint(struct cursor *cursor);

static inline uint64_t cursor_varint(struct cursor *cursor)
{
    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    return cursor_long_varint(cursor);
}

/* Splits off the next `size` bytes. */
struct cursor cursor_take(struct cursor *cursor, uint64_t size);
/* Reads a length and that many bytes into a new printable string. All text from a traced
 * program enters here, so no output has to escape it again. */
char *cursor_text(struct cursor *cursor);

#include "base/bytes.h"

#include <stdio.h>

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!size)
        return;
    vec_reserve(buffer, buffer->count + size);
    memcpy(buffer->items + buffer->count, bytes, size);
    buffer->count += size;
}

void circular_read(const struct buffer *buffer, uint64_t position, void *bytes, size_t size)
{
    size_t at = position % buffer->count, first = min_u64(size, buffer->count - at);
    memcpy(bytes, buffer->items + at, first);
    memcpy((uint8_t *)bytes + first, buffer->items, size - first);
}

void circular_write(const struct buffer *buffer, uint64_t position, const void *bytes, size_t size)
{
    size_t at = position % buffer->count, first = min_u64(size, buffer->count - at);
    if (!size)
        return;
    memcpy(buffer->items + at, bytes, first);
    memcpy(buffer->items, (const uint8_t *)bytes + first, size - first);
}

void buffer_text(struct buffer *buffer, const char *text)
{
    size_t size = text ? strlen(text) : 0;
    buffer_varint(buffer, size);
    buffer_append(buffer, text, size);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size <= 0)
        return;
    vec_reserve(buffer, buffer->count + (size_t)size + 1);
    va_start(arguments, format);
    vsnprintf((char *)buffer->items + buffer->count, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer->count += (size_t)size;
}

const char *buffer_string(struct buffer *buffer)
{
    *vec_push(buffer) = 0;
    buffer->count--;
    return (const char *)buffer->items;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool reorders_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return !control && !reorders_text && !surrogate && code <= 0x10ffff;
}

/* The length of the printable character at `text`, or 0. The C library's decoders follow the
 * job's locale, which is not ours to set. */
static size_t printable_length(const uint8_t *text, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length > 4 || length > left || (length == 1 && text[0] >= 0x80))
        return 0;
    uint32_t code = length == 1 ? text[0] : text[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= least[length] && is_printable(code) ? length : 0;
}

void buffer_printable(struct buffer *buffer, const void *text, size_t size)
{
    const uint8_t *bytes = text;
    for (size_t at = 0; at < size;) {
        size_t run = 0;
        for (size_t length = 1; length && at + run < size; run += length)
            length = printable_length(bytes + at + run, size - at - run);
        buffer_append(buffer, bytes + at, run);
        at += run;
        if (at < size)
            buffer_printf(buffer, "\\x%02x", bytes[at++]);
    }
}

static char *new_printable(const void *text, size_t size)
{
    struct buffer buffer = {memory_zeroed(size + 1), 0, size + 1};
    buffer_printable(&buffer, text, size);
    return (char *)buffer_string(&buffer);
}

char *printable_copy(const char *text)
{
    return new_printable(text, strlen(text));
}

static void cursor_fail(struct cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->end;
}

uint64_t cursor_long_varint(struct cursor *cursor)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor_fail(cursor);
    return 0;
}

struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    if (size > cursor_left(cursor)) {
        cursor_fail(cursor);
        return *cursor;
    }
    struct cursor part = cursor_over(cursor->at, size);
    cursor->at += size;
    return part;
}

char *cursor_text(struct cursor *cursor)
{
    struct cursor text = cursor_take(cursor, cursor_varint(cursor));
    return new_printable(text.at, cursor_left(&text));
}

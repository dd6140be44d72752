#include "recorder/python/text.h"

#include "base/hash.h"

enum { TEXT_LIMIT = 1024 };

/* A string's state, from its `kind` on. */
enum { WIDTH = 7, COMPACT = 8, ASCII = 16 };

struct characters {
    const uint8_t *data;
    size_t count, width;
};

static struct characters characters_of(const struct python_layout *layout, const void *string)
{
    uint32_t state = FIELD(uint32_t, string, layout->header + STRING_STATE) >> layout->kind_bit;
    const uint8_t *data =
        (const uint8_t *)string + (state & ASCII ? layout->ascii_data : layout->wide_data);
    if (!(state & COMPACT)) /* a subclass of str, which keeps its characters elsewhere */
        data = FIELD(uint8_t *, string, layout->wide_data);
    size_t count = data ? FIELD(size_t, string, layout->header + OBJECT_LENGTH) : 0;
    return (struct characters){data, count, state & WIDTH};
}

size_t python_string_size(const struct python_layout *layout, const void *head)
{
    uint32_t state = FIELD(uint32_t, head, layout->header + STRING_STATE) >> layout->kind_bit;
    if (!(state & COMPACT))
        return 0;
    return (size_t)(state & ASCII ? layout->ascii_data : layout->wide_data) +
           FIELD(size_t, head, layout->header + OBJECT_LENGTH) * (state & WIDTH);
}

size_t python_cut_string(const struct python_layout *layout, void *head)
{
    size_t *count = (size_t *)((char *)head + layout->header + OBJECT_LENGTH);
    *count = min_u64(*count, TEXT_LIMIT);
    return python_string_size(layout, head);
}

struct cursor python_bytes(const struct python_layout *layout, const void *bytes)
{
    return cursor_over((const char *)bytes + layout->header + BYTES_DATA,
                       FIELD(size_t, bytes, layout->header + OBJECT_LENGTH));
}

static size_t encode_utf8(uint8_t *out, uint32_t code)
{
    /* Python keeps a file name's undecodable bytes as these surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        *out = (uint8_t)code;
        return 1;
    }
    size_t length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i; i--, code >>= 6)
        out[i] = 0x80 | (code & 0x3f);
    out[0] = (uint8_t)(0xff00 >> length | code);
    return length;
}

void python_append_string(struct buffer *out, const struct python_layout *layout,
                          const void *string)
{
    struct characters text = characters_of(layout, string);
    uint8_t utf8[TEXT_LIMIT + 4];
    size_t size = 0;
    for (size_t i = 0; i < text.count && size < TEXT_LIMIT; i++) {
        uint32_t code = 0;
        memcpy(&code, text.data + i * text.width, min_u64(text.width, sizeof code));
        size += encode_utf8(utf8 + size, code);
    }
    buffer_varint(out, size);
    buffer_append(out, utf8, size);
}

char *python_whole_string(const struct python_layout *layout, const void *string)
{
    struct characters text = characters_of(layout, string);
    uint8_t *utf8 = memory_zeroed(text.count * (text.width == 1 ? 2 : 4) + 1), *end = utf8;
    for (size_t i = 0; i < text.count; i++) {
        uint32_t code = 0;
        memcpy(&code, text.data + i * text.width, min_u64(text.width, sizeof code));
        end += encode_utf8(end, code);
    }
    return (char *)utf8;
}

bool python_string_ends_with(const struct python_layout *layout, const void *string,
                             const char *text)
{
    struct characters own = characters_of(layout, string);
    size_t length = strlen(text);
    for (size_t i = 0; length <= own.count && i < length; i++) {
        uint32_t code = 0;
        memcpy(&code, own.data + (own.count - length + i) * own.width,
               min_u64(own.width, sizeof code));
        if (code != (uint32_t)text[i])
            return false;
    }
    return length <= own.count;
}

bool python_string_is(const struct python_layout *layout, const void *string, const char *text)
{
    return characters_of(layout, string).count == strlen(text) &&
           python_string_ends_with(layout, string, text);
}

uint64_t python_hash_string(const struct python_layout *layout, const void *string)
{
    struct characters text = characters_of(layout, string);
    return hash_bytes(text.data, text.count * text.width, 0) + text.width;
}

uint64_t python_hash_bytes(const struct python_layout *layout, const void *bytes)
{
    struct cursor contents = python_bytes(layout, bytes);
    return hash_bytes(contents.at, cursor_left(&contents), 0);
}

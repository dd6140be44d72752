#include "tools/html/pack.h"

#include <zlib.h>

json_t *column_finish(struct column *column, struct buffer *data)
{
    json_t *place =
        json_pack("{s:[II]}", "column", (json_int_t)data->count, (json_int_t)column->bytes.count);
    buffer_append(data, column->bytes.items, column->bytes.count);
    vec_free(&column->bytes);
    column->previous = 0;
    return place;
}

static void append_base64(struct buffer *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (at + i < size ? bytes[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *vec_push(out) = at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
}

void pack_append(struct buffer *out, const char *id, json_t *root, const struct buffer *data)
{
    AUTO_FREE struct buffer plain = {0};
    AUTO_FREE char *json = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!json)
        memory_exhausted();
    buffer_append(&plain, json, strlen(json) + 1);
    buffer_append(&plain, data->items, data->count);

    uLongf size = compressBound(plain.count);
    AUTO_FREE uint8_t *packed = memory_zeroed(size);
    if (compress2(packed, &size, plain.items, plain.count, 4) != Z_OK)
        memory_exhausted();
    buffer_printf(out, "<script type=\"text/plain\" data-pack id=\"%s\">", id);
    append_base64(out, packed, size);
    buffer_printf(out, "</script>\n");
}

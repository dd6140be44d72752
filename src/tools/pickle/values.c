#include "tools/pickle/reader.h"

struct cursor pickle_text(const struct pickle *pickle, value_id id)
{
    const struct value *value = &pickle->values.items[id];
    return value->type == VALUE_TEXT ? cursor_over(pickle->bytes + value->content, value->count)
                                     : cursor_over("", 0);
}

static bool text_equals(const struct pickle *pickle, value_id id, const char *text, size_t length)
{
    const struct value *value = &pickle->values.items[id];
    return value->count == length && value->type == VALUE_TEXT &&
           memcmp(pickle->bytes + value->content, text, length) == 0;
}

bool pickle_text_is(const struct pickle *pickle, value_id id, const char *text)
{
    return text_equals(pickle, id, text, strlen(text));
}

/* From the end, since a later value replaces an earlier one. */
value_id pickle_field(const struct pickle *pickle, value_id dict, const char *key)
{
    const struct value *value = &pickle->values.items[dict];
    size_t length = strlen(key);
    for (size_t end = value->type == VALUE_DICT ? value->count : 0; end; end -= 2) {
        const value_id *pair = pickle->items.items + value->content + end - 2;
        if (text_equals(pickle, pair[0], key, length))
            return pair[1];
    }
    return 0;
}

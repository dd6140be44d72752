#include "trace/label.h"

enum { LONGEST_VARINT = 10 };

/* A buffer that lies over an array here has room for all that it is given, so it never grows. */
static void add_field(struct label *label, enum label_key key, const void *value, size_t size)
{
    uint8_t room[2 * LONGEST_VARINT];
    struct buffer prefix = {room, 0, sizeof room};
    buffer_varint(&prefix, key);
    buffer_varint(&prefix, size);
    if (prefix.count + size > MAX_LABEL_SIZE - label->size)
        return;
    memcpy(mempcpy(label->bytes + label->size, prefix.items, prefix.count), value, size);
    label->size += prefix.count + size;
}

void label_add_numbers(struct label *label, enum label_key key, const uint64_t *numbers,
                       size_t count)
{
    ASSERT(label_fields[key].type == LABEL_NUMBERS ||
           (label_fields[key].type == LABEL_NUMBER && count == 1));
    uint8_t room[MAX_LABEL_SIZE + LONGEST_VARINT];
    struct buffer value = {room, 0, sizeof room};
    for (size_t i = 0; i < count && value.count < MAX_LABEL_SIZE; i++)
        buffer_varint(&value, numbers[i]);
    add_field(label, key, value.items, value.count);
}

void label_add_text(struct label *label, enum label_key key, const char *text)
{
    ASSERT(label_fields[key].type == LABEL_TEXT);
    add_field(label, key, text, strlen(text));
}

static bool read_value(struct cursor in, enum label_type type, struct label_value *value)
{
    if (type == LABEL_TEXT) {
        AUTO_FREE struct buffer text = {0};
        buffer_printable(&text, in.at, cursor_left(&in));
        *vec_push(&text) = '\0';
        memcpy(value->text, text.items, text.count);
        return true;
    }
    for (value->count = 0; cursor_left(&in);)
        value->numbers[value->count++] = cursor_varint(&in);
    return !in.failed && (type == LABEL_NUMBERS || value->count == 1);
}

bool label_next(struct cursor *label, struct label_value *value)
{
    while (cursor_left(label)) {
        uint64_t key = cursor_varint(label);
        struct cursor in = cursor_take(label, cursor_varint(label));
        bool is_known = key < COUNT_OF(label_fields) && label_fields[key].name;
        if (is_known && !label->failed && cursor_left(&in) <= MAX_LABEL_SIZE &&
            read_value(in, label_fields[key].type, value)) {
            value->key = key;
            return true;
        }
    }
    return false;
}

struct cursor label_find(struct cursor label, enum label_key key)
{
    while (cursor_left(&label)) {
        uint64_t found = cursor_varint(&label);
        struct cursor value = cursor_take(&label, cursor_varint(&label));
        if (found == key && !label.failed)
            return value;
    }
    label.failed = true;
    return label;
}

uint64_t label_number(struct cursor label, enum label_key key)
{
    struct cursor value = label_find(label, key);
    uint64_t number = cursor_varint(&value);
    return value.failed || cursor_left(&value) ? UNKNOWN : number;
}

char *label_text(struct cursor label, enum label_key key)
{
    struct cursor value = label_find(label, key);
    struct buffer text = {0};
    if (!cursor_left(&value))
        return NULL;
    buffer_printable(&text, value.at, cursor_left(&value));
    return (char *)buffer_string(&text);
}

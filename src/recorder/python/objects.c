#include "recorder/python/objects.h"

#include "recorder/python/stack.h"
#include "recorder/python/text.h"

#include <limits.h>

enum { MOST_ITEMS = 1 << 16, MOST_BASES = 64, MOST_MEMBERS = 64, LONGEST_NAME = 128 };

static struct peek_cache objects_read;

void python_forget_objects(void)
{
    peek_cache_clear(&objects_read);
}

static const struct python_layout *own_layout(void)
{
    return &python_interpreter()->layout;
}

/* 0 if it cannot be read. */
static uint64_t word_at(const void *object, ptrdiff_t offset)
{
    uint64_t word;
    return object && peek_cached(&objects_read, &word, (const char *)object + offset, sizeof word)
               ? word
               : 0;
}

/* `offset` counts from the end of the object's header. */
static const char *member(const void *object, ptrdiff_t offset)
{
    return (const char *)word_at(object, own_layout()->header + offset);
}

const void *python_pointer_at(const void *address)
{
    return (const void *)word_at(address, 0);
}

const void *python_type_of(const void *object)
{
    return member(object, OBJECT_TYPE);
}

static bool has_type_flag(const void *object, uint64_t flag)
{
    return (uint64_t)member(python_type_of(object), TYPE_FLAGS) & flag;
}

static char *read_name(const char *text)
{
    char name[LONGEST_NAME];
    for (size_t i = 0; text && i < sizeof name && peek_cached(&objects_read, name + i, text + i, 1);
         i++)
        if (!name[i])
            return printable_copy(name);
    return NULL;
}

char *python_type_name(const void *type)
{
    return read_name(member(type, TYPE_NAME));
}

char *python_read_string(const void *string)
{
    const struct python_layout *layout = own_layout();
    uint64_t head[16], whole[16 + LONGEST_NAME];
    size_t head_size = (size_t)layout->ascii_data;
    if (!has_type_flag(string, TYPE_IS_STRING) ||
        !peek_cached(&objects_read, head, string, head_size))
        return NULL;
    size_t size = python_cut_string(layout, head);
    if (size < head_size || size > sizeof whole || !peek_cached(&objects_read, whole, string, size))
        return NULL;
    memcpy(whole, head, head_size);
    AUTO_FREE struct buffer text = {0};
    python_append_string(&text, layout, whole);
    struct cursor in = cursor_over(text.items, text.count);
    return cursor_text(&in);
}

const void *python_dict_slot(const void *object)
{
    const struct python_layout *layout = own_layout();
    int64_t offset = (int64_t)member(python_type_of(object), TYPE_DICT_OFFSET);
    if (layout->minor >= 11 && has_type_flag(object, TYPE_HAS_MANAGED_DICT))
        return (const char *)object + python_managed_dict(layout);
    return offset > 0 ? (const char *)object + offset : NULL;
}

struct entries {
    const char *first;
    size_t count, size;
    size_t key; /* its offset in an entry; the value follows it */
};

static struct entries entries_of(const char *keys)
{
    if (own_layout()->minor < 11) { /* Objects/dict-common.h, which is not installed */
        enum { OLD_SIZE = 8, OLD_ENTRIES_USED = 32, OLD_INDEXES = 40 };
        uint64_t size = word_at(keys, OLD_SIZE), width = size <= 0xff ? 1 : size <= 0xffff ? 2 : 4;
        return (struct entries){keys + OLD_INDEXES + size * width, word_at(keys, OLD_ENTRIES_USED),
                                24, 8};
    }
    uint64_t index_bytes = (uint64_t)1 << word_at(keys, KEYS_LOG_INDEX_BYTES) % 64;
    bool has_hashes = (uint8_t)word_at(keys, KEYS_KIND) == KEYS_OF_ANY_TYPE;
    return (struct entries){keys + KEYS_INDEXES + index_bytes, word_at(keys, KEYS_ENTRIES_USED),
                            has_hashes ? 24 : 16, has_hashes ? 8 : 0};
}

/* An instance may share its keys with others, and then keeps its values apart. */
static struct entries pair_items(item_list *items, const char *keys, const char *values)
{
    struct entries entries = entries_of(keys);
    if (entries.count > MOST_ITEMS)
        return (struct entries){0};
    for (size_t i = 0; i < entries.count; i++) {
        const char *key = entries.first + i * entries.size + entries.key;
        const char *slot = values ? values + python_split_values(own_layout()) + i * sizeof(void *)
                                  : key + sizeof(void *);
        struct dict_item item = {(void *)word_at(key, 0), (void *)word_at(slot, 0), slot};
        if (item.key && item.value)
            *vec_push(items) = item;
    }
    return entries;
}

static struct entries list_items(item_list *items, const void *dict)
{
    return has_type_flag(dict, TYPE_IS_DICT)
               ? pair_items(items, member(dict, DICT_KEYS), member(dict, DICT_VALUES))
               : (struct entries){0};
}

static struct dict_item item_named(const item_list *items, const char *name)
{
    vec_each (item, items) {
        if ((size_t)member(item->key, OBJECT_LENGTH) != strlen(name))
            continue;
        AUTO_FREE char *key = python_read_string(item->key);
        if (key && strcmp(key, name) == 0)
            return *item;
    }
    return (struct dict_item){0};
}

static struct dict_item find_item(const void *dict, const char *name)
{
    AUTO_FREE item_list items = {0};
    list_items(&items, dict);
    return item_named(&items, name);
}

void reading_add(struct reading *reading, const void *address, size_t size)
{
    struct buffer *bytes = &reading->bytes;
    vec_reserve(bytes, bytes->count + size);
    if (peek_cached(&objects_read, bytes->items + bytes->count, address, size)) {
        *vec_push(&reading->places) = (struct iovec){(void *)address, size};
        bytes->count += size;
    }
}

void python_attribute_items(item_list *items, const void *object, const char *name,
                            struct reading *reading)
{
    int header = own_layout()->header;
    const void *slot = python_dict_slot(object);
    const char *dict = (const char *)word_at(slot, 0);
    /* In 3.12 the lowest bit says that the instance has only values, and no dictionary yet. */
    struct dict_item attribute =
        (uintptr_t)dict & 1 ? (struct dict_item){0} : find_item(dict, name);
    struct entries entries = list_items(items, attribute.value);
    if (!attribute.value)
        return;
    reading_add(reading, slot, sizeof(void *));
    reading_add(reading, dict + header + DICT_KEYS, DICT_END - DICT_KEYS);
    reading_add(reading, attribute.slot, sizeof(void *));
    reading_add(reading, (const char *)attribute.value + header, DICT_END);
    if (entries.count)
        reading_add(reading, entries.first, entries.count * entries.size);
}

bool reading_holds(const struct reading *reading)
{
    AUTO_FREE uint8_t *now = memory_zeroed(reading->bytes.count + 1);
    size_t done = 0;
    for (size_t first = 0; first < reading->places.count; first += IOV_MAX)
        done +=
            peek_scattered(now + done, reading->bytes.count - done, reading->places.items + first,
                           min_u64(reading->places.count - first, IOV_MAX));
    return done == reading->bytes.count && (!done || !memcmp(now, reading->bytes.items, done));
}

void reading_free(struct reading *reading)
{
    vec_free(&reading->places);
    vec_free(&reading->bytes);
}

bool python_inherits(const void *object, const char *base, const char *method)
{
    const char *bases = member(python_type_of(object), TYPE_BASES_IN_ORDER);
    size_t count = min_u64((size_t)member(bases, OBJECT_LENGTH), MOST_BASES);
    for (size_t i = 0; i < count; i++) {
        const char *type =
            member(bases, python_tuple_items(own_layout()) + (ptrdiff_t)(i * sizeof(void *)));
        AUTO_FREE char *name = python_type_name(type);
        if (name && strcmp(name, base) == 0 && find_item(member(type, TYPE_DICT), method).value)
            return true;
    }
    return false;
}

/* From 3.11 an instance has only values until something asks for its dictionary. */
static const char *values_without_dict(const void *object)
{
    enum { VALUES_BEFORE_DICT = -8 }; /* in 3.11 */
    int minor = own_layout()->minor;
    if (minor < 11 || !has_type_flag(object, TYPE_HAS_MANAGED_DICT))
        return NULL;
    const void *slot = python_dict_slot(object);
    uint64_t dict = word_at(slot, 0);
    if (minor == 11)
        return dict ? NULL : (const char *)word_at(slot, VALUES_BEFORE_DICT);
    if (minor == 12)
        return dict & 1 ? (const char *)(dict + 1) : NULL;
    if (dict || !has_type_flag(object, TYPE_HAS_INLINE_VALUES))
        return NULL;
    const char *values =
        (const char *)object + (size_t)member(python_type_of(object), TYPE_INSTANCE_SIZE);
    return (uint8_t)word_at(values, VALUES_ARE_VALID) ? values : NULL;
}

/* 0 if the class has no such member that is an object. */
static ptrdiff_t member_offset(const void *type, const char *name)
{
    const char *entry = member(type, TYPE_MEMBERS);
    for (size_t i = 0; i < MOST_MEMBERS && word_at(entry, 0); i++, entry += MEMBER_SIZE) {
        AUTO_FREE char *own_name = read_name(python_pointer_at(entry));
        uint32_t kind = (uint32_t)word_at(entry, MEMBER_KIND);
        if (own_name && strcmp(own_name, name) == 0 &&
            (kind == MEMBER_OBJECT || kind == MEMBER_OBJECT_OR_UNSET))
            return (ptrdiff_t)word_at(entry, MEMBER_OFFSET);
    }
    return 0;
}

const void *python_attribute(const void *object, const char *name)
{
    const void *type = python_type_of(object), *bases = member(type, TYPE_BASES_IN_ORDER);
    for (size_t i = 0; i < min_u64(python_item_count(bases), MOST_BASES); i++) {
        ptrdiff_t offset = member_offset(python_item(bases, i), name);
        if (offset)
            return (const void *)word_at(object, offset);
    }
    const char *values = values_without_dict(object);
    if (!values)
        return python_dict_value(python_pointer_at(python_dict_slot(object)), name);
    AUTO_FREE item_list items = {0};
    pair_items(&items, member(type, python_shared_keys(own_layout())), values);
    return item_named(&items, name).value;
}

const void *python_dict_value(const void *dict, const char *name)
{
    return find_item(dict, name).value;
}

void python_dict_items(item_list *items, const void *dict)
{
    list_items(items, dict);
}

size_t python_item_count(const void *sequence)
{
    return has_type_flag(sequence, TYPE_IS_LIST | TYPE_IS_TUPLE)
               ? (size_t)member(sequence, OBJECT_LENGTH)
               : 0;
}

const void *python_item(const void *sequence, size_t index)
{
    ptrdiff_t offset = (ptrdiff_t)(index * sizeof(void *));
    if (index >= python_item_count(sequence))
        return NULL;
    return has_type_flag(sequence, TYPE_IS_LIST)
               ? (const void *)word_at(member(sequence, LIST_ITEMS), offset)
               : member(sequence, python_tuple_items(own_layout()) + offset);
}

uint32_t python_small_integer(const void *object)
{
    enum { IS_IMMORTAL = 4 }; /* from 3.14, a bit beside the count of digits */
    uint64_t digits = (uint64_t)member(object, OBJECT_LENGTH);
    if (own_layout()->minor >= 14)
        digits &= ~(uint64_t)IS_IMMORTAL;
    bool is_small = has_type_flag(object, TYPE_IS_INTEGER) &&
                    digits == (uint64_t)python_one_digit(own_layout());
    return is_small ? (uint32_t)(uintptr_t)member(object, INTEGER_DIGITS) : 0;
}

char *python_read_text(const void *string, size_t limit)
{
    const struct python_layout *layout = own_layout();
    uint64_t head[16];
    size_t head_size = (size_t)layout->ascii_data;
    if (!has_type_flag(string, TYPE_IS_STRING) ||
        !peek_cached(&objects_read, head, string, head_size) ||
        FIELD(size_t, head, layout->header + OBJECT_LENGTH) > limit)
        return NULL;
    size_t size = python_string_size(layout, head);
    AUTO_FREE char *whole = size >= head_size ? memory_zeroed(size) : NULL;
    if (!whole || !peek_cached(&objects_read, whole, string, size))
        return NULL;
    memcpy(whole, head, head_size);
    return python_whole_string(layout, whole);
}

struct python_method python_own_method(const void *object, const char *name)
{
    const void *function = python_dict_value(member(python_type_of(object), TYPE_DICT), name);
    return (struct python_method){member(function, python_function_code(own_layout())),
                                  member(function, python_function_globals(own_layout()))};
}

/* Most of a report is the same few frames, in thousands of stacks, and jansson would spell each
 * anew every time. So lists and objects are walked here, and it spells a shared value once. */
#include "tools/report/json_stream.h"

#include "base/bytes.h"
#include "base/hash.h"

#include <stdio.h>

enum { JSON_VERSION = 1, SPELLING = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15) };

struct printer {
    struct buffer out;
    VEC(struct buffer) spellings;
    struct hash_table shared; /* by a value's address: its position in `spellings` */
};

static int append(const char *text, size_t size, void *buffer)
{
    buffer_append(buffer, text, size);
    return 0;
}

static void spell(struct buffer *out, const json_t *value)
{
    if (json_dump_callback(value, append, out, SPELLING))
        memory_exhausted();
}

static void put(struct printer *printer, const char *text)
{
    buffer_append(&printer->out, text, strlen(text));
}

static void flush(struct printer *printer)
{
    fwrite(printer->out.items, 1, printer->out.count, stdout);
    printer->out.count = 0;
}

static void print_shared(struct printer *printer, const json_t *value)
{
    uint64_t key = hash_step(0, (uintptr_t)value), position = hash_get(&printer->shared, key);
    if (!position) {
        position = printer->spellings.count + 1;
        spell(vec_reach(&printer->spellings, position - 1), value);
        hash_put(&printer->shared, key, position);
    }
    const struct buffer *spelling = &printer->spellings.items[position - 1];
    buffer_append(&printer->out, spelling->items, spelling->count);
}

static void print_key(struct printer *printer, const char *key)
{
    const char *end = key;
    while ((*end >= 'a' && *end <= 'z') || *end == '_')
        end++;
    if (*end) {
        json_auto_t *text = json_string(key);
        spell(&printer->out, text);
    } else {
        put(printer, "\"");
        put(printer, key);
        put(printer, "\"");
    }
    put(printer, ": ");
}

static void print_value(struct printer *printer, json_t *value)
{
    const char *key;
    size_t count = 0;
    json_t *item;
    if (value->refcount != 1) { /* as for null, true and false too */
        print_shared(printer, value);
    } else if (json_is_array(value)) {
        put(printer, "[");
        for (; (item = json_array_get(value, count)); print_value(printer, item))
            put(printer, count++ ? ", " : "");
        put(printer, "]");
    } else if (json_is_object(value)) {
        put(printer, "{");
        json_object_foreach (value, key, item) {
            put(printer, count++ ? ", " : "");
            print_key(printer, key);
            print_value(printer, item);
        }
        put(printer, "}");
    } else {
        spell(&printer->out, value);
    }
    if (printer->out.count >= 64 * KIB)
        flush(printer);
}

static void begin(const struct json_stream *stream)
{
    printf("{\"version\": %d, \"%s\": [", JSON_VERSION, stream->name);
}

void json_stream_add(struct json_stream *stream, json_t *item)
{
    struct printer printer = {0};
    if (!stream->count)
        begin(stream);
    fputs(stream->count++ ? ",\n" : "\n", stdout);
    print_value(&printer, item);
    flush(&printer);
    vec_each (spelling, &printer.spellings)
        vec_free(spelling);
    vec_free(&printer.spellings);
    vec_free(&printer.out);
    hash_clear(&printer.shared);
    json_decref(item);
}

void json_stream_end(struct json_stream *stream, json_t *rest)
{
    if (!stream->count)
        begin(stream);
    fputs(rest ? "\n], " : "\n]", stdout);
    if (rest)
        json_dumpf(rest, stdout, JSON_EMBED);
    fputs("}\n", stdout);
    json_decref(rest);
}

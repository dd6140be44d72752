/* Prints a trace's events of tensors, labels and walks, a JSON list a line: the kind, the flags,
 * the address, the size, the outcome, the label, the time, and the fields of a label that it
 * defines. */
#include "trace/batch.h"
#include "trace/label.h"
#include "trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

void memory_exhausted(void)
{
    abort();
}

static void print_fields(struct cursor label)
{
    static struct label_value value;
    for (const char *comma = ""; label_next(&label, &value); comma = ",") {
        const struct label_field *field = &label_fields[value.key];
        printf("%s\"%s\":", comma, field->name);
        if (field->type == LABEL_TEXT) {
            printf("\"%s\"", value.text);
            continue;
        }
        fputs(field->type == LABEL_NUMBERS ? "[" : "", stdout);
        for (size_t i = 0; i < value.count; i++)
            printf("%s%" PRIu64, i ? "," : "", value.numbers[i]);
        fputs(field->type == LABEL_NUMBERS ? "]" : "", stdout);
    }
}

static bool print_event(void *context UNUSED, const struct event *event, const uint8_t *payload)
{
    if (event->kind > EVENT_TENSOR_FREE && event->kind < EVENT_LABEL)
        return true;
    printf("[%d,%d,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%d,%" PRIu64 ",{", event->kind, event->flags,
           event->address, event->size, event->outcome, event->label, event->time);
    if (event->kind == EVENT_LABEL)
        print_fields(cursor_over(payload, event->payload_size));
    puts("}]");
    return true;
}

int main(int count, char **arguments)
{
    struct reader reader;
    struct buffer raw = {0};
    if (count != 2 || reader_adopt(&reader, open(arguments[1], O_RDONLY)))
        return 2;
    reader_scan(&reader);
    bool sound = true;
    vec_each (chunk, &reader.chunks)
        if (chunk->header.type == CHUNK_BATCH)
            sound &= reader_unpack(&reader, chunk, &raw) &&
                     batch_decode(cursor_over(raw.items, raw.count), print_event, NULL);
    vec_free(&raw);
    reader_close(&reader);
    return !sound;
}

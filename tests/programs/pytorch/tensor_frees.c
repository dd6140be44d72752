/* Prints each tensor free of a finished trace: its size, and 1 if Python's collector made it. */
#include "trace/batch.h"
#include "trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

void memory_exhausted(void)
{
    abort();
}

static bool print_free(void *context, const struct event *event, const uint8_t *payload)
{
    (void)context;
    (void)payload;
    if (event->kind == EVENT_TENSOR_FREE)
        printf("%" PRIu64 " %d\n", event->size, (event->flags & FLAG_COLLECTOR) != 0);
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
                     batch_decode(cursor_over(raw.items, raw.count), print_free, NULL);
    vec_free(&raw);
    reader_close(&reader);
    return !sound;
}

/* Writes {"version": 1, "<name>": [ ... ]} on stdout one item at a time, so that memory follows a
 * rank, not the job. */
#pragma once

#include <jansson.h>

struct json_stream {
    const char *name;
    size_t count;
};

/* Takes over `item`. */
void json_stream_add(struct json_stream *stream, json_t *item);
/* Takes over `rest`, which is NULL or an object with the document's other keys. */
void json_stream_end(struct json_stream *stream, json_t *rest);

/* Reports and timelines as JSON; docs/json.md lists the fields. Documents are written one
 * process at a time, so that memory follows a rank, not the job. */
#pragma once

#include "tools/input/view.h"

#include <jansson.h>
#include <stdio.h>

/* {"version": 1, "<name>": [ ... ]} */
struct json_stream {
    FILE *out;
    const char *name;
    size_t count;
};

/* Takes over `item`. */
void json_stream_add(struct json_stream *stream, json_t *item);
/* Takes over `rest`, which is NULL or an object with the document's other keys. */
void json_stream_end(struct json_stream *stream, json_t *rest);

json_t *json_process(const struct trace *trace, const struct view *view, bool with_blocks);
json_t *json_history_process(const struct trace *trace);
json_t *json_history_row(const struct identity *identity, const struct history_row *row);

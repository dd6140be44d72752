/* Reports as JSON; docs/reference/json-fields.md lists the fields. A document is written one
 * process at a time, so that memory follows a rank, not the job. */
#pragma once

#include "tools/report/process.h"

#include <jansson.h>
#include <stdio.h>

/* {"version": 1, "<name>": [ ... ]}, on stdout. */
struct json_stream {
    const char *name;
    size_t count;
};

/* Takes over `item`. */
void json_stream_add(struct json_stream *stream, json_t *item);
/* Takes over `rest`, which is NULL or an object with the document's other keys. */
void json_stream_end(struct json_stream *stream, json_t *rest);

/* The whole form needs a report built WITH_EVERY_REPORT. The abridged one, for the page, only lacks
 * fields: sites and stacks, the first OOM, the live figures, the software and GPUs' UUIDs. */
json_t *json_process(const struct process_report *report, bool is_abridged);
json_t *json_section(const struct section *section);

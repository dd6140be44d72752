/* A comparison of two runs, as text and as JSON. docs/reference/json-fields.md has the fields. */
#pragma once

#include "tools/diff/gate.h"
#include "tools/report/json.h"

/* The text is built one process at a time, since only one pair of traces is in memory. It has a row
 * for each process, and in full the one that failed or else grew most. */
struct diff_text {
    struct text rows, details;
    const struct member *shown;
    bool shown_failed;
    int64_t shown_growth;
};

void diff_text_add(struct diff_text *text, const struct process_change *change, bool is_new);
/* "BEFORE  out: job nightly, 8 processes". */
void diff_text_job(struct text *out, enum side side, const char *path, const struct job *job);
/* All that follows those two lines. */
void diff_text_end(struct text *out, const struct diff_text *text, const struct rank_pairs *ranks,
                   const struct gate *gate);
/* The answer to --max-growth, with no full stop or newline. */
void diff_text_gate(struct buffer *out, const struct gate *gate);

json_t *diff_json_process(const struct process_change *change, bool is_new);
/* Ends a stream of one process or more, with what holds for the jobs as a whole. */
void diff_json_end(struct json_stream *stream, const struct rank_pairs *ranks,
                   const struct gate *gate);

/* A comparison of two runs as text. */
#pragma once

#include "tools/diff/gate.h"

/* "BEFORE  out: job nightly, 8 processes". */
void diff_text_job(struct buffer *out, enum side side, const char *path, const struct job *job);

/* The table of a job of several processes, with a row for each GPU. */
void diff_text_heading(struct buffer *out);
void diff_text_rows(struct buffer *out, const struct process_change *change, bool is_stand_in);

/* The peaks, the sites and the setup. */
void diff_text_process(struct buffer *out, const struct process_change *change);

/* Either the grave caveats or the rest. */
void diff_text_caveats(struct buffer *out, const struct gate *gate, bool freed);
/* The answer to --max-growth, in one line with no end. */
void diff_text_gate(struct buffer *out, const struct gate *gate);

/* How a command opens a job and its traces: with a progress line, and saying on stderr what cannot
 * be read. */
#pragma once

#include "tools/input/job.h"
#include "tools/output/print.h"

/* Returns false if no trace can be read. Free the job either way. */
bool load_job(struct job *job, const struct job_request *request);
/* Reads the traces that have no final summary, and returns the job's principal process. */
const struct member *load_principal(struct job *job);
/* Close the trace either way. `history` is as for trace_load. */
bool load_member(struct trace *trace, const struct member *member, struct history *history);
void warn_of_damage(const struct trace *trace, const struct member *member);

/* How the user picks one process: "--rank N", or "--pid N" where some have no rank. */
const char *member_option(const struct job *job);

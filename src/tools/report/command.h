/* `cutrace report` and `cutrace timeline`. Each prints to stdout, and returns an exit status. */
#pragma once

#include "base/text.h"
#include "tools/input/job.h"
#include "tools/input/view.h"

enum timeline_form { TIMELINE_CHART, TIMELINE_JSON, TIMELINE_CSV };

/* A job's text has a row for each process, and one of them in full; its JSON has all in full. With
 * no `moment`, the text shows the last OOM or else the peak, and the JSON the end. */
int report_text_command(struct job *job, const struct moment *moment);
int report_json_command(struct job *job, const struct moment *moment, bool with_blocks);
int timeline_command(struct job *job, enum timeline_form form);

/* Appends what report_text_command prints, and returns its status. */
int text_job_report(struct text *out, struct job *job, const struct moment *moment);

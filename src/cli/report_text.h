/* A job's report as text: a row for each process, and one of them in full. */
#pragma once

#include "base/text.h"
#include "tools/input/job.h"
#include "tools/input/view.h"

/* With no `moment`, shows the last OOM, or else the peak. Returns an exit status. */
int report_text(struct buffer *out, struct job *job, const struct moment *moment);
int text_job_report(struct text *out, struct job *job, const struct moment *moment);

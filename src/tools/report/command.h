/* `cutrace report` and `cutrace timeline`. Each prints to stdout, and returns an exit status. */
#pragma once

#include "tools/input/job.h"
#include "tools/input/view.h"

enum timeline_form { TIMELINE_CHART, TIMELINE_JSON, TIMELINE_CSV };

/* With no `moment`, the text shows the last OOM or else the peak, and the JSON the end. */
int report_text_command(struct job *job, const struct moment *moment);
int report_json_command(struct job *job, const struct moment *moment, bool with_blocks);
int timeline_command(struct job *job, enum timeline_form form);

/* What the recorder prints on stderr at a failure. */
#pragma once

#include "core/report/subject.h"

/* Four lines, and the fifth, which is known once the report is saved. */
void report_brief(struct buffer *out, const struct subject *subject, const struct failure *failure);
void report_whereabouts(struct buffer *out, const char *report_path, const char *folder);
/* The same in one line. */
void report_line(struct buffer *out, const struct subject *subject, const struct failure *failure);
void report_line_end(struct buffer *out, const char *report_path);

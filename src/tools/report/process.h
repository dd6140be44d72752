/* All the reports of one process. `cutrace report` renders them as text, JSON or a page. */
#pragma once

#include "core/report/report.h"
#include "tools/input/view.h"

/* What costs time, and is therefore built only for those who ask. */
enum report_part {
    WITH_EVERY_REPORT = 1, /* also those that the text leaves out */
    WITH_BLOCKS = 2,       /* the devices' layouts */
    WITH_REPLAY = 4,
};

struct process_report {
    const struct trace *trace;
    unsigned parts;
    struct report run;
    struct report oom, first_oom; /* each has no `failure` if there is none to give */
    struct view view;             /* at the moment that was asked for */
    bool has_moment;              /* false if the trace cannot show that */
    VEC(struct report) moments;   /* of the view's devices */
    section_list replay;          /* allocator settings, tried on an OOM with fragmentation */
};

/* With no moment `asked`, it is the last OOM, or else the peak. Returns false, with the reason in
 * `problem`, if the trace cannot show that moment. Free the report either way. */
bool process_report_build(struct process_report *report, struct trace *trace,
                          const struct moment *asked, unsigned parts, struct buffer *problem);
void process_report_free(struct process_report *report);

void text_process(struct text *out, const struct process_report *report);

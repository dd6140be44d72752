/* `cutrace export`: writes a job's events to one file, in another tool's format. */
#pragma once

#include "tools/input/job.h"
#include "tools/input/view.h"

enum export_format { EXPORT_SNAPSHOT, EXPORT_PERFETTO, EXPORT_CSV, EXPORT_FORMATS };

extern const char *const export_format_names[EXPORT_FORMATS];

struct export_options {
    enum export_format format;
    const char *output;
    uint64_t from;
    struct moment to;
};

/* The format that a file's ending stands for, or EXPORT_FORMATS if none. */
enum export_format export_format_of_file(const char *name);
/* Returns an exit status. If any rank fails it leaves no file, since a part would mislead. */
int export_command(struct job *job, const struct export_options *options);

/* `cutrace export`: writes a job's events to one file, in another tool's format. Each format
 * writes as it reads, and keeps only the live blocks. */
#pragma once

#include "tools/export/changes.h"
#include "tools/input/job.h"
#include "tools/input/view.h"

#include <stdio.h>

/* One file, which may take the traces of many processes. */
struct export_file {
    FILE *stream;
    uint64_t processes; /* written so far */
    uint64_t records;   /* rows, packets or entries */
    uint64_t tracks;    /* these two are numbers that Perfetto needs unique in a file */
    struct hash_table pids;
};

/* Each returns NULL, or why the trace cannot be written that way. */
typedef const char *exporter(struct export_file *file, struct trace *trace, struct window window);

exporter export_csv, export_perfetto;
exporter export_snapshot; /* takes one process only */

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

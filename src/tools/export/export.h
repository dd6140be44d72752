/* The formats of `cutrace export`. Each writes as it reads, and keeps only the live blocks. */
#pragma once

#include "base/hash.h"
#include "tools/export/changes.h"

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

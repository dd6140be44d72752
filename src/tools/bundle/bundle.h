/* `cutrace bundle`: a job as one zip for a bug report. docs/reference/bundle.md has its layout. */
#pragma once

#include "base/text.h"
#include "tools/bundle/rewrite.h"

struct bundle_file {
    const char *name, *purpose;
    struct buffer bytes;
};

/* What became of a process. */
struct bundle_row {
    const struct member *member;
    char *name;                 /* of its trace; NULL if it is not in the bundle */
    struct packed_trace packed; /* empty then */
    const char *problem;        /* if that is because it cannot be read */
};

struct bundle {
    enum privacy privacy;
    VEC(struct bundle_row) rows;   /* as the job's members */
    VEC(struct bundle_file) files; /* beside the traces */
};

/* pack.c: shares `room` among the traces, and rewrites each. `job` must outlast the bundle. */
void bundle_pack(struct bundle *bundle, struct job *job, enum privacy privacy, uint64_t room);
/* Takes over `bytes`. */
void bundle_add(struct bundle *bundle, const char *name, const char *purpose, struct buffer *bytes);
void bundle_free(struct bundle *bundle);

/* zip.c: replaces `zip`. One that is only to be read again at once need not be compressed. */
void bundle_zip(struct buffer *zip, const struct bundle *bundle, bool compress);

/* contents.c: what the bundle holds and lacks, for people. */
void bundle_describe(struct text *out, const struct bundle *bundle);
/* Markdown for a bug report, around a text report. */
void bundle_markdown(struct buffer *out, const struct bundle *bundle, const char *report);

#define BUNDLE_TEXT "report.txt"
#define BUNDLE_PAGE "report.html"
#define BUNDLE_MARKDOWN "issue.md"
#define BUNDLE_CONTENTS "contents.txt"

struct bundle_options {
    const char *output;
    enum privacy privacy;
    uint64_t most_bytes;
};

/* Returns an exit status. */
int bundle_command(const struct job_request *request, const struct bundle_options *options);

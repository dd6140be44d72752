/* What cutrace has to say about one device: at a failure, over a whole run, or at one moment. A
 * report is built once, and the recorder's lines, the text, JSON and the page all render it. */
#pragma once

#include "core/analysis/contents.h"
#include "core/analysis/groups.h"
#include "core/causes/diagnosis.h"
#include "core/report/section.h"
#include "core/report/subject.h"

enum report_kind { REPORT_FAILURE = 1, REPORT_RUN = 2, REPORT_MOMENT = 4 };

struct report {
    enum report_kind kind;
    const struct identity *identity;
    const struct catalog *catalog;
    const struct profile *profile;   /* a run's is of its peak, or NULL if it used no GPU */
    const struct evidence *evidence; /* may be NULL */
    struct diagnosis diagnosis;      /* empty for a moment */
    enum loss loss;
    section_list sections;

    const struct failure *failure; /* of REPORT_FAILURE */
    uint64_t peak_reserved, room;  /* of REPORT_RUN; `room` is as device_room gives it */
    struct short_text moment;      /* of REPORT_MOMENT, such as "at the end" */
};

#define ANY_REPORT (REPORT_FAILURE | REPORT_RUN | REPORT_MOMENT)

/* The contents, in the order shown: a function that appends any number of sections, and the kinds
 * of report that have them. To add a section, write its function and give it a row here. The
 * JSON and the page show it if it has an id, and each of its columns a key. */
#define SECTIONS(X)                                \
    X(add_failure_opening, REPORT_FAILURE)         \
    X(add_run_opening, REPORT_RUN)                 \
    X(add_moment_opening, REPORT_MOMENT)           \
    X(add_causes, REPORT_FAILURE | REPORT_RUN)     \
    X(add_failed_stack, REPORT_FAILURE)            \
    X(add_balance, REPORT_FAILURE)                 \
    X(add_holdings, REPORT_RUN | REPORT_MOMENT)    \
    X(add_uses, ANY_REPORT)                        \
    X(add_modules, ANY_REPORT)                     \
    X(add_holders, REPORT_FAILURE | REPORT_MOMENT) \
    X(add_sites, ANY_REPORT)                       \
    X(add_varying_shapes, ANY_REPORT)              \
    X(add_steps, REPORT_FAILURE | REPORT_RUN)      \
    X(add_remarks, REPORT_FAILURE | REPORT_RUN)    \
    X(add_footer, ANY_REPORT)

typedef void section_builder(section_list *sections, const struct report *report);

#define DECLARE_SECTION(builder, kinds) section_builder builder;
SECTIONS(DECLARE_SECTION)

/* ", step 12 (inferred), in epoch > eval", or as much of that as is known. */
void text_position(struct text *out, const struct report *report);

/* Whether what the process holds outside PyTorch's allocator deserves more than its sum. */
bool report_details_outside(const struct report *report);

/* What became of the search for the holders of the report's tensors. */
enum walk_state report_walk(const struct report *report);

/* It depends on nothing after the failure but its walk, so the recorder's and the CLI's agree. */
struct report report_of_failure(const struct identity *identity, const struct catalog *catalog,
                                const struct failure *failure);
/* The peak of the GPU that failed or peaked highest, and the causes that need no failure. */
struct report report_of_run(const struct identity *identity, const struct model *model,
                            struct process_end end, enum loss loss);
/* Takes over `evidence`, which may be NULL. */
struct report report_of_moment(const struct identity *identity, const struct catalog *catalog,
                               const struct profile *profile, struct evidence *evidence,
                               const char *moment);
void report_free(struct report *report);

/* Appends the whole report as plain text, after a blank line unless `out` is empty. */
void report_append(struct buffer *out, const struct report *report);

bool failed_in_notebook(const struct report *report);

/* What the recorder prints at a failure: at most six lines, or seven in a notebook, and one more
 * once the report is saved. */
void report_brief(struct buffer *out, const struct report *report);
void report_whereabouts(struct buffer *out, const char *report_path, const char *folder);
/* The lines of those that give the cause and the first fix, to be repeated below a traceback. */
void report_verdict(struct buffer *out, const struct report *report);
/* The same in one line, and its end. */
void report_line(struct buffer *out, const struct report *report);
void report_line_end(struct buffer *out, const char *report_path);

/* A table of `sites` by their lines, with ages as of `now`. `evidence` has the shapes, or is NULL.
 */
void text_sites(struct text *out, const struct catalog *catalog, const site_list *sites,
                const struct evidence *evidence, uint64_t now);
/* A stack, with the long runs of library frames cut short. */
void text_stack(struct text *out, const struct catalog *catalog, uint32_t stack);
/* "6 x 4.64 GiB" for blocks of one size, else "702 blocks". */
void text_block_count(struct text *out, const struct site *site);
/* "6 x float32[2,4096,151936]", or else "702 blocks". */
void text_tensor_count(struct text *out, const struct tensor_sum *sum);
/* As text_tensor_count if the group's shapes are known, and else as text_block_count. */
void text_group_count(struct text *out, const struct site_shapes *shapes,
                      const struct group *group);
/* The failed request's shape between two texts; nothing if it is unknown. */
void text_request_shape(struct text *out, const char *before, const struct report *report,
                        const char *after);

/* `cutrace top` follows a running job. It keeps a row for each process, filled from its trace's
 * header at first, and from its events once they have been read. */
#pragma once

#include "base/text.h"
#include "tools/input/job.h"
#include "tools/top/trend.h"

/* On the whole screen, or as one frame after another. Returns an exit status. */
int top_command(const struct job_request *request, uint64_t interval_us, bool once);

struct gpu_figures {
    uint64_t index, allocated, reserved, peak, headroom, step; /* each may be UNKNOWN */
    struct trend trend;
    enum loss loss;
};

struct row {
    const struct member *member;
    uint64_t key; /* the same from one poll to the next */
    bool is_live;
    bool is_final;                /* it was read after it had ended */
    uint64_t read_in;             /* the number of the poll in which it was last read, or 0 */
    VEC(struct gpu_figures) gpus; /* at least one */
    struct text detail;           /* its failure, its sites and its caveats, as text */
    struct bookmark bookmark;
};

struct watch {
    struct job_request request;
    struct job job;
    struct buffer complaints;
    VEC(struct row) rows;
    uint64_t polls;
    bool fullest_first;
};

/* Reads the headers again, keeping what was read of each process that is still there. */
void watch_poll(struct watch *watch);
void watch_sort(struct watch *watch);
/* Whether reading it might tell more than is known since the last poll. */
bool watch_is_stale(const struct watch *watch, const struct row *row);
void watch_read(struct watch *watch, struct row *row);
/* The first to fail, else the one that grows fastest, else the one with the highest peak. */
size_t watch_principal(const struct watch *watch);
void watch_free(struct watch *watch);

struct frame_plan {
    size_t first, end, selected; /* rows */
    size_t width;                /* columns are left out to fit it; SIZE_MAX for all */
    bool highlights;             /* the selected row, beside pointing at it */
};

/* The watch must have a row. */
void top_frame(struct text *out, const struct watch *watch, const struct frame_plan *plan);

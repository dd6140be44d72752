/* What top knows of a job: a row for each process, from its header at first, and from its events
 * once it has been read. */
#pragma once

#include "base/text.h"
#include "tools/input/job.h"
#include "tools/top/trend.h"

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

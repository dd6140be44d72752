/* `cutrace top` follows a running job. It keeps a row for each process, filled from its trace's
 * header at first, and from its events once they have been read. */
#pragma once

#include "base/text.h"
#include "core/model/evidence.h"
#include "tools/input/job.h"

/* On the whole screen, or as one frame after another. Returns an exit status. */
int top_command(const struct job_request *request, uint64_t interval_us, bool once);

/* Whether a device's memory is growing, and at which sites. It is judged by each step's floor,
 * the least that was allocated during it. */
struct trend {
    bool is_known;
    bool by_clock; /* the program repeats nothing, so its "steps" are windows of time */
    double per_step, per_second; /* bytes; 0 if flat */
    /* The steps that it was measured from and to, and one between them. */
    uint64_t first, middle, last;
};

struct trend trend_of(const struct series *series);
/* The highest peak of the recent steps. */
uint64_t trend_recent_peak(const struct device *device);
/* The live blocks born from trend->first to before trend->last, by site; but only of sites that
 * kept some from both halves of that. */
site_list trend_sites(const struct trend *trend, const struct model *model,
                      const struct device *device);

/* Evidence with only the sets of the live tensors that were born from `from` to before `to`. That
 * gives their shapes, and spares each refresh the inference of uses. Free it with evidence_free. */
struct evidence *shapes_born_in(const struct model *model, const struct device *device,
                                uint64_t from, uint64_t to);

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

/* The answer for one process on one GPU. It holds no pointer into a trace. */
#pragma once

#include "base/text.h"
#include "core/pytorch/conf.h"
#include "tools/fit/curve.h"

/* A part of the peak. */
struct share {
    const char *use;
    char *module; /* may be NULL */
    struct curve bytes;
};

typedef VEC(struct share) share_list;

struct doubtful_site {
    struct text name;
    uint64_t bytes;
};

enum verdict { SIZE_UNJUDGED, SIZE_FITS, SIZE_TOO_LARGE };

struct prediction {
    uint64_t size;
    uint64_t allocated, reserved; /* the peaks where there is room; UNKNOWN if refused */
    enum verdict verdict;
};

struct forecast {
    struct text subject; /* the process and the GPU */
    uint64_t rank, device;
    uint64_t capacity; /* UNKNOWN if the traces have none */
    struct conf conf;
    bool is_simulated, is_snapshot;
    bool was_stopped; /* some trial was */
    bool is_constant; /* its memory does not depend on the size */

    struct text refusal; /* empty if the curves can be trusted */
    VEC(struct doubtful_site) doubtful;
    uint64_t doubtful_at; /* the size that their bytes are for */

    /* Each may be UNKNOWN, and is 0 if not even a size of 1 fits. */
    uint64_t largest, largest_expandable;
    uint64_t largest_with_workspaces; /* for which cuDNN needs no other algorithm */
    uint64_t multiple;                /* that each of those is of */
    struct text no_largest;           /* why `largest` is UNKNOWN, where nothing was refused */

    struct prediction at;                 /* its size is 0 unless one was asked for */
    struct prediction trials[MAX_TRIALS]; /* as measured */
    size_t trial_count;
    VEC(struct prediction) chart;
    uint64_t shares_at; /* the size at whose peak they are */
    share_list uses, modules;
    text_list notes;
};

void forecast_free(struct forecast *forecast);

/* What the rules for causes need of one moment beyond its profile: how old the live blocks are in
 * steps, how their sites usually behave, and why idle memory could not be used. */
#pragma once

#include "core/model/profile.h"
#include "core/model/tensor_sets.h"

enum { SITES_STUDIED = 512, GIANTS_KEPT = 32, SURVIVAL_SLICES = 32, VARYING_KEPT = 32 };

/* A site's live blocks by the step of one series in which they were born. */
struct survival {
    uint64_t this_step, previous_step; /* bytes born in them */
    uint64_t earlier;                  /* bytes born in the steps before those */
    /* The steps from the oldest block's up to the previous one, in SURVIVAL_SLICES at most; and in
     * how many of them some block was born. */
    uint64_t slices, generations;
};

/* One site's live blocks, and how they compare with what it usually allocates. */
struct site_study {
    struct site site;
    uint8_t phase, use; /* the use of most of its bytes */
    bool trained;
    struct survival survival[SERIES_COUNT];
    uint64_t from_failed_attempt; /* bytes born in the step of an earlier failure, before it */
    uint64_t weight_sized;        /* bytes in blocks as large as some weight from another site */

    uint64_t usual_steps;  /* how many finished steps allocated here */
    uint64_t usual_size;   /* the median of its largest block in the last of them */
    uint64_t largest_ever; /* in any of them */
    uint64_t largest_now;  /* in this step */
    uint64_t records;      /* ever larger blocks since the last backward pass */
    uint64_t collected;
};

/* One of the largest blocks. */
struct giant {
    uint64_t size, born;
    uint32_t stack;
};

/* A site whose blocks have changed in size from step to step, and the range of all its shapes. */
struct varying_site {
    uint32_t stack;
    struct shape shapes;
};

/* How the failing call compares with earlier ones. */
struct other_call {
    /* The first dimension where other lines call the same code, if that is at most half; else 0. */
    uint64_t rows;
    uint64_t bytes;   /* likewise their largest block, whichever dimensions differ */
    uint32_t caller;  /* the user's frame that sets the failing call apart; may be 0 */
    bool has_trained; /* a backward pass has followed this very call of the model before */
};

struct evidence {
    struct series series[SERIES_COUNT];
    unsigned traits;
    bool saw_backward;
    uint64_t working_since; /* blocks from before this time were set up, not computed */
    uint64_t first_optimizer_time;
    bool has_updates; /* an older trace did not count them */
    struct updates updates;
    struct other_call other_call;
    uint64_t uses[USES];
    tensor_set_list sets;             /* they sum to allocated; none in an older trace */
    VEC(struct varying_site) varying; /* the failed request's site first, then the largest */
    uint8_t walk;                     /* an enum walk_state; a failure has its own */
    struct site_study failed;         /* the failed request's site, which may have no live block */
    VEC(struct site_study) sites;     /* the largest */
    VEC(struct giant) giants;         /* the largest blocks */

    uint64_t captured, captured_idle; /* in segments that were made during a graph's capture */
    uint64_t split;                   /* idle in the partly used ones of the others, ... */
    uint64_t other_streams;           /* ... and of that, on streams with a hole for the request */
    uint64_t touched;                 /* the expandable pages that live blocks would cover */
    site_list captured_sites;         /* where those segments were made */
    site_list pins; /* `split`, with each hole shared out among its segment's sites */
    bool in_capture;
    struct pressure pressure;
    peer_list peers;
};

/* `profile` is of the device at `watermark`, or now. `failure` is NULL unless it is one's. Returns
 * NULL if the trace has no steps. */
struct evidence *evidence_take(const struct model *model, const struct profile *profile,
                               const struct watermark *watermark, const struct failure *failure);
void evidence_free(struct evidence *evidence);

/* The kind under which evidence_take counts each of `blocks`, in an array that the caller frees.
 * `newest` is the moment's youngest block, if any; `is_now` says that it is no watermark's. */
uint8_t *evidence_kinds(const struct model *model, struct use_moment moment,
                        const block_list *blocks, const struct block *newest,
                        const struct failure *failure, bool is_now);

uint64_t evidence_bytes_of(const struct evidence *evidence, enum kind kind);
/* Works out `uses`, and each site's use, from the sets. */
void evidence_sum_uses(struct evidence *evidence);

/* Of pass `number` of the outer series. Without backward passes, each pass is a step. */
struct training_position evidence_position(const struct evidence *evidence, uint64_t number);
/* What one pass of the outer series is called: "step" or "micro-batch". */
const char *evidence_pass_name(const struct evidence *evidence, bool is_plural);

/* other_calls.c */
struct other_call other_call_of(const struct catalog *catalog, const struct steps *steps,
                                const struct failure *failure);

/* cache_evidence.c: the part about PyTorch's segments. */
void evidence_study_cache(struct evidence *evidence, const struct model *model,
                          const struct layout *layout, uint64_t requested);

/* One loop of a program, as a series of steps with the least (floor) and the most (peak) that each
 * had allocated. A long one is thinned into stretches of several steps. */
#pragma once

#include "base/memory.h"

/* The numbers are stored in checkpoints. */
enum series_kind {
    STEPS_NONE = 0,
    STEPS_LOOP = 1,     /* a site repeats */
    STEPS_TRAINING = 2, /* each step has a backward pass */
    STEPS_MARKED = 3,   /* the program says so */
    STEPS_TIME = 4,     /* windows of a second */
    STEPS_KINDS,
};

enum { RECENT_STEPS = 32, FEW_STRETCHES = 32 };

struct step_levels {
    uint64_t start; /* a time */
    uint64_t floor, peak;
};

struct series {
    enum series_kind kind;
    uint64_t count; /* of finished steps, so `current` is number count + 1 */
    struct step_levels current;
    struct step_levels recent[RECENT_STEPS]; /* finished step n is at (n - 1) % RECENT_STEPS */
    uint64_t stride;
    VEC(struct step_levels) stretches; /* every finished step, `stride` of them merged into each */
    bool runs_model;                   /* its steps have forward passes */
    bool repeats;                      /* a site besides the anchor has come again */

    uint32_t anchor;            /* the stack that starts a step */
    uint64_t began, step_began; /* counts of allocations */
};

void series_restart(struct series *series, enum series_kind kind, struct step_levels first);
/* Finishes the current step, keeps at most `limit` stretches, and begins `next`. */
void series_advance(struct series *series, struct step_levels next, size_t limit);
/* Merges stretches until there are at most `limit`. */
void series_thin(struct series *series, size_t limit);
void series_copy(struct series *copy, const struct series *series);

/* The number of the step that `time` is in, or 0 before the first. Long ago, that of the first
 * step of its stretch. */
uint64_t series_locate(const struct series *series, uint64_t time);
/* Step `number`, from 1 to count + 1; long ago, its whole stretch. */
struct step_levels series_step(const struct series *series, uint64_t number);
/* The lowest floor and highest peak from the stretch that `time` is in up to now. */
struct step_levels series_since(const struct series *series, uint64_t time);
/* The median peak of the recent steps, of which there must be one. */
uint64_t series_usual_peak(const struct series *series);

static inline void step_widen(struct step_levels *step, uint64_t floor, uint64_t peak)
{
    step->floor = min_u64(step->floor, floor);
    step->peak = max_u64(step->peak, peak);
}

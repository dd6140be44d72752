/* One loop of a program, as a row of steps with the least and the most that each had allocated. */
#pragma once

#include "base/memory.h"

/* The numbers are stored in checkpoints. */
enum cadence_kind {
    CADENCE_NONE = 0,
    CADENCE_LOOP = 1,     /* a site repeats */
    CADENCE_TRAINING = 2, /* each step has a backward pass */
    CADENCE_MARKED = 3,   /* the program says so */
    CADENCE_TIME = 4,     /* windows of a second */
    CADENCE_KINDS,
};

enum { RECENT_STEPS = 32, FEW_STRETCHES = 32 };

struct step_levels {
    uint64_t start; /* a time */
    uint64_t floor, peak;
};

struct cadence {
    enum cadence_kind kind;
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

void cadence_restart(struct cadence *cadence, enum cadence_kind kind, struct step_levels first);
/* Finishes the current step, keeps at most `limit` stretches, and begins `next`. */
void cadence_advance(struct cadence *cadence, struct step_levels next, size_t limit);
/* Merges stretches until there are at most `limit`. */
void cadence_thin(struct cadence *cadence, size_t limit);
void cadence_copy(struct cadence *copy, const struct cadence *cadence);

/* The number of the step that `time` is in, or 0 before the first. Long ago, that of the first
 * step of its stretch. */
uint64_t cadence_locate(const struct cadence *cadence, uint64_t time);
/* Step `number`, from 1 to count + 1; long ago, its whole stretch. */
struct step_levels cadence_step(const struct cadence *cadence, uint64_t number);
/* The lowest floor and highest peak from the stretch that `time` is in up to now. */
struct step_levels cadence_since(const struct cadence *cadence, uint64_t time);
/* The median floor and the median peak of the recent steps, of which there must be one. */
struct step_levels cadence_usual(const struct cadence *cadence);

static inline void step_widen(struct step_levels *step, uint64_t floor, uint64_t peak)
{
    step->floor = min_u64(step->floor, floor);
    step->peak = max_u64(step->peak, peak);
}

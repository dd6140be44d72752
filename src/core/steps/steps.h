/* Infers a device's steps from the order in which sites allocate, and keeps statistics by site.
 *
 * A training step ends when a site from before a backward pass allocates again. Without backward
 * passes the steps are those of the outermost loop that repeats a site outside any nn.Module, since
 * the layers of a model repeat too. Those are the outer series. The inner one follows a loop inside
 * the current step, such as an evaluation, and the clock's is for programs that repeat nothing. */
#pragma once

#include "base/hash.h"
#include "core/labels/shape.h"
#include "core/stacks/stack.h"
#include "core/steps/series.h"
#include "core/steps/updates.h"

enum { SERIES_OUTER, SERIES_INNER, SERIES_CLOCK, SERIES_COUNT };
enum { USUAL_STEPS = 15, MAX_STEP_SITES = 1 << 16, SIZE_UNIT = 512, SITE_HINTS = 4096 };

/* What one site has allocated so far. Here and below, an allocation is named by its number among
 * the device's, and a level is the device's allocated bytes. */
struct site_stats {
    uint64_t seen;        /* its last allocation */
    uint64_t time, level; /* just before the first of its last few allocations in a row */
    uint64_t largest;     /* its largest block in the step of `seen` */
    uint64_t highest;     /* its largest block since the last backward pass */
    uint32_t records;     /* how often `highest` has risen */
    uint32_t stack;
    uint32_t label;  /* of its last allocation; only saves work, so no checkpoint has it */
    uint32_t shapes; /* an index of the device's, plus 1; 0 until it has had a label */
    uint8_t phase;
    bool trained; /* a backward pass has followed it within a step */

    uint64_t steps;              /* finished outer steps in which it allocated */
    uint32_t sizes[USUAL_STEPS]; /* its largest in the last of those, in SIZE_UNITs */
    uint64_t largest_ever;       /* in all of those */
    uint64_t collected;          /* bytes that Python's cycle collector has freed */
};

struct steps {
    uint64_t allocations, level;
    uint64_t floor, peak; /* since any series last began a step */
    uint64_t last_drop;   /* the last allocation that followed a free */
    uint64_t last_forward, last_backward;
    uint64_t previous_began, previous_backward;        /* of the last finished training step */
    uint64_t first_forward_time, first_optimizer_time; /* plus 1; 0 if there has been none */
    uint64_t window_end; /* the time at which the clock's next step begins */
    unsigned traits;     /* of any stack so far */
    struct series series[SERIES_COUNT];
    struct updates updates;
    VEC(struct site_stats) sites;
    VEC(struct shape) shapes;    /* the range of all that a site has allocated */
    struct hash_table positions; /* by stack: an index of `sites`, plus 1 */
    uint16_t hints[SITE_HINTS]; /* by the low bits of a stack: the index that such a one last had */
};

struct NAMED_FIELDS allocation {
    uint32_t stack, label, thread;
    uint64_t time, size;
    uint64_t level; /* allocated bytes, this included */
};

/* Returns the phase of the allocation's site. */
enum phase steps_see(struct steps *steps, const struct catalog *catalog,
                     const struct allocation *allocation);
/* The stack that a failed request has had when it succeeded, or else its own. */
uint32_t steps_usual_stack(const struct steps *steps, const struct catalog *catalog,
                           uint32_t stack);
/* The program says that `count` more steps have begun. */
void steps_mark(struct steps *steps, uint64_t count, uint64_t time, uint64_t level);
/* Python's cycle collector has freed a block of this site. */
void steps_note_collected(struct steps *steps, uint32_t stack, uint64_t bytes);
/* Copies each series, with its current step up to date. */
void steps_copy(struct series copies[SERIES_COUNT], const struct steps *steps);
void steps_free(struct steps *steps);

/* The outer series, or the clock if there is none. */
static inline const struct series *main_series(const struct series series[SERIES_COUNT])
{
    return &series[series[SERIES_OUTER].kind ? SERIES_OUTER : SERIES_CLOCK];
}

/* NULL if the stack has not allocated, or was one too many. */
struct site_stats *steps_site(const struct steps *steps, uint32_t stack);
struct site_stats *steps_add_site(struct steps *steps, uint32_t stack);
/* The range of the site's shapes, which this adds if it has none. */
struct shape *steps_shapes(struct steps *steps, struct site_stats *stats);
/* A site's statistics are brought up to date when it allocates. This does it for a copy. */
struct site_stats steps_catch_up(const struct steps *steps, struct site_stats stats);

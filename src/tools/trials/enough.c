#include "tools/trials/enough.h"

#define SECONDS_US(count) ((uint64_t)(count)*1000000)

/* The cache takes a few steps to settle once the optimizer has its state. */
enum { SETTLING_STEPS = 10, FEWEST_STEPS = 3 };
/* Gradients may be accumulated over this many passes before an optimizer first shows. */
enum { MOST_PASSES = 520 };

/* A loop with no backward pass may be an evaluation that comes before the training. */
#define PATIENCE SECONDS_US(20)
/* A loop that keeps growing, as a KV cache does, is followed to its end if that comes in time. */
#define LONGEST_LOOP SECONDS_US(300)

/* An optimizer's first allocation is the surer sign, unless it was made at the set-up. */
uint64_t passes_per_update(const struct steps *steps)
{
    uint64_t time = steps->first_optimizer_time;
    return max_u64(time ? series_locate(&steps->series[SERIES_OUTER], time - 1) : 0,
                   steps->updates.most_passes);
}

static bool is_growing(const struct series *series)
{
    /* A list of losses or the like adds a few small blocks in each step. */
    enum { SMALL_BLOCKS = 4096 };
    uint64_t span = min_u64(series->count, RECENT_STEPS) / 2;
    struct step_levels last = series_step(series, series->count);
    struct step_levels earlier = series_step(series, series->count - span);
    return last.floor > earlier.floor + span * SMALL_BLOCKS ||
           last.peak > earlier.peak + span * SMALL_BLOCKS;
}

uint64_t steps_enough(const struct steps *steps)
{
    if (steps->last_backward)
        return steps->updates.count ? 2 * passes_per_update(steps) + SETTLING_STEPS : MOST_PASSES;
    if (steps_finished(steps) < FEWEST_STEPS || is_growing(&steps->series[SERIES_OUTER]))
        return UNKNOWN;
    return 2 + SETTLING_STEPS;
}

bool run_can_stop(const struct steps *steps, uint64_t time, uint64_t wanted)
{
    uint64_t count = steps_finished(steps), enough = steps_enough(steps);
    if (wanted || count < FEWEST_STEPS)
        return wanted && count >= wanted;
    uint64_t age = minus_or_zero(time, series_step(&steps->series[SERIES_OUTER], 1).start);
    /* Gradients that are freed are a weaker sign of an update than an optimizer's own frames. */
    if (steps->last_backward)
        return count >= enough &&
               (steps->first_optimizer_time || age >= PATIENCE || count >= MOST_PASSES);
    /* A framework's evaluation ends by itself. */
    if (steps->traits & TRAIT_EVALUATION)
        return false;
    return age >= (enough == UNKNOWN ? LONGEST_LOOP : PATIENCE);
}

#include "tools/fit/refusals.h"

#include "base/units.h"
#include "core/stacks/naming.h"
#include "tools/fit/shares.h"

/* The most of the peak that may rest on blocks that follow no curve. */
#define MOST_DOUBT 0.04
/* A leak counts if this many steps of it would take a hundredth of the peak. */
enum { LEAK_STEPS = 1000 };

static double doubtful_part(const struct scaling *scaling, uint64_t size)
{
    return 1 - scaling_peak(scaling, size, CERTAIN_REQUESTS).bytes /
                   scaling_peak(scaling, size, ALL_REQUESTS).bytes;
}

bool curves_hold(const struct scaling *scaling, uint64_t size)
{
    return doubtful_part(scaling, size) <= MOST_DOUBT;
}

static void refuse_doubts(struct forecast *forecast, const struct scaling *scaling, uint64_t size)
{
    static const char *const reasons[DOUBTS] = {
        [DOUBT_NONE] = "follow no curve",
        [DOUBT_NO_CURVE] = "follow no curve, as with ragged padding or with lengths that are "
                           "rounded",
        [DOUBT_COUNT] = "differ in number from size to size, as with a chunked loss, or a loop "
                        "over samples or tokens",
        [DOUBT_VARIES] = "change from step to step, as with ragged padding or a cache that still "
                         "grows",
    };
    enum doubt doubt = find_doubtful_sites(forecast, scaling, size);
    text_add(&forecast->refusal,
             "About %.0f%% of the peak at size %" PRIu64 " rests on blocks that %s.",
             100 * doubtful_part(scaling, size), size, reasons[doubt]);
    if (doubt == DOUBT_VARIES)
        text_add(&forecast->refusal, " Pad ragged batches to the longest input.");
    else if (trial_device(scaling->trial)->steps.traits & TRAIT_COMPILED)
        text_add(&forecast->refusal, " Compiled code reuses buffers that happen to be equally "
                                     "large, so try odd sizes, such as 3,5,7.");
    else if (doubt == DOUBT_NO_CURVE && forecast->trial_count == 3)
        text_add(&forecast->refusal, " If the size is a length, give four sizes.");
    if (doubt != DOUBT_COUNT && forecast->was_stopped)
        text_add(&forecast->refusal, " If the job has stages, give a larger --steps.");
}

bool check_curves(struct forecast *forecast, const struct scaling *scaling, uint64_t size)
{
    double peak = scaling_peak(scaling, size, ALL_REQUESTS).bytes;
    double leak = curve_at(&scaling->leak, (double)size);
    if (!curves_hold(scaling, size)) {
        refuse_doubts(forecast, scaling, size);
    } else if (leak * LEAK_STEPS > peak / 100) {
        struct doubtful_site *site = vec_push(&forecast->doubtful);
        *site = (struct doubtful_site){.bytes = (uint64_t)leak};
        text_site_name(&site->name, &scaling->trial->trace.catalog, scaling->leak_stack);
        forecast->doubtful_at = size;
        text_add(&forecast->refusal,
                 "Each step would leave {%s} behind at size %" PRIu64
                 ", so what fits depends on the number of steps.",
                 SIZE(site->bytes), size);
    }
    return !forecast->refusal.plain.count;
}

void refuse_constant(struct forecast *forecast)
{
    forecast->is_constant = true;
    text_add(&forecast->refusal, "The job's memory does not grow with the size.");
    if (forecast->trials->allocated >
        forecast->trials[forecast->trial_count - 1].allocated * 21 / 20)
        text_add(&forecast->refusal, " Are the paths in the order of --sizes?");
    else if (forecast->was_stopped)
        text_add(&forecast->refusal, " If the size is for a later stage, such as an evaluation, "
                                     "give a larger --steps.");
}

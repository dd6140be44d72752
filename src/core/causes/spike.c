/* One step that is far larger than the steps before it. */
#include "core/causes/shrinking.h"

/* With fewer steps than are usual, only a size beyond any so far counts. */
enum { FEWEST_STEPS = 2, USUAL_AFTER = 10 };

/* Times a site's median size. Sizes vary a little in most jobs, so only a clear spike is sure. */
#define CLEAR_SPIKE 1.5
#define SLIGHT_SPIKE 1.15

static double ratio(uint64_t size, uint64_t usual)
{
    return (double)size / (double)max_u64(usual, 1);
}

/* Sizes that grow with every step would have got here without any unusual one. */
static bool peaks_keep_rising(const struct series *outer)
{
    size_t rises = 0;
    for (uint64_t step = outer->count; step > outer->count + 1 - USUAL_AFTER; step--)
        rises += series_step(outer, step).peak > series_step(outer, step - 1).peak;
    return rises >= USUAL_AFTER - 2;
}

static uint64_t size_now(const struct situation *situation, const struct site_study *study)
{
    bool failed = study->site.stack == situation->evidence->failed.site.stack;
    return max_u64(study->largest_now, failed ? situation->requested : 0);
}

static bool has_spiked(const struct situation *situation, const struct site_study *study)
{
    uint64_t size = size_now(situation, study);
    double times = ratio(size, study->usual_size);
    if (study->usual_steps < USUAL_AFTER)
        return study->usual_steps >= FEWEST_STEPS && times >= SLIGHT_SPIKE &&
               size > study->largest_ever;
    return times >= CLEAR_SPIKE || (times >= SLIGHT_SPIKE && size > study->largest_ever);
}

static void describe_spike(const struct situation *situation, struct rule_result *result,
                           const struct site_study *worst)
{
    const struct series *outer = &situation->evidence->series[SERIES_OUTER];
    uint64_t size = size_now(situation, worst), usual_peak = series_usual_peak(outer);
    EVIDENCE("This step's tensors are %.1f times their usual size, {%s} and not {%s}; the most is "
             "from %p.",
             ratio(size, worst->usual_size), SIZE(size), SIZE(worst->usual_size), TOP_LINE);
    EVIDENCE("A step usually peaks at {%s} (%s). In %" PRIu64
             " earlier %s that site's largest block was {%s}.",
             SIZE(usual_peak), SHARE(usual_peak), worst->usual_steps,
             evidence_pass_name(situation->evidence, true), SIZE(worst->largest_ever));
    /* Where one sample is too large and cannot be cut short, its pieces can be taken in turn. */
    if (situation->inventory.has_one_sample && situation->inventory.is_inference)
        offer_for_temporaries(situation, result, batch_bytes(situation));
    size_t first = result->cause.fixes.count;
    OFFER(FIX_CAP_INPUTS, SOME(batch_bytes(situation) / 10 * 9), 0, NULL);
    if (first)
        rank_fixes(result, 0);
    first = result->cause.fixes.count;
    offer_for_batch(situation, result);
    rank_fixes(result, first);
}

enum answer data_spike(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    if (outer->count < FEWEST_STEPS)
        return too_few_steps(situation, result);
    if (evidence->failed.usual_steps < FEWEST_STEPS)
        return not_judged(result, "the failing line is not part of the usual step");
    if (situation->inventory.terms & IN_GENERATE &&
        situation->inventory.kinds[KIND_KV_CACHE] > batch_bytes(situation) / 2)
        return NO_SIGN;
    if (outer->count >= USUAL_AFTER && peaks_keep_rising(outer))
        return ruled_out(result, "the peak has been rising step by step");

    const struct site_study *worst =
        has_spiked(situation, &evidence->failed) ? &evidence->failed : NULL;
    uint64_t extra = worst ? minus_or_zero(situation->requested, worst->usual_size) : 0,
             most = extra;
    if (worst)
        attribute_request(situation, result);
    vec_each (study, &evidence->sites) {
        uint64_t born = study->survival[SERIES_OUTER].this_step;
        if (!born || !has_spiked(situation, study))
            continue;
        uint64_t own =
            born - (uint64_t)((double)born / ratio(size_now(situation, study), study->usual_size));
        attribute(result, study->site, born);
        extra += own;
        worst = own > most ? study : worst;
        most = max_u64(most, own);
    }
    if (!worst || extra < situation->capacity / 20 || extra < situation->excess / 2)
        return worst ? not_judged(result, "this step's larger sizes take only {%s}", SIZE(extra))
                     : ruled_out(result, "this step's sizes are as usual");
    describe_spike(situation, result, worst);
    result->cause.bytes = extra;
    result->cause.keeps_growing = true;
    bool is_clear = ratio(size_now(situation, worst), worst->usual_size) >= CLEAR_SPIKE &&
                    worst->usual_steps >= USUAL_AFTER;
    /* A step as large as this has fitted before, so something else has changed too. */
    bool is_record = size_now(situation, worst) > worst->largest_ever;
    return found(result, !is_record ? CONFIDENCE_LOW
                         : is_clear ? CONFIDENCE_HIGH
                                    : CONFIDENCE_MEDIUM);
}

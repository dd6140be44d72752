#include "core/causes/outlook.h"

#include "core/causes/rules.h"

enum { A_ROW_OF_BLOCKS = 3 };

static const char first_step[] = "the first step has not ended";
static const char no_step_seen[] = "the job has a model, and has not been seen to finish a step";

static bool is_negligible(const struct situation *situation, uint64_t bytes)
{
    return bytes < situation->capacity / 200;
}

static bool has_model(const struct situation *situation)
{
    const struct catalog *catalog = situation->catalog;
    if (situation->inventory.networks.count ||
        stack_meaning(catalog, situation->failure->stack).phase != PHASE_PLAIN)
        return true;
    vec_each (site, &situation->profile->sites)
        if (stack_meaning(catalog, site->stack).phase != PHASE_PLAIN)
            return true;
    return false;
}

/* A block can be larger than its request by a tail that was too small to split off. */
static bool sets_record(const struct site_study *study, uint64_t size)
{
    return study->usual_steps && size > study->largest_ever + min_u64(size / 16, MIB);
}

static bool is_largest_step(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    bool is_largest = sets_record(&evidence->failed, situation->requested);
    vec_each (study, &evidence->sites)
        is_largest |= sets_record(study, study->largest_now);
    return is_largest;
}

/* How many times their usual size this step's blocks are, at the most; at least 1. */
static double times_usual(const struct situation *situation)
{
    const struct site_study *failed = &situation->evidence->failed;
    double most = (double)situation->requested / (double)max_u64(failed->usual_size, 1);
    vec_each (study, &situation->evidence->sites) {
        double times =
            study->usual_size ? (double)study->largest_now / (double)study->usual_size : 0;
        most = times > most ? times : most;
    }
    return most > 1 ? most : 1;
}

/* The most by which a finished step has risen above its floor. The first also made what lasts, such
 * as the optimizer's state, so it counts only as far as this step's sizes could take a later one.
 */
static uint64_t highest_rise(const struct situation *situation)
{
    const struct series *outer = &situation->evidence->series[SERIES_OUTER];
    uint64_t first = 0, later = 0;
    vec_each (stretch, &outer->stretches) {
        uint64_t *most = stretch == outer->stretches.items ? &first : &later;
        *most = max_u64(*most, minus_or_zero(stretch->peak, stretch->floor));
    }
    double scaled = (double)minus_or_zero(series_usual_peak(outer), outer->current.floor) *
                    times_usual(situation);
    return later && scaled < (double)first ? max_u64(later, (uint64_t)scaled)
                                           : max_u64(first, later);
}

/* Under gradient accumulation, how far the floor went on to rise from this micro-batch in the
 * optimizer's last step. */
static uint64_t later_floors(const struct evidence *evidence)
{
    const struct series *outer = &evidence->series[SERIES_OUTER];
    uint64_t passes = min_u64(min_u64(evidence->updates.most_passes, outer->count), RECENT_STEPS);
    uint64_t first = outer->count + 1 - passes, highest = 0;
    for (uint64_t pass = first; pass <= outer->count; pass++)
        highest = max_u64(highest, series_step(outer, pass).floor);
    return minus_or_zero(highest, series_step(outer, first).floor);
}

/* What lines that no finished step has run have added in this one. */
static uint64_t new_bytes(const struct evidence *evidence)
{
    uint64_t bytes = 0;
    vec_each (study, &evidence->sites)
        bytes += study->usual_steps ? 0 : study->survival[SERIES_OUTER].this_step;
    return bytes;
}

static const char *what_grows(const struct situation *situation)
{
    const struct inventory *inventory = &situation->inventory;
    if (inventory->terms & IN_GENERATE ||
        (inventory->kinds[KIND_KV_CACHE] && !inventory->is_training))
        return "the KV cache can still grow";
    return is_negligible(situation, growing_bytes(situation)) ? NULL : "memory is still piling up";
}

/* Why the finished steps say nothing of the rest of this one, or NULL. */
static const char *what_is_new(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    if (situation->need.to_come[KIND_OPTIMIZER])
        return "the optimizer has yet to make its state";
    bool may_update = situation->inventory.has_optimizer ||
                      (outer->kind == STEPS_TRAINING && !situation->inventory.knows_weights);
    if (may_update && evidence->has_updates && !evidence->updates.count)
        return first_step;
    if (!evidence->failed.usual_steps)
        return "no earlier step ran the failing line, so what follows it is unknown";
    /* A loop that prepares the data says nothing of the model's needs. */
    if (outer->kind == STEPS_LOOP && !outer->runs_model && has_model(situation))
        return no_step_seen;
    if (is_largest_step(situation))
        return "this step is larger than any before it, and may not have reached its peak";
    return situation->failure->ordinal > 1
               ? "earlier steps ran out too, so they do not show what a whole one needs"
               : NULL;
}

static const char *before_any_step(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    if (is_loading(situation))
        return "a model is still being built or loaded";
    if (evidence->series[SERIES_OUTER].kind || evidence->failed.phase == PHASE_FORWARD ||
        evidence->failed.phase == PHASE_BACKWARD)
        return coverage_has(&situation->profile->coverage, TROUBLE_SNAPSHOT)
                   ? "the snapshot's history holds no whole step"
                   : first_step;
    if (has_model(situation))
        return no_step_seen;
    return evidence->failed.site.blocks >= A_ROW_OF_BLOCKS
               ? "the failing line has been adding block after block"
               : NULL;
}

struct outlook outlook_of(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    if (!evidence)
        return (struct outlook){.to_come = has_model(situation) ? no_step_seen : NULL};
    const struct series *outer = &evidence->series[SERIES_OUTER];
    const char *to_come = what_grows(situation);
    if (!to_come)
        to_come = outer->count ? what_is_new(situation) : before_any_step(situation);
    if (to_come || !outer->count)
        return (struct outlook){.to_come = to_come};
    uint64_t most = outer->current.floor + later_floors(evidence) + highest_rise(situation) +
                    new_bytes(evidence);
    uint64_t now = situation->profile->totals.allocated + situation->requested;
    if (!is_negligible(situation, minus_or_zero(now, most)))
        return (struct outlook){.to_come = "this step has already risen higher than any before it"};
    return (struct outlook){.rest = minus_or_zero(max_u64(most, situation->need.likely), now),
                            .has_like_step = true};
}

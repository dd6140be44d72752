/* Causes in which memory piles up from step to step. */
#include "core/causes/keepers.h"

#include "core/causes/shrinking.h"

/* A job may keep a few steps' blocks on purpose, as a prefetch does. A leak has them from more. */
enum { LEAK_STEPS = 5 };
/* A result that is joined again and again has set this many records for size, and is few blocks. */
enum { RECORDS = 5, FEW_BLOCKS = 8 };
/* A healthy run gets no warning of a leak that needs more steps than this to fill the GPU. */
enum { FAR_OFF_STEPS = 1000000 };

/* A healthy run's leak is not worth a warning below this. */
#define LEAST_LEAK (8 * MIB)

static uint64_t survivors(const struct survival *survival)
{
    return survival->earlier + survival->previous_step;
}

static uint64_t most_generations(const struct site_study *study)
{
    return max_u64(study->survival[SERIES_OUTER].generations,
                   study->survival[SERIES_INNER].generations);
}

/* With no walk to find garbage: the collector has freed much of this site before, and its blocks
 * outlive their steps again. */
static bool awaits_collector(const struct situation *situation, const struct site_study *study)
{
    return !situation->inventory.has_holders && study->collected >= site_bytes(&study->site) / 8 &&
           study->collected && most_generations(study) >= 2;
}

static bool may_leak(const struct situation *situation, const struct site_study *study,
                     size_t which)
{
    const struct series *series = &situation->evidence->series[which];
    bool builds_model = study->phase == PHASE_SETUP || study->phase == PHASE_LOAD;
    if (study->phase == PHASE_WORKSPACE)
        return false;
    if (which == SERIES_CLOCK)
        return study->phase == PHASE_PLAIN;
    if (builds_model && series->kind == STEPS_LOOP && !series->runs_model)
        return false;
    /* What an inner loop gathers goes with the step, if earlier steps have had it too. */
    return which == SERIES_OUTER || !(study->trained || study->usual_steps > 1) ||
           study->survival[SERIES_OUTER].generations >= LEAK_STEPS;
}

struct growth {
    size_t series;
    uint64_t bytes, blocks;
    bool is_partial;     /* some of its sites' blocks are only this step's work */
    uint64_t first, now; /* steps */
    bool is_steady;      /* most steps add to it */
    size_t layer_sites;  /* of its sites, those in a model's forward pass */
};

static struct growth measure_growth(const struct situation *situation, size_t which,
                                    struct rule_result *result)
{
    const struct series *series = &situation->evidence->series[which];
    uint64_t now = series_locate(series, situation->profile->time);
    struct growth growth = {.series = which, .first = now, .now = now};
    vec_each (study, &situation->evidence->sites) {
        const struct survival *survival = &study->survival[which];
        uint64_t first = max_u64(series_locate(series, study->site.oldest), 1);
        bool goes_on = minus_or_zero(now, series_locate(series, study->site.newest)) <=
                       max_u64(minus_or_zero(now, first) / 3, 2);
        if (survival->generations < LEAK_STEPS || !goes_on || !may_leak(situation, study, which) ||
            (situation->failure && awaits_collector(situation, study)) ||
            traits_of(situation, study) & TRAIT_GENERATION)
            continue;
        growth.is_steady |= !growth.bytes && survival->generations * 2 > survival->slices;
        growth.bytes += survivors(survival);
        growth.blocks += study->site.blocks;
        growth.layer_sites += study->phase == PHASE_FORWARD;
        growth.first = min_u64(growth.first, first);
        /* Many layers share a site, and the job may keep the results of only one. */
        bool is_partial = survival->this_step / 2 > survivors(survival) / max_u64(now - first, 1);
        growth.is_partial |= is_partial;
        if (result)
            attribute(
                result, study->site,
                minus_or_zero(site_bytes(&study->site), is_partial ? survival->this_step : 0));
    }
    /* A queue of fixed length has old blocks too, but under a flat floor. */
    uint64_t rise =
        minus_or_zero(series_step(series, now).floor, series_step(series, growth.first).floor);
    if (rise < growth.bytes / 2 || growth.first >= now)
        growth.bytes = 0;
    return growth;
}

static struct growth largest_growth(const struct situation *situation)
{
    const struct series *series = situation->evidence->series;
    struct growth outer = measure_growth(situation, SERIES_OUTER, NULL);
    struct growth inner = measure_growth(situation, SERIES_INNER, NULL);
    if (situation->failure && inner.bytes > outer.bytes)
        return inner;
    bool has_steps = max_u64(series[SERIES_OUTER].count, series[SERIES_INNER].count) >= LEAK_STEPS;
    return has_steps ? outer : measure_growth(situation, SERIES_CLOCK, NULL);
}

/* Memory that is no higher now than after the first steps has not leaked, however slowly. */
static enum answer rule_out_leak(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER], *inner = outer + SERIES_INNER;
    if (outer->count < LEAK_STEPS)
        return too_few_steps(situation, result);
    /* After the optimizer has made its state, and beyond the stretch that has that step. */
    uint64_t early =
        min_u64(max_u64(evidence->updates.most_passes, 1) + 1 + outer->stride, outer->count);
    uint64_t rise = minus_or_zero(outer->current.floor, series_step(outer, early).floor);
    if (situation->failure && inner->count)
        rise += minus_or_zero(inner->current.floor, series_step(inner, 1).floor);
    if (situation->failure ? rise >= situation->capacity / 20 : rise >= LEAST_LEAK)
        return not_judged(result, "the floor rose by {%s}, but no site keeps adding to it",
                          SIZE(rise));
    return ruled_out(result, "the floor rose by {%s} over %" PRIu64 " %s", SIZE(rise),
                     outer->count + 1 - early, evidence_pass_name(evidence, outer->count != early));
}

/* A buffer that has filled stops growing, and a list that each epoch empties has been this large
 * before. */
static bool has_limit(const struct situation *situation, struct growth growth)
{
    const struct series *series = &situation->evidence->series[growth.series];
    uint64_t span = growth.now - growth.first, earlier_peak = 0;
    if (minus_or_zero(series->count, growth.now) > max_u64(span / 4, 2))
        return true;
    for (size_t i = 0; i < (growth.first - 1) / series->stride; i++)
        earlier_peak = max_u64(earlier_peak, series->stretches.items[i].peak);
    return growth.first > span &&
           earlier_peak + growth.bytes / 8 >= series_step(series, growth.now - 1).peak;
}

/* The step whose peak will pass the room; 0 if unknown. */
static uint64_t step_of_exhaustion(const struct situation *situation, struct growth growth,
                                   uint64_t rate)
{
    const struct series *series = &situation->evidence->series[growth.series];
    if (situation->room == UNKNOWN)
        return 0;
    uint64_t peak = series_step(series, growth.now - 1).peak;
    return growth.now + minus_or_zero(situation->room, peak) / rate;
}

static void describe_leak(const struct situation *situation, struct rule_result *result,
                          struct growth growth, uint64_t rate, bool is_sure)
{
    const struct evidence *evidence = situation->evidence;
    const char *const units[] = {evidence_pass_name(evidence, false), "pass of an inner loop",
                                 "second"};
    const char *const spans[] = {evidence_pass_name(evidence, true), "passes", "seconds"};
    const struct series *series = &evidence->series[growth.series];
    uint64_t bytes = result->cause.bytes, last = result->cause.last_step;
    struct short_text blocks = format_short(" in %" PRIu64 " blocks", growth.blocks);
    EVIDENCE("{%s} (%s) has piled up%s, {%s} every %s, from %p.", SIZE(bytes), SHARE(bytes),
             growth.is_partial ? "" : blocks.text, SIZE(rate), units[growth.series], TOP_LINE);
    if (last)
        EVIDENCE("At this rate memory runs out at about step %" PRIu64 "; this was step %" PRIu64
                 ".",
                 last, evidence_position(evidence, growth.now).step);
    EVIDENCE("The floor rose from {%s} to {%s} over %" PRIu64 " %s.",
             SIZE(series_step(series, growth.first).floor),
             SIZE(series_step(series, growth.now).floor), growth.now - growth.first,
             spans[growth.series]);
    if (!situation->profile->has_tensors) {
        ADVISE(FIX_FREE_BLOCKS);
        return;
    }
    CLEANUP(keeper_free)
    struct keeper keeper = growth.is_partial ? keeper_of_part(situation, result, 2 * rate)
                                             : main_keeper(situation, result);
    describe_keeper(result, &keeper);
    uint64_t kept = growth.is_partial ? max_u64(bytes + rate, keeper.bytes) : bytes;
    offer_letting_go(situation, result, &keeper, situation->failure ? AT_MOST(kept) : SOME(kept));
    if (situation->failure && is_sure)
        USELESS_FIX(FIX_SMALLER_BATCH, "A smaller batch",
                    "while this grows, that only puts the failure off.");
}

/* A loop that runs no model may be building one, layer by layer. One that keeps several layers'
 * results may be a recurrent model's time loop, whose first backward pass is still to come. */
static bool is_surely_leak(const struct situation *situation, struct growth growth)
{
    const struct series *series = &situation->evidence->series[growth.series];
    if (series->kind == STEPS_TRAINING || series->kind == STEPS_MARKED)
        return growth.is_steady;
    bool may_unroll =
        situation->failure && !situation->evidence->saw_backward && growth.layer_sites > 1;
    return growth.is_steady && series->runs_model && !may_unroll;
}

enum answer leak(const struct situation *situation, struct rule_result *result)
{
    struct growth growth = largest_growth(situation);
    if (situation->failure && leak_of_models(situation, result, growth.bytes))
        return FOUND;
    if (situation->failure ? !is_material(situation, growth.bytes) : growth.bytes < LEAST_LEAK)
        return situation->failure && leak_by_holders(situation, result)
                   ? FOUND
                   : rule_out_leak(situation, result);
    if (!situation->failure && has_limit(situation, growth))
        return ruled_out(result, "{%s} piled up, and grew no further", SIZE(growth.bytes));
    uint64_t rate = max_u64(growth.bytes / max_u64(growth.now - growth.first, 1), 1);
    uint64_t last = situation->failure ? 0 : step_of_exhaustion(situation, growth, rate);
    if (last > growth.now + FAR_OFF_STEPS)
        return ruled_out(result, "only {%s} has piled up", SIZE(growth.bytes));
    measure_growth(situation, growth.series, result);
    result->cause.last_step = growth.series == SERIES_OUTER && last
                                  ? evidence_position(situation->evidence, last).step
                                  : 0;
    result->cause.keeps_growing = true;
    bool is_sure = is_surely_leak(situation, growth);
    describe_leak(situation, result, growth, rate, is_sure);
    enum confidence most = is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM;
    return found(result, situation->failure
                             ? min_u64(most, confidence_by_share(situation, growth.bytes) + 1)
                             : most);
}

/* Some is collected between the failure and the walk, which then gives it no holder. */
static bool is_garbage(const struct item *item)
{
    return item->holder_kind == HOLDER_GARBAGE ||
           (!item->set.holder && item->study->collected >= item->set.bytes);
}

enum answer reference_cycles(const struct situation *situation, struct rule_result *result)
{
    bool has_holders = situation->inventory.has_holders, has_earlier_error = false;
    items_each (item) {
        if (is_earlier_error(situation, item))
            has_earlier_error = true;
        else if (has_holders ? is_garbage(item) : awaits_collector(situation, item->study))
            attribute_item(result, item);
    }
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return has_holders && !has_earlier_error && !is_worth_cutting(situation, bytes)
                   ? ruled_out(result, "garbage holds {%s}", SIZE(bytes))
                   : NO_SIGN;
    EVIDENCE("{%s} (%s) %s, the most from %p.", SIZE(bytes), SHARE(bytes),
             has_holders
                 ? "is garbage that waits for Python's cycle collector"
                 : "from earlier steps is alive where only Python's cycle collector has freed any",
             TOP_LINE);
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    describe_keeper(result, &keeper);
    EVIDENCE("The collector runs by counts of objects, not by GPU memory. "
             "torch.utils.viz._cycles.warn_tensor_cycles() shows such cycles.");
    OFFER(FIX_COLLECT, has_holders ? ABOUT(bytes) : SOME(bytes), 0, NULL);
    result->cause.keeps_growing = true;
    return found(result, max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

/* Sizes that only vary set a few records too, but ever more rarely. */
static bool keeps_concatenating(const struct situation *situation, const struct site_study *study)
{
    const struct series *series = situation->evidence->series;
    uint64_t passes = series[series[SERIES_INNER].kind ? SERIES_INNER : SERIES_OUTER].count;
    return study->records >= RECORDS && study->records * 4 >= passes &&
           study->phase == PHASE_PLAIN && study->site.blocks <= FEW_BLOCKS &&
           !(traits_of(situation, study) & TRAIT_GENERATION) &&
           operator_is(situation, study->site.stack, CONCATENATIONS);
}

uint64_t growing_bytes(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t bytes = largest_growth(situation).bytes;
    vec_each (study, &evidence->sites)
        if (keeps_concatenating(situation, study) || awaits_collector(situation, study))
            bytes += site_bytes(&study->site);
    return bytes + (keeps_concatenating(situation, &evidence->failed) ? situation->requested : 0);
}

/* The failed request would join what a loop has gathered. */
static bool joins_survivors(const struct situation *situation, struct rule_result *result)
{
    struct growth growth = largest_growth(situation);
    if (situation->evidence->failed.phase != PHASE_PLAIN ||
        growth.bytes < situation->requested / 2 || growth.bytes / 2 > situation->requested ||
        !operator_is(situation, situation->failure->stack, CONCATENATIONS))
        return false;
    measure_growth(situation, growth.series, result);
    return true;
}

enum answer accumulated_results(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t records = 0;
    vec_each (study, &evidence->sites) {
        if (keeps_concatenating(situation, study)) {
            attribute(result, study->site, site_bytes(&study->site));
            records = max_u64(records, study->records);
        }
    }
    if (records ? keeps_concatenating(situation, &evidence->failed)
                : joins_survivors(situation, result))
        attribute_request(situation, result);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return NO_SIGN;
    if (records)
        EVIDENCE("{%s} (%s) is a result that was concatenated into a larger one %" PRIu64
                 " times, at %p.",
                 SIZE(bytes), SHARE(bytes), records, TOP_LINE);
    else
        EVIDENCE("A loop gathered its results on the GPU, and joining them takes as much again: "
                 "{%s} in all (%s).",
                 SIZE(bytes), SHARE(bytes));
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    describe_keeper(result, &keeper);
    if (keeper.holder.kind != UNKNOWN && !records)
        offer_letting_go(situation, result, &keeper, SOME(bytes));
    OFFER(FIX_RESULTS_ON_CPU, SOME(bytes), 0, NULL);
    OFFER(FIX_REDUCE_RESULTS, SOME(bytes), 0, NULL);
    result->cause.keeps_growing = true;
    USELESS_FIX(FIX_SMALLER_BATCH, "A smaller batch", "the results add up to the same.");
    return found(result, max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

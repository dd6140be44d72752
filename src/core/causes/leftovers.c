/* Causes in which the program holds on to something that it is done with, or never needed. */
#include "core/causes/keepers.h"

#define FROM_FAILED_ATTEMPT \
    "{%s} (%s) from an attempt that already ran out of memory is still alive, the most from %p."

/* A cache of keys and values is meant to outlive its step. So is a batch that is fetched ahead, but
 * not one that stands in the way of the next. */
static bool is_result(const struct situation *situation, const struct site_study *study)
{
    uint32_t stack = study->site.stack;
    if (traits_of(situation, study) & (TRAIT_PIPELINE | TRAIT_GENERATION) ||
        study->use == USE_WEIGHTS || study->use == USE_OPTIMIZER)
        return false;
    if (study->phase == PHASE_FORWARD)
        return study->trained || !operator_is(situation, stack, CONCATENATIONS);
    return study->phase == PHASE_PLAIN &&
           (stack == situation->evidence->failed.site.stack || !is_input(situation, study));
}

/* A retry needs the batch, so that is left out. */
static void attribute_failed_attempt(const struct situation *situation, struct rule_result *result)
{
    vec_each (study, &situation->evidence->sites)
        if (study->use == USE_ACTIVATIONS || traits_of(situation, study) & TRAIT_KV_CACHE ||
            (study->use == USE_TEMPORARIES && !is_input(situation, study)))
            attribute(result, study->site, study->from_failed_attempt);
}

/* Letting go of the error would not free what such a variable holds. */
static bool is_plain_variable(const struct holder *holder)
{
    return holder->path && holder->kind != HOLDER_EXCEPTION && holder->kind != HOLDER_GARBAGE &&
           holder->kind != HOLDER_NATIVE && !is_in_forward(holder);
}

/* Whether the retry runs the model that made most of those bytes. If it runs only others, it likely
 * needs them, as a decoder needs its encoder's output. */
static bool is_made_again(const struct situation *situation, const struct rule_result *result)
{
    CLEANUP(hash_clear) struct hash_table running = {0};
    uint64_t failing = model_class_of(situation->catalog, situation->failure->module), again = 0;
    if (failing)
        hash_put(&running, failing, true);
    items_each (item) {
        uint64_t born = item->study->survival[SERIES_OUTER].this_step;
        if (item->model_class && item->set.kind == KIND_ACTIVATIONS && born &&
            born != item->study->from_failed_attempt)
            hash_put(&running, item->model_class, true);
    }
    items_each (item)
        if (item->model_class && hash_get(&running, item->model_class))
            again += min_u64(item->set.bytes, item->study->from_failed_attempt);
    return again >= result->cause.bytes / 2;
}

/* Whether a path goes through a variable that the job cannot do without. */
static bool is_below_model(const struct situation *situation, const char *path)
{
    size_t length = strcspn(path, ".[<*");
    vec_each (network, &situation->inventory.networks)
        if (network->path && strcspn(network->path, ".[<*") == length &&
            !strncmp(network->path, path, length))
            return true;
    return starts_with(path, "self.");
}

/* An attempt that fails half way leaves its outputs, and their graph, in its variables. */
static enum answer failed_attempt_kept(const struct situation *situation,
                                       struct rule_result *result)
{
    attribute_failed_attempt(situation, result);
    uint64_t bytes = result->cause.bytes;
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    if (!is_material(situation, bytes) || !is_plain_variable(&keeper.holder)) {
        forget_attribution(result);
        return NO_SIGN;
    }
    EVIDENCE(FROM_FAILED_ATTEMPT, SIZE(bytes), SHARE(bytes), TOP_LINE);
    describe_keeper(result, &keeper);
    /* The graph may be the last to hold that attempt's batch, too. */
    uint64_t most = bytes;
    vec_each (study, &situation->evidence->sites)
        most += is_input(situation, study) ? study->from_failed_attempt : 0;
    bool in_notebook = situation->inventory.terms & IN_NOTEBOOK;
    bool is_again = is_made_again(situation, result);
    /* A cell's variables stay by accident. A script may keep one for its retry, even from the same
     * model, as with the queries and documents of one encoder. */
    bool is_stale = in_notebook && is_again;
    if (is_stale && !is_below_model(situation, keeper.holder.path))
        OFFER(FIX_RELEASE_ATTEMPT, AT_MOST(most), 0,
              typed_part(result, keeper.holder.path, ".[<*"));
    else
        OFFER(FIX_RELEASE_ATTEMPT, AT_MOST(most), IN_DOUBT,
              variable_of(situation, result, keeper.label));
    result->cause.tier = TIER_FAULT;
    if (is_stale)
        return found(result, max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
    return found(result, in_notebook || is_again ? CONFIDENCE_MEDIUM : CONFIDENCE_LOW);
}

enum answer previous_step_kept(const struct situation *situation, struct rule_result *result)
{
    if (failed_attempt_kept(situation, result) == FOUND)
        return FOUND;
    const struct evidence *evidence = situation->evidence;
    size_t which = evidence->series[SERIES_INNER].runs_model ? SERIES_INNER : SERIES_OUTER;
    const struct series *series = &evidence->series[which];
    if (!series->count)
        return too_few_steps(situation, result);
    uint64_t replaced = 0;
    bool fails_there = false;
    vec_each (study, &evidence->sites) {
        const struct survival *survival = &study->survival[which];
        if (!series->runs_model || survival->earlier || !survival->previous_step ||
            !is_result(situation, study))
            continue;
        attribute(result, study->site, survival->previous_step);
        bool is_failed = study->site.stack == evidence->failed.site.stack;
        bool repeats = survival->this_step || study->usual_steps > 1 || is_failed;
        fails_there |= is_failed;
        replaced += repeats ? survival->previous_step : 0;
    }
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return NO_SIGN;
    EVIDENCE("{%s} (%s) from the previous step is still alive, the most from %p.", SIZE(bytes),
             SHARE(bytes), TOP_LINE);
    /* This step's own tensors of those sites have other holders. */
    vec_each (set, &situation->evidence->sets) {
        CLEANUP(holder_free) struct holder holder = holder_of(situation->catalog, set->holder);
        if (holder.kind != UNKNOWN && !is_in_forward(&holder))
            *vec_push(&result->sets) = *set;
    }
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    describe_keeper(result, &keeper);
    OFFER(FIX_RELEASE_RESULTS, AT_MOST(bytes), 0, variable_of(situation, result, keeper.label));
    result->cause.weight = 2 * bytes; /* letting go of it costs the job nothing */
    if (fails_there)
        attribute_request(situation, result);
    /* What one step made, and no other has, may be a buffer that was built on first use. */
    enum confidence most = replaced >= bytes / 2 ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM;
    return found(result, min_u64(most, confidence_by_share(situation, bytes)));
}

/* A notebook or Python's prompt keeps the last error for its debugger. No except block is to blame
 * then. */
static bool is_last_error(const char *path)
{
    return path && (starts_with_any(path, "last_traceback. last_value. last_exc.") ||
                    strstr(path, ".InteractiveTB.tb.") || strstr(path, ".error_in_exec."));
}

enum answer held_exception(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    if (!situation->profile->has_tensors)
        return NO_SIGN;
    /* A loader's workers go on failing after the first error has carried the model away. */
    if (evidence->failed.phase == PHASE_SETUP && situation->inventory.terms & IN_WORKER)
        return NO_SIGN;
    items_each (item)
        if (item->holder_kind == HOLDER_EXCEPTION || is_earlier_error(situation, item))
            attribute_item(result, item);
    /* The walk names one holder of several, and it may not have run. */
    bool is_seen = is_material(situation, result->cause.bytes);
    if (!is_seen) {
        forget_attribution(result);
        attribute_failed_attempt(situation, result);
    }
    uint64_t bytes = result->cause.bytes;
    CLEANUP(keeper_free) struct keeper keeper = main_keeper(situation, result);
    bool in_notebook = situation->inventory.terms & IN_NOTEBOOK;
    if (!is_material(situation, bytes) || is_plain_variable(&keeper.holder))
        return NO_SIGN;
    if (is_seen) {
        EVIDENCE("{%s} (%s) is kept by an exception's traceback, the most from %p.", SIZE(bytes),
                 SHARE(bytes), TOP_LINE);
        describe_keeper(result, &keeper);
    } else {
        EVIDENCE(FROM_FAILED_ATTEMPT, SIZE(bytes), SHARE(bytes), TOP_LINE);
    }
    bool is_prompts =
        is_last_error(keeper.holder.path) || (in_notebook && keeper.holder.kind == HOLDER_GARBAGE);
    OFFER(is_prompts ? FIX_DROP_TRACEBACK : FIX_RETRY_OUTSIDE, is_seen ? ABOUT(bytes) : SOME(bytes),
          0, NULL);
    result->cause.keeps_growing = true; /* with every retry */
    USELESS_FIX(FIX_SMALLER_BATCH, "A still smaller batch in the retry",
                "the first attempt would stay alive.");
    return found(result, max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

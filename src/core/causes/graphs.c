/* Causes in which autograd saves more for backward than the job needs. */
#include "core/causes/keepers.h"

#include "core/causes/shrinking.h"

enum { LAYERS_PILED = 4, GRAPH_SITES = 3 };
/* A model may run a few times for one backward pass, as on pairs of inputs. More is a loop. */
enum { MANY_CALLS = 5 };

/* With no walk, whatever a forward pass has left counts, but for a cache and for autocast's casts
 * of the weights, which it keeps even under no_grad. */
static bool is_saved(const struct situation *situation, const struct item *item)
{
    if (situation->inventory.has_holders)
        return item->holder_kind == HOLDER_GRAPH && item->role == HELD_AS_DATA;
    return item->study->phase == PHASE_FORWARD && item->set.kind != KIND_KV_CACHE &&
           !(item->traits & (TRAIT_NO_GRAD | TRAIT_GENERATION)) &&
           !operator_is(situation, item->set.stack, CONCATENATIONS) &&
           !catalog_stack_calls(situation->catalog, item->set.stack, "autocast::cached_cast");
}

static bool has_run_before(const struct site_study *study)
{
    return study->usual_steps || study->survival[SERIES_INNER].generations;
}

/* What the graphs hold at lines that no backward pass has followed. */
struct untrained {
    uint64_t repeated; /* at lines that have run before */
    uint64_t gathered; /* from earlier runs of them */
    size_t piles;      /* sites with many blocks */
};

static struct untrained attribute_untrained(const struct situation *situation,
                                            struct rule_result *result)
{
    CLEANUP(hash_clear) struct hash_table seen = {0};
    struct untrained untrained = {0};
    items_each (item) {
        const struct site_study *study = item->study;
        if (study->trained || !study->site.stack || study->from_failed_attempt ||
            item->traits & TRAIT_PIPELINE || study->phase == PHASE_BACKWARD ||
            !is_saved(situation, item))
            continue;
        attribute_item(result, item);
        untrained.repeated += has_run_before(study) ? item->set.bytes : 0;
        if (hash_get(&seen, hash_step(0, item->set.stack)))
            continue;
        hash_put(&seen, hash_step(0, item->set.stack), true);
        untrained.gathered +=
            study->survival[SERIES_OUTER].earlier + study->survival[SERIES_INNER].earlier;
        untrained.piles += study->site.blocks >= LAYERS_PILED &&
                           site_bytes(&study->site) >= situation->capacity / 200;
    }
    return untrained;
}

/* A teacher or a reference model whose weights ask for gradients that no optimizer will use. */
static enum answer graph_of_bystander(const struct situation *situation, struct rule_result *result)
{
    const struct inventory *inventory = &situation->inventory;
    const struct frame *failing = caller_of(situation, situation->failure->stack);
    vec_each (network, &inventory->networks) {
        if (!inventory->has_optimizer || network->optimized || !known_or_zero(network->last_run) ||
            !is_most_of(network, network->trainable) ||
            !is_worth_cutting(situation, 16 * network->bytes))
            continue;
        bool has_twin = false;
        vec_each (other, &inventory->networks)
            has_twin |= other->class_key == network->class_key && other->optimized;
        forget_attribution(result);
        items_each (item)
            if (item->holder_kind == HOLDER_GRAPH && item->model_class == network->class_key &&
                (!has_twin || (network == inventory->running &&
                               situation->evidence->failed.phase == PHASE_FORWARD &&
                               caller_of(situation, item->set.stack) == failing)))
                attribute_item(result, item);
        uint64_t bytes = result->cause.bytes;
        if (!is_material(situation, bytes) || bytes < inventory->graph / 4)
            continue;
        EVIDENCE("{%s} (%s) is saved for backward by %p, which no optimizer updates.", SIZE(bytes),
                 SHARE(bytes), network_name(result, network));
        OFFER(FIX_NO_GRAD, SOME(bytes), IN_DOUBT, model_caller(situation, result));
        offer_for_batch(situation, result);
        rank_fixes(result, 1);
        result->cause.keeps_growing = true;
        return found(result, min_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
    }
    return NO_SIGN;
}

enum answer missing_no_grad(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    const struct inventory *inventory = &situation->inventory;
    if (inventory->has_holders && !is_worth_cutting(situation, inventory->graph))
        return ruled_out(result, "autograd's graphs hold {%s}", SIZE(inventory->graph));
    struct untrained untrained = attribute_untrained(situation, result);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes) || (!untrained.piles && !inventory->has_holders))
        return graph_of_bystander(situation, result);
    const struct network *running = inventory->knows_weights ? inventory->running : NULL;
    bool is_first_run = untrained.repeated < bytes / 2,
         is_gathered = untrained.gathered >= bytes / 2;
    bool lacks_optimizer = inventory->knows_weights && !inventory->has_optimizer;
    /* A frozen part of a model that trains is often in eval mode too. */
    bool evaluates = running && is_most_of(running, running->in_eval_mode) &&
                     (lacks_optimizer || is_most_of(running, running->optimized));
    /* A run that an OOM cut short never came to its backward pass, so a retry is a first run. */
    bool may_be_retry =
        !is_first_run && situation->failure->ordinal > 1 && !evaluates && !lacks_optimizer;
    is_first_run |= may_be_retry;
    const char *doubt = NULL;
    if (is_first_run && evidence->other_call.has_trained)
        return not_judged(result, "a backward pass has followed that call before");
    if (!evidence->saw_backward && !evaluates && !lacks_optimizer &&
        (is_first_run || (is_gathered && running))) {
        if (graph_of_bystander(situation, result) == FOUND)
            return FOUND;
        return not_judged(result, "a first training step looks the same; if this is inference, run "
                                  "it under torch.no_grad()");
    }
    if (may_be_retry)
        doubt = "A new stage of training would look the same, if an OOM ended its earlier runs.";
    else if (is_first_run)
        doubt =
            evidence->saw_backward
                ? "This is that call's first run, and a new stage of training would look the same."
                : "This is that call's first run, and a backward pass may yet follow.";
    else if (!evidence->saw_backward && is_gathered && !evaluates)
        doubt = "A recurrent model's first training step would look the same.";
    EVIDENCE(
        "{%s} (%s) is saved for backward under %p, and no backward pass has followed that call.",
        SIZE(bytes), SHARE(bytes), model_caller(situation, result));
    if (evaluates || lacks_optimizer)
        EVIDENCE("%s", !evaluates ? "The job has no optimizer."
                       : lacks_optimizer
                           ? "The model is in eval mode, and the job has no optimizer."
                           : "The model is in eval mode.");
    if (doubt)
        EVIDENCE("%s", doubt);
    OFFER(FIX_NO_GRAD, SOME(bytes), doubt ? IN_DOUBT : 0, model_caller(situation, result));
    result->cause.keeps_growing = true;
    /* Whoever forgets no_grad() has mostly remembered eval(). */
    if (is_first_run && running && !evaluates && !lacks_optimizer &&
        is_most_of(running, running->optimized))
        result->cause.tier = TIER_LESSER;
    /* With no walk, outputs that a program gathers on purpose look alike, but have few sites. */
    enum confidence most = untrained.piles < GRAPH_SITES && !inventory->has_holders ? CONFIDENCE_LOW
                           : doubt ? CONFIDENCE_MEDIUM
                                   : CONFIDENCE_HIGH;
    return found(result, min_u64(most, confidence_by_share(situation, bytes)));
}

/* Models of one class have the same module paths, and layers that are called from outside any model
 * have none. */
static uint64_t count_instances(const struct situation *situation, const struct item *item)
{
    uint64_t count = 0;
    vec_each (network, &situation->inventory.networks)
        count += network->class_key == item->model_class && network->last_run;
    return count;
}

/* Whether one line has saved tensors in many calls, none of which a backward pass has followed. A
 * loop's passes or a module's path tell calls from layers. */
static bool is_unrolled(const struct situation *situation, const struct item *item)
{
    const struct series *outer = &situation->evidence->series[SERIES_OUTER];
    const struct survival *survival = item->study->survival;
    bool trains_in_steps = outer->kind == STEPS_TRAINING || outer->kind == STEPS_MARKED;
    if (item->calls < MANY_CALLS || !is_saved(situation, item) ||
        (trains_in_steps &&
         survival[SERIES_OUTER].this_step < site_bytes(&item->study->site) / 4 * 3))
        return false;
    uint64_t instances = count_instances(situation, item);
    return (instances && item->calls / instances >= MANY_CALLS) ||
           survival[SERIES_INNER].generations >= MANY_CALLS - 1 ||
           survival[SERIES_OUTER].generations >= MANY_CALLS - 1;
}

enum answer growing_graph(const struct situation *situation, struct rule_result *result)
{
    uint64_t calls = 0, saved = 0;
    items_each (item) {
        saved += is_saved(situation, item) ? item->set.bytes : 0;
        if (!is_unrolled(situation, item) || item->traits & TRAIT_COMPILED)
            continue;
        attribute_item(result, item);
        calls = calls ? calls : item->calls;
    }
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes) || bytes < saved / 3 * 2)
        return NO_SIGN;
    EVIDENCE("{%s} (%s) is saved for backward by %" PRIu64
             " calls of the same code, with no backward "
             "pass between, at %p.",
             SIZE(bytes), SHARE(bytes), calls, model_caller(situation, result));
    OFFER(FIX_BACKWARD_SOONER, SOME(bytes), situation->evidence->failed.trained ? 0 : IN_DOUBT,
          NULL);
    offer_for_batch(situation, result);
    rank_fixes(result, 1);
    result->cause.keeps_growing = true;
    return found(result, min_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

enum answer inert_checkpointing(const struct situation *situation, struct rule_result *result)
{
    const struct inventory *inventory = &situation->inventory;
    vec_each (network, &inventory->networks) {
        if (!is_most_of(network, network->checkpointed) ||
            !is_most_of(network, network->in_eval_mode) ||
            !(inventory->has_optimizer || situation->evidence->saw_backward))
            continue;
        forget_attribution(result);
        items_each (item)
            if (item->list && item->model_class == network->class_key &&
                is_saved(situation, item) && !(item->traits & TRAIT_CHECKPOINTING))
                attribute_item(result, item);
        uint64_t bytes = result->cause.bytes;
        /* A model that trains is in eval mode to be evaluated, and then it lacks no_grad. */
        bool is_evaluated = network->optimized && situation->evidence->saw_backward &&
                            !situation->evidence->failed.trained &&
                            !situation->evidence->other_call.has_trained;
        if (!is_material(situation, bytes) || is_evaluated)
            continue;
        EVIDENCE("%p is in eval mode, which turns its gradient checkpointing off, so its layers "
                 "keep {%s} (%s).",
                 network_name(result, network), SIZE(bytes), SHARE(bytes));
        result->cause.weight = bytes + situation->need.to_come[KIND_ACTIVATIONS];
        bool is_whole =
            situation->need.layers_left || situation->evidence->failed.phase != PHASE_FORWARD;
        OFFER(FIX_TRAIN_MODE, is_whole ? AT_MOST(result->cause.weight) : SOME(bytes), 0,
              network_variable(result, network));
        if (!situation->evidence->other_call.has_trained)
            OFFER(FIX_NO_GRAD, SOME(bytes), IN_DOUBT, model_caller(situation, result));
        result->cause.keeps_growing = true;
        /* A teacher whose weights ask for gradients would do better with no graph at all. */
        bool may_be_needless = !network->optimized && network->trainable;
        return found(result, min_u64(confidence_by_share(situation, bytes),
                                     may_be_needless ? CONFIDENCE_LOW : CONFIDENCE_HIGH));
    }
    return NO_SIGN;
}

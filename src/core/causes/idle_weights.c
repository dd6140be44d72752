/* A model that takes room while others do the work. */
#include "core/causes/keepers.h"

/* A model that sits out one pass may only be taking turns. After LONG_IDLE it is surely idle. */
enum { IDLE_PASSES = 2, LONG_IDLE = 10 };

static uint64_t passes_since_run(const struct situation *situation, const struct network *network)
{
    uint64_t since = network->last_run ? network->last_run - 1 : network->newest, most = 0;
    for (size_t i = SERIES_OUTER; i <= SERIES_INNER; i++) {
        const struct series *series = &situation->evidence->series[i];
        /* A loop inside a training step, such as an evaluation, is over soon. */
        if (series->runs_model && (i == SERIES_OUTER || !situation->evidence->saw_backward))
            most = max_u64(most, minus_or_zero(series->count, series_locate(series, since)));
    }
    return most;
}

bool is_replaced(const struct situation *situation, const struct network *network)
{
    const struct network *running = situation->inventory.running;
    if (!known_or_zero(network->last_run) || situation->evidence->working_since == UNKNOWN)
        return false;
    return is_loading(situation) ||
           (running && network != running && network->last_run <= running->newest);
}

static bool is_idle(const struct situation *situation, const struct network *network)
{
    const struct inventory *inventory = &situation->inventory;
    const struct network *running = inventory->running;
    const struct series *outer = &situation->evidence->series[SERIES_OUTER];
    if (is_replaced(situation, network))
        return true;
    if (network->last_run == UNKNOWN || !running || network == running)
        return false;
    /* The members of an ensemble take turns, and each turn may be a pass. One that has never run is
     * no mere later stage of the first step once that is over. */
    bool is_member = network->class_key == running->class_key;
    uint64_t turns = is_member && network->optimized ? inventory->networks.count : 0;
    if (passes_since_run(situation, network) >= turns + (network->last_run ? IDLE_PASSES : 1))
        return true;
    /* One stage of inference has followed it. */
    return network->last_run && !is_member && inventory->is_inference &&
           !inventory->has_optimizer && situation->evidence->failed.phase == PHASE_FORWARD &&
           running->bytes > network->bytes / 8 &&
           (!outer->count || network->last_run <= outer->current.start);
}

enum answer idle_weights(const struct situation *situation, struct rule_result *result)
{
    const struct inventory *inventory = &situation->inventory;
    const struct network *largest = NULL;
    if (!inventory->running)
        return inventory->kinds[KIND_WEIGHTS] && !inventory->networks.count
                   ? not_judged(result, "no search for holders has told the models apart")
                   : NO_SIGN;
    vec_each (network, &inventory->networks)
        if (is_idle(situation, network) && (!largest || network->bytes > largest->bytes))
            largest = network;
    if (!largest)
        return NO_SIGN;
    AUTO_FREE bool *counts = memory_zeroed(inventory->networks.count + 1);
    uint64_t training = 0, others = 0;
    vec_each (network, &inventory->networks) {
        if (!is_idle(situation, network) || !network->last_run != !largest->last_run)
            continue;
        counts[network - inventory->networks.items + 1] = true;
        training += network->training_bytes;
        others += network == largest ? 0 : network->bytes;
    }
    items_each (item)
        if (counts[item->network])
            attribute_item(result, item);
    bool is_alone = others < largest->bytes / 20;
    uint64_t bytes = result->cause.bytes += training, passes = passes_since_run(situation, largest);
    if (!is_material(situation, bytes))
        return NO_SIGN;
    struct text *sentence = text_list_add(&result->cause.evidence);
    text_add(sentence, "{%s} (%s) belongs to %p%s, which ", SIZE(bytes), SHARE(bytes),
             network_name(result, largest), is_alone ? "" : " and others");
    if (!largest->last_run)
        text_add(sentence, "%s never run.", is_alone ? "has" : "have");
    else if (passes >= IDLE_PASSES)
        text_add(sentence, "%s not run for %" PRIu64 " %s.", is_alone ? "has" : "have", passes,
                 evidence_pass_name(situation->evidence, true));
    else
        text_add(sentence, "ran earlier, but not now.");
    if (training)
        EVIDENCE("Of that, {%s} is its gradients and its optimizer's state.", SIZE(training));
    OFFER(training ? FIX_RELEASE_MODELS : FIX_OFFLOAD_MODEL,
          is_alone ? ABOUT(bytes) : AT_MOST(bytes), 0,
          is_alone ? network_variable(result, largest) : NULL);
    bool is_sure = largest->last_run && passes >= LONG_IDLE;
    /* One that has only paused, or is an average that never runs, may be needed again soon. */
    if (largest->last_run ? passes < IDLE_PASSES && inventory->is_inference
                          : !inventory->is_inference) {
        result->cause.tier = TIER_SHAPE;
        result->cause.weight = bytes / 2;
    }
    return found(result, min_u64(confidence_by_share(situation, bytes),
                                 is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM));
}

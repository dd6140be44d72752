/* A few short-lived tensors that are each a large part of the GPU. */
#include "core/causes/shrinking.h"

/* More blocks than these, in all or from one site, are a deep model's ordinary activations. */
enum { MOST_GIANTS = 16, FEW_LAYERS = 4 };
/* As one part in so many of the GPU: each giant, all of them, and all of them where they are most
 * of the batch's memory. */
enum { GIANT_SHARE = 50, ALL_GIANTS_SHARE = 4, BATCH_GIANTS_SHARE = 8 };

static bool is_short_lived(const struct situation *situation, const struct site_study *study)
{
    if (traits_of(situation, study) & (TRAIT_KV_CACHE | TRAIT_GATHERING | TRAIT_REDUCING))
        return false;
    if (study->phase == PHASE_FORWARD || study->phase == PHASE_BACKWARD)
        return study->use != USE_GRADIENTS;
    return study->phase == PHASE_PLAIN && study->use != USE_WEIGHTS &&
           !operator_is(situation, study->site.stack, FACTORIES);
}

/* A site with many such blocks is a layer's, and they are activations. */
static bool is_temporary(const struct situation *situation, const struct giant *giant)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    if (giant->size <= situation->capacity / GIANT_SHARE ||
        (outer->kind && giant->born < outer->current.start))
        return false;
    vec_each (study, &evidence->sites) {
        if (study->site.stack != giant->stack)
            continue;
        bool is_set_up = study->use == USE_OTHER && operator_is(situation, giant->stack, "to");
        return study->site.blocks <= FEW_LAYERS && !is_set_up && is_short_lived(situation, study);
    }
    return false;
}

static void describe_giants(const struct situation *situation, struct rule_result *result,
                            size_t count, size_t alike)
{
    uint64_t bytes = result->cause.bytes, alike_bytes = alike * situation->requested;
    text_list_add(
        &result->cause.evidence); /* it is written once the fixes have said what they are */
    offer_for_temporaries(situation, result, bytes);
    offer_for_batch(situation, result);
    offer_for_weights(situation, result);
    rank_fixes(result, 0);
    struct text *sentence = result->cause.evidence.items;
    const char *verb = alike ? "would take" : "take";
    if (count == 1)
        text_add(sentence, "One temporary of {%s} would take %s", SIZE(bytes), SHARE(bytes));
    else if (alike_bytes >= bytes / 4 * 3 && alike > 1)
        text_add(sentence, "%zu temporaries of {%s} each, this request included, %s %s", alike,
                 SIZE(situation->requested), verb, SHARE(alike_bytes));
    else
        text_add(sentence, "%zu temporaries %s {%s} (%s)", count, verb, SIZE(bytes), SHARE(bytes));
    if (result->topic_bytes > bytes / 2)
        text_add(sentence, ", as %s", result->topic);
    text_add(sentence, count == 1 ? ", at %p." : ", the most from %p.", TOP_LINE);
}

enum answer giant_temporaries(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    size_t count = 0, alike = 0;
    vec_each (giant, &evidence->giants) {
        if (!is_temporary(situation, giant))
            continue;
        uint64_t size = giant->size;
        attribute(
            result,
            (struct site){giant->stack, (int64_t)size, 1, size, size, giant->born, giant->born},
            size);
        count++;
        alike += size - situation->requested <= MIB || situation->requested - size <= MIB;
    }
    if (count > MOST_GIANTS || !situation->profile->has_tensors ||
        situation->requested > situation->capacity)
        return NO_SIGN;
    if (situation->requested > situation->capacity / GIANT_SHARE &&
        !is_library_holding(situation) && is_short_lived(situation, &evidence->failed)) {
        attribute_request(situation, result);
        count++;
        alike++;
    } else {
        alike = 0;
    }
    /* Beside a model that fills most of the GPU, less is enough. */
    uint64_t bytes = result->cause.bytes;
    bool is_most_of_batch = alike && bytes > batch_bytes(situation) / 2;
    if (bytes <= situation->capacity / (is_most_of_batch ? BATCH_GIANTS_SHARE : ALL_GIANTS_SHARE) ||
        !is_material(situation, bytes))
        return NO_SIGN;
    describe_giants(situation, result, count, alike);
    /* So many, saved one after another, are a deep model's activations. */
    if (count > 2 * FEW_LAYERS && situation->inventory.graph > bytes / 2 &&
        result->topic_bytes < bytes / 4 && evidence->failed.phase == PHASE_FORWARD)
        return NO_SIGN;
    bool is_sure = bytes >= situation->capacity / 5 * 2 && is_most_of_batch;
    return found(result, is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

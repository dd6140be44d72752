/* Causes in which the program holds on to something that it is done with, or never needed. */
#include "core/causes/rules.h"

enum { LAYERS_PILED = 4, GRAPH_SITES = 3 };

static bool is_input(const struct situation *situation, const struct site_study *study)
{
    return study->phase == PHASE_PLAIN &&
           operator_is(situation, study->site.stack, FACTORIES " to copy_");
}

/* A cache of keys and values is meant to outlive its step. So is a batch that is fetched ahead, but
 * not one that stands in the way of the next. */
static bool is_result(const struct situation *situation, const struct site_study *study)
{
    uint32_t stack = study->site.stack;
    if (traits_of(situation, study) & (TRAIT_PIPELINE | TRAIT_GENERATION))
        return false;
    if (study->phase == PHASE_FORWARD)
        return study->trained || !operator_is(situation, stack, CONCATENATIONS);
    return study->phase == PHASE_PLAIN &&
           (stack == situation->evidence->failed.site.stack || !is_input(situation, study));
}

enum answer previous_step_kept(const struct situation *situation, struct rule_result *result)
{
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
        return RULED_OUT;
    EVIDENCE("{%s} (%s) from the previous step is still alive, the most from %p.", SIZE(bytes),
             SHARE(bytes), TOP_LINE);
    ADVISE("del those tensors at the end of the loop, or move its body into a function: a variable "
           "keeps its old value while the new one is computed.");
    if (fails_there)
        attribute_request(situation, result);
    /* What one step made, and no other has, may be a buffer that was built on first use. */
    enum confidence most = replaced >= bytes / 2 ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM;
    return found(result, min_u64(most, confidence_by_share(situation, bytes)));
}

/* Autocast keeps its casts of the weights even under no_grad. */
static bool is_untrained_activation(const struct situation *situation,
                                    const struct site_study *study)
{
    return study->phase == PHASE_FORWARD && !study->trained && !study->from_failed_attempt &&
           !(traits_of(situation, study) & (TRAIT_NO_GRAD | TRAIT_GENERATION | TRAIT_PIPELINE)) &&
           !operator_is(situation, study->site.stack, CONCATENATIONS) &&
           !catalog_stack_calls(situation->catalog, study->site.stack, "autocast::cached_cast");
}

static bool has_run_before(const struct site_study *study)
{
    return study->usual_steps || study->survival[SERIES_INNER].generations;
}

/* `doubt` is NULL, or says how the line may yet get its backward pass. */
static void describe_untrained(const struct situation *situation, struct rule_result *result,
                               const char *doubt)
{
    EVIDENCE("{%s} (%s) of layers' activations is kept under %p, and no backward pass has followed "
             "that line so far.",
             SIZE(result->cause.bytes), SHARE(result->cause.bytes),
             model_caller(situation, result));
    if (doubt)
        EVIDENCE("%s", doubt);
    ADVISE("%s it under torch.no_grad() or torch.inference_mode(). model.eval() alone does not "
           "stop autograd from saving activations.",
           doubt ? "If that line is not meant to train, run" : "Run");
}

enum answer missing_no_grad(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t repeated = 0, gathered = 0;
    size_t piles = 0;
    vec_each (study, &evidence->sites) {
        if (!is_untrained_activation(situation, study))
            continue;
        attribute(result, study->site, site_bytes(&study->site));
        repeated += has_run_before(study) ? site_bytes(&study->site) : 0;
        gathered += study->survival[SERIES_OUTER].earlier + study->survival[SERIES_INNER].earlier;
        piles += study->site.blocks >= LAYERS_PILED &&
                 site_bytes(&study->site) >= situation->capacity / 200;
    }
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes) || !piles)
        return RULED_OUT;
    bool is_first_run = repeated < bytes / 2;
    if (is_first_run && !evidence->saw_backward)
        return not_judged(result, "a first training step looks the same; if this is inference, run "
                                  "it under torch.no_grad()");
    const char *doubt = NULL;
    if (is_first_run)
        doubt = "This is that line's first run, and a new stage of training would look the same.";
    else if (!evidence->saw_backward && gathered >= bytes / 2)
        doubt = "A recurrent model's first training step would look the same.";
    describe_untrained(situation, result, doubt);
    /* Outputs that a program gathers on purpose come from one or two sites. */
    enum confidence most = piles < GRAPH_SITES ? CONFIDENCE_LOW
                           : doubt             ? CONFIDENCE_MEDIUM
                                               : CONFIDENCE_HIGH;
    return found(result, min_u64(most, confidence_by_share(situation, bytes)));
}

enum answer held_exception(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    if (!situation->profile->has_tensors)
        return RULED_OUT;
    /* A retry needs the batch itself. */
    vec_each (study, &evidence->sites)
        if (study->use == USE_ACTIVATIONS || traits_of(situation, study) & TRAIT_KV_CACHE ||
            (study->use == USE_TEMPORARIES && !is_input(situation, study)))
            attribute(result, study->site, study->from_failed_attempt);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return RULED_OUT;
    EVIDENCE("{%s} (%s) from an attempt that already ran out of memory is still alive, the most "
             "from %p.",
             SIZE(bytes), SHARE(bytes), TOP_LINE);
    ADVISE("Retry after the except block, not inside it, and keep str(error) rather than the "
           "exception: its traceback holds every frame's tensors.");
    USELESS("A still smaller batch in the retry", "the first attempt would stay alive.");
    return found(result, max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

/* A first load is no copy: it has no weights of the same sizes beside it. */
static uint64_t copied_bytes(const struct site_study *study)
{
    return study->phase == PHASE_SAVE   ? site_bytes(&study->site)
           : study->phase == PHASE_LOAD ? study->weight_sized
                                        : 0;
}

enum answer load_save_copy(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t saved = 0;
    vec_each (study, &evidence->sites) {
        attribute(result, study->site, copied_bytes(study));
        saved += study->phase == PHASE_SAVE ? copied_bytes(study) : 0;
    }
    uint64_t held = result->cause.bytes;
    bool fails_there =
        evidence->failed.phase == PHASE_SAVE || (evidence->failed.phase == PHASE_LOAD && held);
    bool saves = fails_there ? evidence->failed.phase == PHASE_SAVE : saved > held / 2;
    if (fails_there)
        attribute_request(situation, result);
    uint64_t bytes = result->cause.bytes;
    if (!is_material(situation, bytes))
        return RULED_OUT;
    EVIDENCE("{%s} (%s)%s is a second copy of the weights, made while %s at %p.", SIZE(bytes),
             SHARE(bytes), fails_there && situation->requested ? ", with this request," : "",
             saves ? "saving a state_dict" : "loading a checkpoint", TOP_LINE);
    if (saves) {
        EVIDENCE("A plain state_dict() copies nothing, so a hook or a wrapper converts or gathers "
                 "these.");
        ADVISE("Move each tensor to the CPU as it is made, or save shards (with FSDP, "
               "offload_to_cpu).");
        ADVISE("If this used to work, cutrace diff against a good run names the function and the "
               "package.");
    } else {
        ADVISE("Load with map_location=\"cpu\", and del the checkpoint after load_state_dict(). "
               "Every rank then needs that much host memory, unless mmap=True.");
    }
    return found(result, fails_there
                             ? CONFIDENCE_HIGH
                             : max_u64(confidence_by_share(situation, bytes), CONFIDENCE_MEDIUM));
}

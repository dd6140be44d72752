/* Causes in which the job needs all that it holds, and that is too much. */
#include "base/packages.h"
#include "core/causes/rules.h"

enum { MOST_GIANTS = 16, FEW_LAYERS = 4 };

/* Outside a model's pass, nothing says that what a library asks for is short-lived: it may be a
 * pool, or the pages of tensors that wake. */
static bool is_library_holding(const struct situation *situation)
{
    return situation->profile->has_tensors && !is_for_tensor(situation) &&
           situation->evidence->failed.phase == PHASE_PLAIN;
}

static uint64_t batch_bytes(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    enum phase phase = evidence->failed.phase;
    uint64_t bytes = evidence->uses[USE_ACTIVATIONS] + evidence_bytes_of(evidence, KIND_KV_CACHE);
    vec_each (study, &evidence->sites)
        if (study->use == USE_TEMPORARIES && study->phase != PHASE_OPTIMIZER)
            bytes += site_bytes(&study->site);
    bytes = minus_or_zero(bytes, evidence_bytes_of(evidence, KIND_WEIGHT_COPIES));
    bool is_batched = phase == PHASE_FORWARD || phase == PHASE_PLAIN || phase == PHASE_BACKWARD;
    return bytes + (is_batched && !is_library_holding(situation) ? situation->requested : 0);
}

static void dismiss_data_parallelism(const struct situation *situation, struct rule_result *result)
{
    if ((situation->evidence->traits & (TRAIT_DATA_PARALLEL | TRAIT_SHARDED)) ==
        TRAIT_DATA_PARALLEL)
        USELESS("More GPUs under DistributedDataParallel",
                "at the same batch size, each would need the same.");
}

static void advise_on_state(const struct situation *situation, struct rule_result *result)
{
    if (situation->evidence->traits & TRAIT_SHARDED)
        ADVISE("Shard the optimizer's state across more GPUs, or offload it.");
    else
        ADVISE("Shard the optimizer's state across GPUs (FSDP, DeepSpeed ZeRO, "
               "ZeroRedundancyOptimizer), or offload it.");
    ADVISE("Use an 8-bit or factored optimizer, or train fewer parameters, as with LoRA.");
}

/* `prefix` is how the file's path begins, from its package down. */
static bool has_python_file(const struct situation *situation, uint32_t id, const char *prefix)
{
    const struct stack *stack = catalog_stack(situation->catalog, id);
    for (size_t i = stack ? stack->native_count : 0; stack && i < stack->count; i++) {
        const struct frame *frame = stack_frame(situation->catalog, stack, i);
        if (frame && path_is_under(frame->file, prefix))
            return true;
    }
    return false;
}

/* Adam keeps two values for each one of a gradient, and may have failed half way through them.
 * Under ZeroRedundancyOptimizer it has only some of the gradients. */
static uint64_t whole_state(const struct situation *situation)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t state = evidence->uses[USE_OPTIMIZER], gradients = 0, buckets = 0;
    if (evidence->failed.phase != PHASE_OPTIMIZER || evidence->failed.usual_steps ||
        evidence->failed.use == USE_TEMPORARIES ||
        has_python_file(situation, situation->failure->stack,
                        "torch/distributed/optim/zero_redundancy_optimizer.py") ||
        !has_python_file(situation, situation->failure->stack, "torch/optim/adam"))
        return state;
    vec_each (study, &evidence->sites) {
        gradients += study->phase == PHASE_BACKWARD ? site_bytes(&study->site) : 0;
        buckets += study->phase == PHASE_BUCKETS ? site_bytes(&study->site) : 0;
    }
    return max_u64(state, 2 * max_u64(gradients, buckets));
}

static void describe_state(const struct situation *situation, struct rule_result *result,
                           uint64_t temporaries)
{
    const uint64_t *uses = situation->evidence->uses;
    uint64_t state = whole_state(situation),
             needed = uses[USE_WEIGHTS] + uses[USE_GRADIENTS] + state;
    bool in_step = situation->evidence->failed.phase == PHASE_OPTIMIZER;
    if (needed > situation->room) {
        EVIDENCE("Weights ({%s}), gradients ({%s}) and optimizer state ({%s}%s) do not fit: they "
                 "need {%s}, and there is room for {%s}.",
                 SIZE(uses[USE_WEIGHTS]), SIZE(uses[USE_GRADIENTS]), SIZE(state),
                 state > uses[USE_OPTIMIZER] ? " once complete" : "", SIZE(needed),
                 SIZE(situation->room));
    } else if (temporaries) {
        EVIDENCE("The optimizer's step takes {%s} of temporaries, on top of {%s} of state, at %p.",
                 SIZE(temporaries), SIZE(state), TOP_LINE);
        ADVISE("Give Adam, AdamW or SGD fused=True, which needs no temporaries. With "
               "foreach=False, others make them for one parameter at a time.");
    } else {
        EVIDENCE("The optimizer's new state takes {%s} (%s), from %p.", SIZE(state), SHARE(state),
                 TOP_LINE);
    }
    advise_on_state(situation, result);
    if (in_step && (needed > situation->room || batch_bytes(situation) < situation->shortfall))
        USELESS("A smaller batch or gradient checkpointing", "activations hold {%s}.",
                SIZE(uses[USE_ACTIVATIONS]));
    else if (!in_step)
        ADVISE("Or lower the batch size: activations and temporaries take {%s}.",
               SIZE(batch_bytes(situation)));
    dismiss_data_parallelism(situation, result);
}

enum answer optimizer_state(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    bool in_step = evidence->failed.phase == PHASE_OPTIMIZER;
    uint64_t first = evidence->first_optimizer_time
                         ? series_locate(outer, evidence->first_optimizer_time - 1)
                         : outer->count + 1;
    bool is_early = outer->count <= first || outer->kind == STEPS_LOOP;
    if (!is_early && !in_step)
        return RULED_OUT;
    uint64_t temporaries = 0;
    vec_each (study, &evidence->sites) {
        if (study->phase != PHASE_OPTIMIZER || (!is_early && study->use != USE_TEMPORARIES))
            continue;
        attribute(result, study->site, site_bytes(&study->site));
        temporaries += study->use == USE_TEMPORARIES ? site_bytes(&study->site) : 0;
    }
    if (in_step) {
        attribute_request(situation, result);
        bool is_temporary = temporaries || evidence->failed.use == USE_TEMPORARIES;
        temporaries += is_temporary ? situation->requested : 0;
    }
    uint64_t bytes = result->cause.bytes =
        max_u64(result->cause.bytes, is_early ? whole_state(situation) : 0);
    if (!is_material(situation, bytes))
        return RULED_OUT;
    describe_state(situation, result, temporaries);
    return found(result,
                 in_step && is_early ? CONFIDENCE_HIGH : confidence_by_share(situation, bytes));
}

static bool is_short_lived(const struct situation *situation, const struct site_study *study)
{
    if (study->phase == PHASE_FORWARD || study->phase == PHASE_BACKWARD)
        return study->use != USE_GRADIENTS;
    return study->phase == PHASE_PLAIN && !operator_is(situation, study->site.stack, FACTORIES);
}

/* A site with many such blocks is a layer's, and they are activations. */
static const struct site_study *study_of_temporary(const struct situation *situation,
                                                   const struct giant *giant)
{
    const struct evidence *evidence = situation->evidence;
    const struct series *outer = &evidence->series[SERIES_OUTER];
    if (giant->size <= situation->capacity / 50 ||
        (outer->kind && giant->born < outer->current.start))
        return NULL;
    vec_each (study, &evidence->sites) {
        if (study->site.stack != giant->stack)
            continue;
        bool is_set_up = study->use == USE_OTHER && operator_is(situation, giant->stack, "to");
        return study->site.blocks <= FEW_LAYERS && !is_set_up && is_short_lived(situation, study)
                   ? study
                   : NULL;
    }
    return NULL;
}

static void describe_giants(const struct situation *situation, struct rule_result *result,
                            size_t count, size_t alike)
{
    uint64_t bytes = result->cause.bytes, alike_bytes = alike * situation->requested;
    if (count == 1)
        EVIDENCE("One temporary of {%s} would take %s, at %p.", SIZE(bytes), SHARE(bytes),
                 TOP_LINE);
    else if (alike_bytes >= bytes / 4 * 3)
        EVIDENCE("%zu temporaries of {%s} each, this request included, take %s, the most from %p.",
                 alike, SIZE(situation->requested), SHARE(alike_bytes), TOP_LINE);
    else
        EVIDENCE("%zu temporaries take {%s} (%s), the most from %p.", count, SIZE(bytes),
                 SHARE(bytes), TOP_LINE);
    if (catalog_stack_calls(situation->catalog, situation->failure->stack, "attention_math"))
        ADVISE(MATH_ATTENTION_ADVICE);
    ADVISE("Compute those lines in chunks, or with a fused operator, such as "
           "scaled_dot_product_attention or a fused loss.");
    ADVISE("Lower the batch size or the length, if these blocks grow with them: half would spare "
           "about {%s}.",
           SIZE(bytes / 2));
    dismiss_data_parallelism(situation, result);
}

enum answer giant_temporaries(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    size_t count = 0, alike = 0;
    vec_each (giant, &evidence->giants) {
        if (!study_of_temporary(situation, giant))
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
        return RULED_OUT;
    if (situation->requested > situation->capacity / 50 && !is_library_holding(situation) &&
        is_short_lived(situation, &evidence->failed)) {
        attribute_request(situation, result);
        count++;
        alike++;
    } else {
        alike = 0;
    }
    uint64_t bytes = result->cause.bytes;
    if (bytes <= situation->capacity / 4 || !is_material(situation, bytes))
        return RULED_OUT;
    describe_giants(situation, result, count, alike);
    return found(result, bytes >= situation->capacity / 5 * 2 && alike ? CONFIDENCE_HIGH
                                                                       : CONFIDENCE_MEDIUM);
}

/* The finer kind that has most of the use's bytes, or else the use's own. */
static enum kind main_kind(const struct evidence *evidence, enum use use)
{
    for (enum kind kind = (enum kind)USES; kind < KINDS; kind++)
        if (kind_rows[kind].use == use &&
            evidence_bytes_of(evidence, kind) > evidence->uses[use] / 2)
            return kind;
    return (enum kind)use;
}

static void advise_on_size(const struct situation *situation, struct rule_result *result,
                           enum use most)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t batch = batch_bytes(situation);
    bool batch_helps = batch > situation->shortfall && batch >= situation->capacity / 20;
    if (!situation->profile->has_tensors) {
        ADVISE("Hold less at once at that site, or use a larger GPU.");
        return;
    }
    enum kind kind = main_kind(evidence, most);
    bool grows_with_batch =
        kind == KIND_ACTIVATIONS || kind == KIND_TEMPORARIES || kind == KIND_KV_CACHE;
    if (kind == KIND_KV_CACHE)
        ADVISE("Run fewer sequences at once, or shorter ones, or offload the KV cache.");
    else if (kind == KIND_WEIGHT_COPIES)
        ADVISE("Cast the weights once, and not at every call: leave autocast's cache on, or keep "
               "them in that dtype.");
    else if (batch_helps && grows_with_batch)
        ADVISE("Lower the batch size or the length, and accumulate gradients to make up for it.");
    else if (most == USE_OTHER)
        ADVISE("Keep that data on the CPU and move it over a batch at a time, or make it smaller.");
    else if (evidence->uses[USE_OPTIMIZER] > evidence->uses[USE_WEIGHTS] / 2)
        advise_on_state(situation, result);
    else if (evidence->traits & TRAIT_SHARDED)
        ADVISE("Shard the model across more GPUs, or use half precision or quantized weights.");
    else
        ADVISE("Use half precision or quantized weights, or shard the model across GPUs (FSDP, "
               "device_map).");
    if (most == USE_ACTIVATIONS && !(evidence->traits & TRAIT_CHECKPOINTING) &&
        !(traits_of(situation, &evidence->failed) & TRAIT_NO_GRAD))
        ADVISE("If this is training, turn on gradient checkpointing, of which there is no sign.");
    if (batch_helps && !grows_with_batch)
        ADVISE("A smaller batch can spare at most {%s}.", SIZE(batch));
    if (!batch_helps && batch <= situation->shortfall)
        USELESS("A smaller batch or gradient checkpointing",
                "activations and temporaries hold {%s}.", SIZE(batch));
    dismiss_data_parallelism(situation, result);
}

static void describe_need(const struct situation *situation, struct rule_result *result)
{
    uint64_t allocated = situation->balance.allocated, room = situation->room;
    uint64_t needed = allocated + situation->requested;
    if (!situation->requested)
        EVIDENCE("Live blocks take {%s}, which leaves the driver at most {%s} for {%s}; the most "
                 "is from %p.",
                 SIZE(allocated), SIZE(minus_or_zero(room, allocated)), PURPOSE, TOP_LINE);
    else if (needed <= room)
        EVIDENCE("Live blocks and this request need {%s}, nearly all of the {%s} that there is "
                 "room for; the most is from %p.",
                 SIZE(needed), SIZE(room), TOP_LINE);
    else if (strcmp(SIZE(needed), SIZE(room)) == 0)
        EVIDENCE("Live blocks and this request need {%s}, which is {%s} more than there is room "
                 "for; the most is from %p.",
                 SIZE(needed), SIZE(needed - room), TOP_LINE);
    else
        EVIDENCE("Live blocks and this request need {%s}, and there is room for {%s}; the most is "
                 "from %p.",
                 SIZE(needed), SIZE(room), TOP_LINE);
}

enum answer does_not_fit(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t allocated = situation->balance.allocated, needed = allocated + situation->requested;
    if (situation->room == UNKNOWN)
        return not_judged(result, "the GPU's free memory is unknown");
    if (situation->requested > situation->capacity || situation->is_capped)
        return RULED_OUT;
    /* No allocator packs a GPU much tighter than this. */
    if (needed < situation->room / 10 * 9)
        return ruled_out(result, "it needs {%s}, and has room for {%s}", SIZE(needed),
                         SIZE(situation->room));
    if (situation->needless && situation->needless >= situation->excess)
        return ruled_out(result, "it would fit but for the cause above");
    enum use most = largest_use(evidence->uses);
    vec_each (study, &evidence->sites)
        attribute(result, study->site, site_bytes(&study->site));
    attribute_request(situation, result);
    uint64_t spare = minus_or_zero(situation->room, allocated);
    describe_need(situation, result);
    if (situation->profile->has_tensors && !is_for_tensor(situation) &&
        situation->requested < USUAL_NEED)
        ADVISE("Leave about {1 GiB} outside PyTorch: kernels and libraries' handles take their "
               "memory at first use. If the job fills the GPU on purpose, as with a KV cache, give "
               "that less.");
    if (situation->profile->totals.asleep && situation->requested && is_library_holding(situation))
        ADVISE("If this line wakes the {%s} of tensors that are asleep, first free or offload what "
               "has taken their place.",
               SIZE(situation->profile->totals.asleep));
    enum kind kind = main_kind(evidence, most);
    uint64_t largest =
        kind < (enum kind)USES ? evidence->uses[most] : evidence_bytes_of(evidence, kind);
    if (kind != KIND_OTHER && situation->profile->has_tensors)
        EVIDENCE("The largest part is %s%s: {%s}, or %s.", kind == KIND_KV_CACHE ? "the " : "",
                 kind_rows[kind].words, SIZE(largest), SHARE(largest));
    if (!evidence->saw_backward && evidence->failed.phase == PHASE_FORWARD &&
        !evidence->series->count)
        EVIDENCE("Neither a backward pass nor an optimizer has run yet; training would need more.");
    advise_on_size(situation, result, most);
    /* It may well fit a GPU that it has to itself. */
    bool has_gpu_to_itself = situation->room >= situation->capacity / 4 * 3;
    bool is_over = situation->requested ? situation->excess : spare < USUAL_NEED;
    return found(result, !has_gpu_to_itself ? CONFIDENCE_LOW
                         : is_over          ? CONFIDENCE_HIGH
                                            : CONFIDENCE_MEDIUM);
}

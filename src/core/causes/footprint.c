/* The cause that is left where the job needs all that it holds, and that is too much. */
#include "core/causes/shrinking.h"

#include "core/pytorch/dtype.h"

void describe_spare(const struct situation *situation, struct rule_result *result)
{
    if (!situation->requested && situation->room != UNKNOWN)
        text_add(result->cause.evidence.items, " That leaves the driver at most {%s} for {%s}.",
                 SIZE(minus_or_zero(situation->room, situation->balance.allocated)), PURPOSE);
}

bool may_be_waking(const struct situation *situation)
{
    return situation->profile->totals.asleep && situation->requested &&
           is_library_holding(situation);
}

/* The largest use once the step is whole. A job can do without little of a model that it has
 * loaded, and least if that is in 16 bits already, so weights count for less unless they fill the
 * GPU. */
static enum use main_use(const struct situation *situation)
{
    uint64_t uses[USES];
    memcpy(uses, situation->evidence->uses, sizeof uses);
    uses[USE_ACTIVATIONS] += situation->need.to_come[KIND_ACTIVATIONS];
    if (is_loading(situation) || uses[USE_WEIGHTS] > situation->room / 5 * 4)
        return largest_use(uses);
    uint64_t wide = 0;
    items_each (item)
        wide += is_weight(item) && dtype_size(item->shape.dtype) != 2 ? item->set.bytes : 0;
    uses[USE_WEIGHTS] = uses[USE_WEIGHTS] / 4 + wide / 2;
    return largest_use(uses);
}

static void describe_use(const struct situation *situation, struct rule_result *result,
                         enum use use)
{
    uint64_t bytes = situation->evidence->uses[use], by_dtype[DTYPES] = {0};
    const char *dtype = NULL;
    items_each (item) {
        if (item_use(item) != use)
            continue;
        attribute_item(result, item);
        if (item->shape.dtype < DTYPES &&
            (by_dtype[item->shape.dtype] += item->set.bytes) > bytes / 4 * 3)
            dtype = dtype_name(item->shape.dtype);
    }
    if (!situation->profile->has_tensors) {
        EVIDENCE("Live blocks take {%s} (%s), the most from %p.",
                 SIZE(situation->balance.allocated), SHARE(situation->balance.allocated), TOP_LINE);
        return;
    }
    bool is_unchecked = use == USE_ACTIVATIONS && lacks_checkpointing(situation);
    enum kind kind = (enum kind)use;
    for (enum kind finer = (enum kind)USES; finer < KINDS; finer++)
        if (kind_rows[finer].use == use && situation->inventory.kinds[finer] > bytes / 10 * 9)
            kind = finer;
    EVIDENCE("{%s} (%s) goes to %s%s%s%s, the most from %p.", SIZE(bytes), SHARE(bytes),
             kind_rows[kind].words, dtype ? " in " : "", dtype ? dtype : "",
             use == USE_WEIGHTS && is_loading(situation) ? ", with more still to load"
             : is_unchecked                              ? ", with no gradient checkpointing"
                                                         : "",
             TOP_LINE);
}

enum answer does_not_fit(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    uint64_t allocated = situation->balance.allocated, lack = situation->need.lack;
    uint64_t needed = max_u64(situation->need.likely, allocated);
    if (situation->room == UNKNOWN)
        return not_judged(result, "the GPU's free memory is unknown");
    if (situation->requested > situation->capacity || situation->is_capped)
        return NO_SIGN;
    /* No allocator packs a GPU much tighter than this. */
    if (needed < situation->room / 10 * 9)
        return not_judged(result, "it had needed {%s} of {%s} so far", SIZE(needed),
                          SIZE(situation->room));
    if (situation->needless && situation->needless >= lack)
        return not_judged(result,
                          "fixing the cause above would free more than the job lacks so far");
    enum use most = main_use(situation);
    describe_use(situation, result, most);
    items_each (item)
        if (item_use(item) != most)
            attribute_item(result, item);
    attribute_request(situation, result);
    result->cause.bytes = allocated + situation->requested;
    uint64_t spare = minus_or_zero(situation->room, allocated);
    describe_spare(situation, result);
    if (situation->profile->has_tensors && !is_for_tensor(situation) &&
        situation->requested < USUAL_NEED)
        ADVISE(FIX_LEAVE_ROOM);
    if (may_be_waking(situation))
        OFFER(FIX_FREE_BEFORE_WAKING, SOME(0), 0,
              plain_name(result, "{%s}", SIZE(situation->profile->totals.asleep)));
    size_t first = result->cause.fixes.count;
    if (situation->profile->has_tensors) {
        bool is_short_lived =
            situation->inventory.is_inference || evidence->failed.phase == PHASE_PLAIN;
        offer_for_temporaries(
            situation, result,
            is_short_lived && !situation->inventory.graph ? batch_bytes(situation) / 2 : 0);
        offer_for_batch(situation, result);
        offer_for_weights(situation, result);
        offer_for_state(situation, result);
    }
    if (situation->profile->has_tensors &&
        is_worth_cutting(situation, situation->inventory.kinds[KIND_OTHER] / 4))
        OFFER(FIX_RELEASE, SOME(situation->inventory.kinds[KIND_OTHER] / 2), IN_DOUBT, NULL);
    if (!result->cause.fixes.count)
        ADVISE(FIX_HOLD_LESS);
    rank_fixes(result, first);
    /* A particular cause leads if it is half as large as what these fixes cut. */
    result->cause.weight = 1;
    vec_each (fix, &result->cause.fixes)
        result->cause.weight =
            max_u64(result->cause.weight, min_u64(fix->weight, needed / 4 * 3) / 3 * 2);
    /* It may well fit a GPU that it has to itself. */
    bool has_gpu_to_itself = situation->room >= situation->capacity / 4 * 3;
    bool is_over = situation->requested ? lack : spare < USUAL_NEED;
    if (!is_over)
        result->cause.title = "the GPU is full";
    /* Where no use has half of the GPU, which of them is the reason is a matter of choice. */
    is_over &= !situation->profile->has_tensors ||
               evidence->uses[most] + (most == USE_ACTIVATIONS ? situation->need.layers : 0) >
                   situation->room / 2;
    return found(result, !has_gpu_to_itself && needed < situation->capacity ? CONFIDENCE_LOW
                         : is_over                                          ? CONFIDENCE_HIGH
                                                                            : CONFIDENCE_MEDIUM);
}

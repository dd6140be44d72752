/* Causes in which PyTorch's allocator has the memory, and cannot use it. */
#include "core/causes/outlook.h"
#include "core/causes/rules.h"
#include "core/pytorch/release.h"

/* As one part in so many of the GPU. Every job strands some memory, so less than the first is no
 * cause, and only the second can be a sure one. */
enum { LEAST_STRANDED_SHARE = 10, SURE_STRANDED_SHARE = 5 };

static bool has_expandable_segments(const struct profile *profile)
{
    return profile->pinned.count && profile->pinned.items->is_page;
}

/* The one allocator setting whose effect the live blocks can bound. Returns whether it is enough
 * for all that is sure to come, which does not make it advice. */
static bool advise_on_setting(const struct situation *situation, struct rule_result *result)
{
    /* In an expandable segment, a request may take part of a page more at each end. */
    uint64_t page = release_recorded_conf(situation->catalog).large_segment;
    uint64_t coming = minus_or_zero(situation->need.bytes, situation->balance.allocated);
    uint64_t needed = situation->evidence->touched + coming + 2 * page;
    bool is_tensor = situation->failure->flags & FLAG_TENSOR;
    if (has_expandable_segments(situation->profile)) {
        USELESS("expandable_segments", "it is on already.");
        return false;
    }
    if (situation->room == UNKNOWN || needed + (is_tensor ? 0 : USUAL_NEED) > situation->room ||
        (!is_tensor && situation->requested))
        return false;
    struct outlook outlook = outlook_of(situation);
    /* The blocks to come will leave parts of pages idle too. */
    uint64_t most = needed + minus_or_zero(outlook.rest + outlook.rest / 8, coming);
    if (outlook.to_come || most + (is_tensor ? 0 : USUAL_NEED) > situation->room) {
        EVIDENCE("With expandable_segments:True the job would get further, but may still fail: %s.",
                 outlook.to_come ? outlook.to_come
                                 : "the rest of the step may take all that it frees");
        return true;
    }
    ADVISE(is_tensor ? FIX_EXPANDABLE_SEGMENTS : FIX_EXPAND_AND_EMPTY);
    EVIDENCE("In expandable segments, the pages under the live blocks%s would leave {%s} to spare.",
             outlook.rest ? " and the rest of this step"
             : is_tensor  ? " and this request"
                          : "",
             SIZE(situation->room - most));
    return true;
}

enum answer fragmentation(const struct situation *situation, struct rule_result *result)
{
    const struct profile *profile = situation->profile;
    const struct evidence *evidence = situation->evidence;
    if (profile->largest_hole == UNKNOWN)
        return not_judged(result, "the layout of PyTorch's segments is unknown");
    /* The driver can use no hole, whichever stream it is on. */
    uint64_t other_streams = is_for_tensor(situation) ? evidence->other_streams : 0;
    uint64_t stranded = min_u64(profile->totals.stranded, evidence->split - other_streams);
    if (stranded < situation->shortfall || stranded < situation->capacity / LEAST_STRANDED_SHARE ||
        situation->is_capped)
        return other_streams > stranded
                   ? ruled_out(result, "{%s} is stranded, but on other streams",
                               SIZE(other_streams))
               : stranded >= situation->shortfall && !situation->need.lack && !situation->is_capped
                   ? not_judged(result,
                                "the {%s} that is stranded would have covered this request, "
                                "but no allocator packs a GPU much tighter",
                                SIZE(stranded))
                   : ruled_out(result, "{%s} is stranded", SIZE(profile->totals.stranded));
    attribute_all(result, &evidence->pins);
    result->cause.bytes = stranded;
    EVIDENCE("{%s} (%s) is idle but stranded in %" PRIu64
             " partly used segment%s, pinned above all by %p.",
             SIZE(stranded), SHARE(stranded), profile->pinned_count, plural(profile->pinned_count),
             TOP_LINE);
    if (is_for_tensor(situation))
        EVIDENCE("The largest hole is {%s}, for a request of {%s}.", SIZE(profile->largest_hole),
                 PURPOSE);
    else
        EVIDENCE("Only tensors can use those holes, and the driver had too little for {%s}.",
                 PURPOSE);
    bool setting_fits = advise_on_setting(situation, result);
    ADVISE(FIX_ALLOCATE_EARLY);
    if (!setting_fits && situation->requested && !situation->need.lack &&
        !has_expandable_segments(profile))
        ADVISE(FIX_WHATIF);
    if (situation->need.lack) {
        EVIDENCE("The job would lack {%s} with nothing stranded at all.",
                 SIZE(situation->need.lack));
        return found(result, CONFIDENCE_LOW);
    }
    /* Blocks that wait for a stream make PyTorch take new segments, which then are stranded. */
    bool follows_delay = evidence->pressure.retrying && evidence->pressure.pending > stranded / 2;
    /* A request that has never been met may be only the first of more that do not fit. */
    const struct site_study *failed = &evidence->failed;
    bool is_large = situation->requested > situation->capacity / 10;
    bool goes_on =
        !failed->usual_steps && (failed->phase == PHASE_FORWARD || failed->phase == PHASE_BACKWARD);
    bool is_record = is_large && failed->usual_steps && situation->requested > failed->largest_ever;
    bool is_sure = stranded >= situation->capacity / SURE_STRANDED_SHARE &&
                   situation->room != UNKNOWN && !follows_delay && !goes_on && !is_record &&
                   (setting_fits || !situation->requested);
    if (goes_on || is_record)
        result->cause.tier = TIER_SHAPE;
    /* The holes that a growing cache leaves behind are the cache's doing. */
    if (!setting_fits || situation->need.likely > situation->room ||
        situation->inventory.kinds[KIND_KV_CACHE] > stranded / 2) {
        result->cause.tier = TIER_LESSER;
        is_sure = false;
    }
    return found(result, is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

enum answer stream_delay(const struct situation *situation, struct rule_result *result)
{
    const struct pressure *pressure = &situation->evidence->pressure;
    uint64_t now = situation->profile->totals.pending;
    uint64_t pending = max_u64(now, pressure->retrying ? pressure->pending : 0);
    if (!is_material(situation, pending))
        return NO_SIGN;
    uint32_t stack = pressure->pending_stack;
    attribute(result, (struct site){.stack = stack, .bytes = (int64_t)pending}, pending);
    EVIDENCE(
        "{%s} (%s) had been freed but still waited for another stream, the most of it from %p.",
        SIZE(pending), SHARE(pending), name_of(situation, result, stack));
    ADVISE(FIX_WAIT_FOR_STREAM);
    ADVISE(FIX_FEWER_COLLECTIVES);
    /* If PyTorch got it back and still failed, this was not the whole story. */
    bool sufficed = now == pending || !situation->excess;
    return found(result, sufficed
                             ? max_u64(confidence_by_share(situation, pending), CONFIDENCE_MEDIUM)
                             : CONFIDENCE_LOW);
}

enum answer graph_pools(const struct situation *situation, struct rule_result *result)
{
    const struct evidence *evidence = situation->evidence;
    if (!is_material(situation, evidence->captured))
        return NO_SIGN;
    attribute_all(result, &evidence->captured_sites);
    result->cause.bytes = evidence->captured;
    EVIDENCE("CUDA graphs keep {%s} (%s) in private pools, {%s} of it idle; the most was captured "
             "at %p.",
             SIZE(evidence->captured), SHARE(evidence->captured), SIZE(evidence->captured_idle),
             TOP_LINE);
    if (evidence->in_capture)
        EVIDENCE("The failure came during a capture, when PyTorch cannot empty its cache.");
    /* A job that fails outside a capture may have only one graph. */
    ADVISE(evidence->in_capture ? FIX_FEWER_GRAPHS : FIX_RUN_EAGERLY);
    ADVISE(evidence->in_capture ? FIX_RUN_EAGERLY : FIX_FEWER_GRAPHS);
    return found(result, confidence_by_share(situation, evidence->captured));
}

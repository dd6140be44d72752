/* Causes in which PyTorch's allocator has the memory, and cannot use it. */
#include "core/causes/rules.h"
#include "core/pytorch/release.h"

static bool has_expandable_segments(const struct profile *profile)
{
    return profile->pinned.count && profile->pinned.items->is_page;
}

/* The one allocator setting whose effect the live blocks can bound. */
static void advise_on_setting(const struct situation *situation, struct rule_result *result)
{
    /* In an expandable segment, a request may take part of a page more at each end. */
    uint64_t page = release_recorded_conf(situation->catalog).large_segment;
    uint64_t needed = situation->evidence->touched + situation->requested + 2 * page;
    if (has_expandable_segments(situation->profile))
        USELESS("expandable_segments", "it is on already.");
    else if (needed <= situation->room && situation->failure->flags & FLAG_TENSOR)
        ADVISE("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True. The pages under the live "
               "blocks and this request would leave {%s} to spare at that point.",
               SIZE(situation->room - needed));
    else if (situation->requested)
        ADVISE("Run cutrace whatif, which tries the allocator's settings on this trace.");
    else if (situation->room != UNKNOWN && needed + USUAL_NEED <= situation->room)
        ADVISE("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, and call "
               "torch.cuda.empty_cache() before that line. The pages under the live blocks would "
               "leave the driver {%s}.",
               SIZE(situation->room - needed));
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
    if (stranded < situation->shortfall || stranded < situation->capacity / 10 ||
        situation->is_capped)
        return other_streams > stranded
                   ? ruled_out(result, "{%s} is stranded, but on other streams",
                               SIZE(other_streams))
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
    advise_on_setting(situation, result);
    ADVISE("Allocate long-lived tensors before the large ones, move them to the CPU, or pad inputs "
           "to a few fixed sizes.");
    /* Blocks that wait for a stream make PyTorch take new segments, which then are stranded. */
    bool follows_delay = evidence->pressure.retrying && evidence->pressure.pending > stranded / 2;
    bool is_sure =
        stranded >= situation->capacity / 5 && situation->room != UNKNOWN && !follows_delay;
    return found(result, is_sure ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

enum answer stream_delay(const struct situation *situation, struct rule_result *result)
{
    const struct pressure *pressure = &situation->evidence->pressure;
    uint64_t now = situation->profile->totals.pending;
    uint64_t pending = max_u64(now, pressure->retrying ? pressure->pending : 0);
    if (!is_material(situation, pending))
        return RULED_OUT;
    uint32_t stack = pressure->pending_stack;
    attribute(result, (struct site){.stack = stack, .bytes = (int64_t)pending}, pending);
    EVIDENCE(
        "{%s} (%s) had been freed but still waited for another stream, the most of it from %p.",
        SIZE(pending), SHARE(pending), name_of(situation, result, stack));
    ADVISE("Do not let the host run far ahead: wait for the side stream every few steps, or use "
           "wait_stream() in place of record_stream().");
    ADVISE("For collectives, limit how many are queued; before PyTorch 2.8, set "
           "TORCH_NCCL_AVOID_RECORD_STREAMS=1.");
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
        return RULED_OUT;
    attribute_all(result, &evidence->captured_sites);
    result->cause.bytes = evidence->captured;
    EVIDENCE("CUDA graphs keep {%s} (%s) in private pools, {%s} of it idle; the most was captured "
             "at %p.",
             SIZE(evidence->captured), SHARE(evidence->captured), SIZE(evidence->captured_idle),
             TOP_LINE);
    if (evidence->in_capture)
        EVIDENCE("The failure came during a capture, when PyTorch cannot empty its cache.");
    ADVISE("Capture fewer sizes, the largest first, and share one pool among them: "
           "torch.cuda.graph(graph, pool=...).");
    ADVISE("Or run eagerly: enforce_eager in vLLM, or torch.compile without "
           "mode=\"reduce-overhead\".");
    return found(result, confidence_by_share(situation, evidence->captured));
}

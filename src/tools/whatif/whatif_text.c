#include "base/units.h"
#include "core/report/report.h"
#include "tools/whatif/whatif.h"

#include <inttypes.h>

static void append_conf(struct buffer *out, const struct conf *conf)
{
    size_t before = out->count;
    conf_format(out, conf);
    if (out->count == before)
        buffer_printf(out, "default settings");
}

static const char *capacity_kind(const struct script *script)
{
    return script->is_snapshot ? " for PyTorch's allocator" : "";
}

static void append_heading(struct buffer *out, const struct findings *findings)
{
    const struct script *script = findings->script;
    const struct failure *failure = script->failure;
    buffer_printf(out, "What if, for ");
    append_process(out, &findings->trace->reader.identity);
    buffer_printf(out, ", %s", device_name(script->device).text);
    if (script->capacity)
        buffer_printf(out, " (%s%s)", SIZE(script->capacity), capacity_kind(script));
    if (!failure && trace_loss(findings->trace))
        buffer_printf(out, ": the trace has no failure, but is incomplete.\n");
    else if (!failure && !script->end_time)
        buffer_printf(out, ": no OOM on record.\n");
    else if (!failure)
        buffer_printf(out, ": no OOM in %s.\n", DURATION(script->end_time));
    else if (failure->attempt == ATTEMPT_ALLOCATION)
        buffer_printf(out, ": %srequest for %s failed after %s.\n",
                      failure->flags & (FLAG_TORCH | FLAG_TENSOR) ? "PyTorch's " : "a ",
                      SIZE(failure_request(failure)), DURATION(script->end_time));
    else
        buffer_printf(out, ": it ran out of memory after %s.\n", DURATION(script->end_time));
    append_date(out, "The run started ", &findings->trace->reader.identity, 0, ".\n");
    if (script_is_playable(script))
        buffer_printf(out,
                      "Under the recorded settings, the replay puts all %" PRIu64
                      " block%s where PyTorch did.\n",
                      script->allocations, plural(script->allocations));
}

static void append_verdict(struct buffer *out, const struct script *script,
                           const struct verdict *verdict)
{
    static const char *const answers[] = {
        [ANSWER_UNCERTAIN] = "uncertain",
        [ANSWER_FITS] = "fits",
        [ANSWER_DOES_NOT_FIT] = "does not fit",
    };
    buffer_printf(out, "  %-14s", answers[verdict->answer]);
    append_conf(out, &verdict->question.conf);
    if (verdict->question.capacity != script->capacity)
        buffer_printf(out, ", on %s%s", SIZE(verdict->question.capacity), capacity_kind(script));
    buffer_printf(out, "\n%16s", "");
    if (verdict->margin != MARGIN_UNKNOWN && verdict->margin < 0)
        buffer_printf(out, "%s short; ", SIZE((uint64_t)-verdict->margin));
    else if (verdict->margin != MARGIN_UNKNOWN)
        buffer_printf(out, "%s to spare; ", SIZE((uint64_t)verdict->margin));
    buffer_append(out, verdict->reason.items, verdict->reason.count);
    buffer_printf(out, "\n");
}

/* The first, since the usual settings come best first. */
static void append_advice(struct buffer *out, const struct findings *findings)
{
    vec_each (verdict, &findings->verdicts) {
        struct question here = {verdict->question.conf, findings->script->capacity};
        if (!verdict->is_advised)
            continue;
        if (question_is_as_recorded(findings->script, &here))
            return; /* the other GPU is enough by itself */
        /* A call in the program overrides the variable. */
        if (findings->script->cap_most != NO_LIMIT && here.conf.fraction > 0)
            continue;
        buffer_printf(out, "Try");
        if (verdict->question.capacity != here.capacity)
            buffer_printf(out, ", on %s%s", SIZE(verdict->question.capacity),
                          capacity_kind(findings->script));
        buffer_printf(out, ": export PYTORCH_CUDA_ALLOC_CONF='");
        conf_format(out, &here.conf);
        buffer_printf(out, "'\n");
        return;
    }
}

static void append_smallest(struct buffer *out, const struct findings *findings)
{
    vec_each (smallest, &findings->smallest) {
        if (smallest->capacity == UNKNOWN)
            continue;
        buffer_printf(out, "The %s that fits with ",
                      findings->script->is_snapshot ? "least room for PyTorch's allocator"
                                                    : "smallest GPU");
        append_conf(out, &smallest->conf);
        buffer_printf(out, ": %s (--capacity %" PRIu64 "M)\n", SIZE(smallest->capacity),
                      round_up_to(smallest->capacity, MIB) / MIB);
    }
}

void whatif_text(struct buffer *out, const struct findings *findings)
{
    append_heading(out, findings);
    buffer_printf(out, "\n");
    vec_each (verdict, &findings->verdicts)
        append_verdict(out, findings->script, verdict);
    buffer_printf(out, "\n");
    append_advice(out, findings);
    append_smallest(out, findings);
    vec_each (caveat, &findings->caveats)
        buffer_printf(out, "Note: %s\n", *caveat);
}

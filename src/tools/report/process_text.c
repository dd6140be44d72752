#include "tools/report/process_text.h"

#include "base/units.h"
#include "core/report/causes.h"
#include "core/report/context.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/input/lost_failure.h"
#include "tools/report/findings.h"
#include "tools/whatif/advice.h"

#include <inttypes.h>
#include <stdio.h>

static bool is_fragmented(const struct trace *trace)
{
    struct diagnosis diagnosis;
    diagnose_failure(&diagnosis, &trace->reader.identity, &trace->catalog,
                     trace->model.last_failure);
    bool is_found = diagnosis_find(&diagnosis, "fragmentation");
    diagnosis_free(&diagnosis);
    return is_found;
}

/* What the recorder has no time for. */
static void append_replay(struct buffer *out, struct trace *trace)
{
    struct advice advice;
    advice_seek(&advice, trace, ADVICE_EVENTS);
    buffer_printf(out, "\nREPLAY, up to the failed request and no further\n");
    vec_each (setting, &advice.settings)
        buffer_printf(out, "    Fits with %s to spare: PYTORCH_CUDA_ALLOC_CONF=%s\n",
                      SIZE(setting->margin), buffer_string(&setting->conf));
    if (advice.kind != ADVICE_FITS)
        buffer_printf(out, "    %s: %s. cutrace whatif tries more.\n",
                      advice.kind == ADVICE_DOES_NOT_FIT ? "No usual setting fits" : "No answer",
                      buffer_string(&advice.reason));
    advice_free(&advice);
}

static void append_outcome(struct buffer *out, const struct trace *trace)
{
    static const char *const outcomes[] = {
        [ENDED_UNKNOWN] =
            "has no exit on record: it has ended in some unknown way, or still runs elsewhere",
        [ENDED_EXIT] = "exited",
        [ENDED_KILLED] = "was killed, crashed or called exec",
        [ENDED_RUNNING] = "is still running",
        [ENDED_GONE] = "is gone, by a signal or by an exit call that cannot be seen",
    };
    const struct model *model = &trace->model;
    enum loss loss = trace_loss(trace);
    const char *reached = loss_may_hide_peak(loss) ? "reached at least" : "peaked at";
    text_ranges(out, &model->annotations, loss);
    bool was_running = trace->ending == ENDED_RUNNING && trace->reader.identity.packing.is_packed;
    if (coverage_has(&model->coverage, TROUBLE_SNAPSHOT))
        buffer_printf(out, "\nThe snapshot covers %s", DURATION(model->time));
    else
        buffer_printf(out, "\nThe process %s; its trace covers %s",
                      was_running ? "was running when it was bundled" : outcomes[trace->ending],
                      DURATION(model->time));
    append_date(out, " from ", &trace->reader.identity, 0, "");
    buffer_printf(out, ".\n");
    devices_each (device, model)
        buffer_printf(out, "%s%s %s %s allocated (--at %s), and %s %s reserved.\n",
                      is_gpu(device->index) ? "" : "Its ", device_name(device->index).text, reached,
                      SIZE(device->watermarks[WATERMARK_PEAK].totals.allocated),
                      SECONDS(device->watermarks[WATERMARK_PEAK].time),
                      loss_may_hide_peak(loss) ? "at least" : "at", SIZE(device->peak_reserved));
    if (model->host.resident)
        buffer_printf(out, "Its resident host memory peaked at %s, in samples a second apart.\n",
                      SIZE(model->host.peak_resident));
    if (model->failure_count > 1)
        buffer_printf(out, "%s%" PRIu64 " allocations failed; the first at %s s.\n",
                      loss_may_hide_peak(loss) ? "At least " : "", model->failure_count,
                      SECONDS(model->first_failure ? model->first_failure->profile.time : 0));
    if (trace->damage)
        buffer_printf(out, "Note: %s.\n", trace->damage);
}

/* With `findings`, their GPU comes first, and with them. */
static void append_view(struct buffer *out, const struct subject *subject, const struct view *view,
                        const struct findings *findings, enum loss loss)
{
    char moment[64] = "";
    size_t start = out->count;
    if (view->moment.kind == AT_TIME)
        snprintf(moment, sizeof moment, "at %s s", SECONDS(view->model->time));
    else
        snprintf(moment, sizeof moment, "at the %s", moment_name(view->moment));
    const struct device *judged = findings ? findings->device : NULL;
    if (judged)
        report_run(out, subject, &findings->peak,
                   &(struct run_verdict){&findings->diagnosis, findings->evidence,
                                         judged->peak_reserved, device_room(view->model, judged),
                                         loss});
    vec_each (device, &view->devices) {
        if (judged && device->profile.device == judged->index)
            continue;
        buffer_printf(out, "%s", out->count > start ? "\n" : "");
        struct evidence *evidence = view_evidence(view, device);
        report_profile(out, subject, &device->profile, evidence, moment);
        evidence_free(evidence);
    }
    if (!view->devices.count) {
        buffer_printf(out, "cutrace: the trace shows no GPU memory %s\n", moment);
        append_caveats(out, &view->model->coverage, "Note: ");
    }
}

static void append_lost_failure(struct buffer *out, const struct trace *trace)
{
    const struct summary *lost = lost_failure(trace);
    if (!lost)
        return;
    buffer_printf(out,
                  "cutrace: GPU ALLOCATION FAILED, after the end of what is left of the trace\n");
    append_date(out, "At ", &trace->reader.identity, lost->failure_time, "\n");
    buffer_printf(
        out, "Asked for %s at %s.\nOnly the trace's header has that; the rest is from before.\n\n",
        SIZE(lost->requested), lost->failure_site);
}

void process_text(struct buffer *out, struct trace *trace, const struct moment *asked, bool replays,
                  struct buffer *problem)
{
    struct subject subject = {&trace->reader.identity, &trace->catalog};
    const struct failure *failure = trace->model.last_failure;
    struct moment moment = asked ? *asked : (struct moment){.kind = failure ? AT_OOM : AT_PEAK};
    struct view view = {0};
    struct findings findings;
    findings_gather(&findings, trace);
    bool is_judged = moment.kind == AT_PEAK && findings.device && !failure && !lost_failure(trace);
    append_lost_failure(out, trace);
    if (moment.kind == AT_OOM && failure) {
        report_failure(out, &subject, failure);
        if (replays && is_fragmented(trace))
            append_replay(out, trace);
    } else if (view_open(&view, trace, moment, false, problem)) {
        append_view(out, &subject, &view, is_judged ? &findings : NULL, trace_loss(trace));
    }
    if (!is_judged && !problem->count)
        text_causes(out, &findings.diagnosis, "WARNING");
    if (!problem->count)
        append_outcome(out, trace);
    findings_free(&findings);
    view_free(&view);
}

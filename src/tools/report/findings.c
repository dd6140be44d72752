#include "tools/report/findings.h"

#include "core/analysis/summary.h"

/* Samples of the host are a second apart, and a process that is being killed stalls first. */
#define KILL_WINDOW_NS ((uint64_t)30 * 1000000000)

static struct aftermath aftermath_of(const struct trace *trace)
{
    uint64_t end = trace->reader.identity.start_unix_ns + trace->model.time * 1000;
    uint64_t kill = trace->neighbours_kill_ns;
    return (struct aftermath){
        .ended_abruptly = trace->ending != ENDED_EXIT && trace->ending != ENDED_RUNNING,
        .others_saw_kill = kill && max_u64(kill, end) - min_u64(kill, end) < KILL_WINDOW_NS};
}

/* A leak shows best at the end, unless the program has tidied up by then. */
static void diagnose_end(struct findings *findings, const struct trace *trace, struct run_facts run)
{
    struct profile end;
    profile_take(&end, &trace->model, findings->device, NULL);
    struct evidence *evidence = evidence_take(&trace->model, &end, NULL, NULL);
    struct diagnosis diagnosis;
    run.profile = &end;
    run.evidence = evidence;
    diagnose_run(&diagnosis, &trace->reader.identity, &run);
    if (diagnosis_find(&diagnosis, "leak")) {
        diagnosis_free(&findings->diagnosis);
        findings->diagnosis = diagnosis;
    } else {
        diagnosis_free(&diagnosis);
    }
    evidence_free(evidence);
    profile_free(&end);
}

void findings_gather(struct findings *findings, const struct trace *trace)
{
    const struct model *model = &trace->model;
    struct run_facts run = {.model = model, .aftermath = aftermath_of(trace)};
    *findings = (struct findings){.device = principal_device(model)};
    if (findings->device) {
        const struct watermark *peak = &findings->device->watermarks[WATERMARK_PEAK];
        profile_take(&findings->peak, model, findings->device, peak);
        findings->evidence = evidence_take(model, &findings->peak, peak, NULL);
    }
    /* The failure's own causes say all that, unless the process went on from it. */
    if (findings->device &&
        (!model->last_failure || model->allocations_since_failure > FEW_ALLOCATIONS)) {
        run.profile = &findings->peak;
        run.evidence = findings->evidence;
    }
    diagnose_run(&findings->diagnosis, &trace->reader.identity, &run);
    if (run.evidence)
        diagnose_end(findings, trace, run);
}

void findings_free(struct findings *findings)
{
    diagnosis_free(&findings->diagnosis);
    profile_free(&findings->peak);
    evidence_free(findings->evidence);
}

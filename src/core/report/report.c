#include "core/report/report.h"

#include "core/analysis/summary.h"

static struct report with_sections(struct report report)
{
#define SECTION_ROW(builder, kinds) {builder, kinds},
    static const struct {
        section_builder *add;
        unsigned kinds;
    } contents[] = {SECTIONS(SECTION_ROW)};
    for (size_t i = 0; report.profile && i < COUNT_OF(contents); i++)
        if (contents[i].kinds & report.kind)
            contents[i].add(&report.sections, &report);
    return report;
}

struct report report_of_failure(const struct identity *identity, const struct catalog *catalog,
                                const struct failure *failure)
{
    return with_sections((struct report){.kind = REPORT_FAILURE,
                                         .identity = identity,
                                         .catalog = catalog,
                                         .profile = &failure->profile,
                                         .evidence = failure->evidence,
                                         .diagnosis = diagnose_failure(identity, catalog, failure),
                                         .loss = coverage_loss(&failure->profile.coverage),
                                         .failure = failure});
}

/* A leak shows best at the end, unless the program has tidied up by then. */
static struct diagnosis diagnose_end_or_peak(const struct identity *identity,
                                             const struct run_facts *peak)
{
    const struct model *model = peak->model;
    struct profile last;
    profile_take(&last, model, model->devices[peak->profile->device], NULL);
    struct evidence *evidence = evidence_take(model, &last, NULL, NULL);
    struct diagnosis diagnosis =
        diagnose_run(identity, &(struct run_facts){model, &last, evidence, peak->end});
    evidence_free(evidence);
    profile_free(&last);
    if (diagnosis_find(&diagnosis, "leak"))
        return diagnosis;
    diagnosis_free(&diagnosis);
    return diagnose_run(identity, peak);
}

struct report report_of_run(const struct identity *identity, const struct model *model,
                            struct process_end end, enum loss loss)
{
    struct report report = {REPORT_RUN, identity, model->catalog, .loss = loss};
    struct run_facts run = {.model = model, .end = end};
    const struct device *device = principal_device(model);
    if (device) {
        struct profile *peak = memory_zeroed(sizeof *peak);
        profile_take(peak, model, device, &device->watermarks[WATERMARK_PEAK]);
        report.profile = peak;
        report.evidence = evidence_take(model, peak, &device->watermarks[WATERMARK_PEAK], NULL);
        report.peak_reserved = device->peak_reserved;
        report.room = device_room(model, device);
    }
    /* A failure's own causes say all about the GPU, unless the process went on from it. */
    if (!model->last_failure || model->allocations_since_failure > FEW_ALLOCATIONS) {
        run.profile = report.profile;
        run.evidence = report.evidence;
    }
    report.diagnosis = (run.evidence ? diagnose_end_or_peak : diagnose_run)(identity, &run);
    return with_sections(report);
}

struct report report_of_moment(const struct identity *identity, const struct catalog *catalog,
                               const struct profile *profile, struct evidence *evidence,
                               const char *moment)
{
    struct report report = {REPORT_MOMENT, identity, catalog, profile, .evidence = evidence};
    report.moment = format_short("%s", moment);
    return with_sections(report);
}

void report_free(struct report *report)
{
    if (report->kind != REPORT_FAILURE)
        evidence_free((struct evidence *)report->evidence);
    if (report->kind == REPORT_RUN && report->profile) {
        profile_free((struct profile *)report->profile);
        free((struct profile *)report->profile);
    }
    diagnosis_free(&report->diagnosis);
    sections_free(&report->sections);
}

void report_append(struct buffer *out, const struct report *report)
{
    struct text text = {.plain = *out};
    text_sections(&text, &report->sections);
    *out = text_take_plain(&text);
}

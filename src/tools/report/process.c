#include "tools/report/process.h"

#include "core/report/coverage.h"
#include "core/report/material.h"
#include "tools/whatif/advice.h"

/* Samples of the host are a second apart, and a process that is being killed stalls first. */
#define KILL_WINDOW_NS ((uint64_t)30 * 1000000000)

enum { RANGES_SHOWN = 12 };

static struct process_end end_of(const struct trace *trace)
{
    uint64_t end = trace->reader.identity.start_unix_ns + trace->model.time * 1000;
    uint64_t kill = trace->neighbours_kill_ns;
    return (struct process_end){
        .ended_abruptly = trace->ending != ENDED_EXIT && trace->ending != ENDED_RUNNING,
        .others_saw_kill = kill && max_u64(kill, end) - min_u64(kill, end) < KILL_WINDOW_NS};
}

/* Only the CLI adds this section, since replaying would keep a failing job waiting. */
static void add_replay(section_list *sections, struct trace *trace)
{
    CLEANUP(advice_free) struct advice advice;
    advice_seek(&advice, trace, ADVICE_EVENTS);
    struct section *section = section_add(sections, "Replay");
    text_add(&section->subtitle, ", of the usual allocator settings");
    vec_each (setting, &advice.settings)
        text_add(&section->lines, "    Fits with {%s} to spare: PYTORCH_CUDA_ALLOC_CONF=%s\n",
                 SIZE(setting->margin), buffer_string(&setting->conf));
    if (advice.kind != ADVICE_FITS)
        text_add(&section->lines, "    %s: %s. cutrace whatif tries more.\n",
                 advice.kind == ADVICE_DOES_NOT_FIT   ? "No usual setting fits"
                 : advice.kind == ADVICE_GETS_FURTHER ? "The job only gets further"
                                                      : "No answer",
                 buffer_string(&advice.reason));
}

static struct short_text moment_phrase(const struct view *view)
{
    if (view->moment.kind == AT_TIME)
        return format_short("at %s s", SECONDS(view->model->time));
    return format_short("at the %s", moment_name(view->moment));
}

/* The text of a run with no failure shows the run's report in place of its GPU's peak. */
static bool leads_with_run(const struct process_report *report)
{
    return report->view.moment.kind == AT_PEAK && report->run.profile &&
           !report->trace->model.last_failure && !lost_failure(report->trace);
}

bool process_report_build(struct process_report *report, struct trace *trace,
                          const struct moment *asked, unsigned parts, struct buffer *problem)
{
    const struct identity *identity = &trace->reader.identity;
    const struct model *model = &trace->model;
    struct moment usual = {.kind = model->last_failure ? AT_OOM : AT_PEAK};
    struct view *view = &report->view;
    *report =
        (struct process_report){trace, parts, .view = {asked ? *asked : usual, .model = model}};
    /* A failure has its own profile, so the text needs no reading up to its time. */
    report->has_moment =
        (view->moment.kind == AT_OOM && model->last_failure && !(parts & WITH_EVERY_REPORT)) ||
        view_open(view, trace, view->moment, parts & WITH_BLOCKS, problem);
    report->run = report_of_run(identity, model, end_of(trace), trace_loss(trace));
    if (model->last_failure)
        report->oom = report_of_failure(identity, &trace->catalog, model->last_failure);
    if (model->failure_count > 1 && model->first_failure && parts & WITH_EVERY_REPORT)
        report->first_oom = report_of_failure(identity, &trace->catalog, model->first_failure);
    vec_each (device, &view->devices)
        if (parts & WITH_EVERY_REPORT || !leads_with_run(report) ||
            device->profile.device != report->run.profile->device)
            *vec_push(&report->moments) =
                report_of_moment(identity, &trace->catalog, &device->profile,
                                 view_evidence(view, device), moment_phrase(view).text);
    if (parts & WITH_REPLAY && view->moment.kind == AT_OOM &&
        diagnosis_find(&report->oom.diagnosis, "fragmentation"))
        add_replay(&report->replay, trace);
    return report->has_moment;
}

void process_report_free(struct process_report *report)
{
    report_free(&report->run);
    report_free(&report->oom);
    report_free(&report->first_oom);
    vec_each (moment, &report->moments)
        report_free(moment);
    vec_free(&report->moments);
    sections_free(&report->replay);
    view_free(&report->view);
}

static int highest_first(const void *left, const void *right)
{
    const struct named_range *a = left, *b = right;
    int order = compare_u64(b->peak_allocated, a->peak_allocated);
    return order ? order : strcmp(a->name, b->name);
}

static void add_ranges(section_list *sections, const struct trace *trace)
{
    static const struct table_column columns[] = {{.title = "peak", COLUMN_BYTES, 12},
                                                  {.title = "times", COLUMN_COUNT, 8},
                                                  {.title = "name"}};
    AUTO_FREE VEC(struct named_range) ranges = {0};
    vec_each (range, &trace->model.annotations.names)
        *vec_push(&ranges) = *range;
    if (!ranges.count)
        return;
    vec_sort(&ranges, highest_first);
    struct section *table = table_add(sections, NULL, "Ranges", columns);
    if (loss_may_hide_peak(trace_loss(trace)))
        text_add(&table->subtitle, ": each peaked at least this high");
    for (size_t i = 0; i < ranges.count && i < RANGES_SHOWN; i++) {
        cell_number(table, ranges.items[i].peak_allocated);
        cell_number(table, ranges.items[i].times);
        text_add(cell_text(table), "%s", ranges.items[i].name);
    }
    if (ranges.count > RANGES_SHOWN)
        text_add(&table->lines, "%24s%zu more\n", "", ranges.count - RANGES_SHOWN);
}

static void text_outcome(struct text *out, const struct trace *trace)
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
    bool is_bound = loss_may_hide_peak(trace_loss(trace));
    bool was_running = trace->ending == ENDED_RUNNING && trace->reader.identity.packing.is_packed;
    if (coverage_has(&model->coverage, TROUBLE_SNAPSHOT))
        text_add(out, "The snapshot covers {%s}", DURATION(model->time));
    else
        text_add(out, "The process %s; its trace covers {%s}",
                 was_running ? "was running when it was bundled" : outcomes[trace->ending],
                 DURATION(model->time));
    append_date(&out->plain, " from ", &trace->reader.identity, 0, "");
    text_add(out, ".\n");
    devices_each (device, model) {
        if (device_is_immaterial(model, device->index))
            continue;
        text_add(out, "%s%s %s {%s} allocated (--at %s), and %s {%s} reserved.\n",
                 is_gpu(device->index) ? "" : "Its ", device_name(device->index).text,
                 is_bound ? "reached at least" : "peaked at",
                 SIZE(device->watermarks[WATERMARK_PEAK].totals.allocated),
                 SECONDS(device->watermarks[WATERMARK_PEAK].time), is_bound ? "at least" : "at",
                 SIZE(device->peak_reserved));
    }
    if (model->host.resident)
        text_add(out, "Its resident host memory peaked at {%s}, in samples a second apart.\n",
                 SIZE(model->host.peak_resident));
    if (model->failure_count > 1)
        text_add(out, "%s%" PRIu64 " allocations failed; the first at {%s s}.\n",
                 is_bound ? "At least " : "", model->failure_count,
                 SECONDS(model->first_failure ? model->first_failure->profile.time : 0));
    if (model->failure_count && model->allocations_since_failure > FEW_ALLOCATIONS)
        text_add(out, "It went on after the last failure, and made %" PRIu64 " more allocations.\n",
                 model->allocations_since_failure);
    if (trace->damage)
        text_note(out, "%s.", trace->damage);
}

static void text_lost_failure(struct text *out, const struct trace *trace)
{
    const struct summary *lost = lost_failure(trace);
    if (!lost)
        return;
    text_styled(out, STYLE_ALARM, "cutrace: GPU ALLOCATION FAILED");
    text_add(out, ", after the end of what is left of the trace\n");
    append_date(&out->plain, "At ", &trace->reader.identity, lost->failure_time, "\n");
    text_add(out, "Asked for {%s} at %s.\n", SIZE(lost->requested), lost->failure_site);
    text_add(out, "Only the trace's header has that; the rest is from before.\n\n");
}

static bool has_gpu(const struct view *view)
{
    vec_each (device, &view->devices)
        if (is_gpu(device->profile.device))
            return true;
    return false;
}

void text_process(struct text *out, const struct process_report *report)
{
    const struct view *view = &report->view;
    text_lost_failure(out, report->trace);
    if (!report->has_moment)
        return;
    if (view->moment.kind == AT_OOM) {
        text_sections(out, &report->oom.sections);
    } else if (leads_with_run(report)) {
        text_sections(out, &report->run.sections);
    } else if (!view->devices.count) {
        text_add(out, "cutrace: the trace shows no GPU memory {%s}\n", moment_phrase(view).text);
        text_caveats(out, &view->model->coverage);
    }
    vec_each (moment, &report->moments)
        if (!device_is_immaterial(view->model, moment->profile->device) || !has_gpu(view))
            text_sections(out, &moment->sections);
    text_sections(out, &report->replay);
    CLEANUP(sections_free) section_list closing = {0};
    if (!leads_with_run(report))
        add_causes(&closing, &report->run);
    add_ranges(&closing, report->trace);
    text_outcome(&section_add(&closing, "")->lines, report->trace);
    text_sections(out, &closing);
}

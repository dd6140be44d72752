#include "tools/export/export.h"

#include "core/analysis/summary.h"
#include "core/report/coverage.h"
#include "core/report/subject.h"
#include "tools/common/load.h"
#include "tools/output/file.h"

#include <strings.h>
#include <unistd.h>

const char *const export_format_names[EXPORT_FORMATS] = {"snapshot", "perfetto", "csv"};

static const struct {
    const char *endings[3];
    exporter *write;
    uint64_t many; /* records past which its viewer is likely to struggle */
} formats[EXPORT_FORMATS] = {
    [EXPORT_SNAPSHOT] = {{".pickle", ".pkl"}, export_snapshot, 1000000},
    [EXPORT_PERFETTO] = {{".pftrace", ".perfetto-trace", ".perfetto"}, export_perfetto, 20000000},
    [EXPORT_CSV] = {{".csv"}, export_csv, UINT64_MAX},
};

enum export_format export_format_of_file(const char *name)
{
    const char *ending = strrchr(path_leaf(name), '.');
    for (enum export_format format = 0; ending && format < EXPORT_FORMATS; format++)
        for (size_t i = 0; i < COUNT_OF(formats->endings) && formats[format].endings[i]; i++)
            if (strcasecmp(ending, formats[format].endings[i]) == 0)
                return format;
    return EXPORT_FORMATS;
}

/* A rank that had no OOM goes to its end. */
static uint64_t time_of(const struct model *model, struct moment moment)
{
    const struct device *device = principal_device(model);
    if (moment.kind == AT_OOM && model->last_failure)
        return model->last_failure->profile.time;
    if (moment.kind == AT_PEAK && device)
        return device->watermarks[WATERMARK_PEAK].time;
    return moment.kind == AT_TIME ? moment.time : END_OF_TRACE;
}

/* Says where the trace falls short of the window; false if it cannot show even its end. */
static bool check_window(const struct trace *trace, const char *path, struct window window)
{
    uint64_t earliest = trace_earliest(trace), last = min_u64(window.to, trace->model.time);
    if (window.to < earliest) {
        print_error("%s: the ring holds events only from %s s on, which is after --to", path,
                    SECONDS(earliest));
        return false;
    }
    if (window.from > last)
        print_error("%s: its events end at %s s, before --from", path, SECONDS(last));
    else if (window.from < earliest)
        print_error("%s: the ring has wrapped, and holds events from %s s on", path,
                    SECONDS(earliest));
    return true;
}

/* Adds to `all`, so that the troubles of every rank are noted once. */
static bool export_member(struct export_file *file, const struct member *member,
                          const struct export_options *options, struct coverage *all)
{
    CLEANUP(trace_close) struct trace trace;
    bool is_written = load_member(&trace, member, NULL);
    struct window window = {options->from, time_of(&trace.model, options->to)};
    is_written = is_written && check_window(&trace, member->path, window);
    const char *problem = is_written ? formats[options->format].write(file, &trace, window) : NULL;
    if (problem)
        print_error("%s: %s", member->path, problem);
    else if (is_written && options->to.kind == AT_OOM && !trace.model.last_failure)
        print_error("%s: it %s, so it is written to its end", member->path,
                    trace_loss(&trace) ? "has no failure on record" : "had no OOM");
    warn_of_damage(&trace, member);
    all->troubles |= trace.model.coverage.troubles;
    all->lost += trace.model.coverage.lost;
    all->mismatches += trace.model.coverage.mismatches;
    return is_written && !problem;
}

static const struct member *choose_one(struct job *job)
{
    if (job->members.count == 1)
        return job->members.items;
    const struct member *member = load_principal(job);
    print_error("a snapshot holds one process of the %zu: this is %s, %s. %s takes another",
                job->members.count, process_name(&member->identity).text,
                member->summary.failures ? "the first to fail" : "with the highest peak",
                member_option(job));
    return member;
}

static void print_notes(const struct export_file *file, enum export_format format,
                        const struct coverage *all)
{
    CLEANUP(text_free) struct text notes = {0};
    text_caveats(&notes, all);
    if (file->records > formats[format].many)
        text_add(&notes,
                 "Note: %" PRIu64 " records may be too many for a viewer; --from and --to "
                 "take a part.\n",
                 file->records);
    print_complaints(&notes.plain);
}

int export_command(struct job *job, const struct export_options *options)
{
    struct output_file output;
    if (!output_open(&output, options->output, is_input_file(options->output)))
        return EXIT_BAD_INPUT;
    struct export_file file = {.stream = output.stream};
    struct coverage all = {0};
    bool takes_one = options->format == EXPORT_SNAPSHOT, is_whole = true;
    const struct member *members = takes_one ? choose_one(job) : job->members.items;
    size_t count = takes_one ? 1 : job->members.count;
    for (size_t i = 0; is_whole && i < count && !ferror(output.stream); i++) {
        if (!isatty(fileno(output.stream)))
            progress_show("exporting traces", i, count);
        is_whole = export_member(&file, &members[i], options, &all);
    }
    progress_end();
    is_whole = output_close(&output, is_whole);
    if (is_whole)
        print_notes(&file, options->format, &all);
    hash_clear(&file.pids);
    return is_whole ? EXIT_DONE : EXIT_BAD_INPUT;
}

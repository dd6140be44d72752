#include "tools/export/export.h"
#include "base/units.h"
#include "cli/cli.h"
#include "core/analysis/summary.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/input/view.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

static const struct format {
    const char *name, *endings[3];
    exporter *write;
    bool is_text, takes_one;
    uint64_t many; /* records past which its viewer is likely to struggle */
} formats[] = {
    {"snapshot", {".pickle", ".pkl"}, export_snapshot, .takes_one = true, .many = 1000000},
    {"perfetto", {".pftrace", ".perfetto-trace", ".perfetto"}, export_perfetto, .many = 20000000},
    {"csv", {".csv"}, export_csv, .is_text = true, .many = UINT64_MAX},
};

struct export_options {
    const struct format *format;
    const char *output;
    uint64_t from;
    struct moment to;
};

static const struct format *format_named(const char *name)
{
    const char *names[COUNT_OF(formats)];
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        names[i] = formats[i].name;
    return &formats[cli_choice("--format", name, names, COUNT_OF(names))];
}

static const struct format *format_of_file(const char *name)
{
    const char *ending = strrchr(path_leaf(name), '.');
    for (const struct format *format = formats; format < formats + COUNT_OF(formats); format++)
        for (size_t i = 0; ending && i < COUNT_OF(format->endings); i++)
            if (format->endings[i] && strcasecmp(ending, format->endings[i]) == 0)
                return format;
    return NULL;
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
        cli_error("%s: the ring holds events only from %s s on, which is after --to", path,
                  SECONDS(earliest));
        return false;
    }
    if (window.from > last)
        cli_error("%s: its events end at %s s, before --from", path, SECONDS(last));
    else if (window.from < earliest)
        cli_error("%s: the ring has wrapped, and holds events from %s s on", path,
                  SECONDS(earliest));
    return true;
}

/* Adds to `all`, so that the troubles of every rank are told once. */
static bool export_member(struct export_file *file, const struct member *member,
                          const struct export_options *options, struct coverage *all)
{
    struct trace trace;
    bool is_written = cli_load(&trace, member, NULL);
    struct window window = {options->from, time_of(&trace.model, options->to)};
    is_written = is_written && check_window(&trace, member->path, window);
    const char *problem = is_written ? options->format->write(file, &trace, window) : NULL;
    if (problem)
        cli_error("%s: %s", member->path, problem);
    else if (is_written && options->to.kind == AT_OOM && !trace.model.last_failure)
        cli_error("%s: it %s, so it is written to its end", member->path,
                  trace_loss(&trace) ? "has no failure on record" : "had no OOM");
    cli_warn_of_damage(&trace, member);
    all->troubles |= trace.model.coverage.troubles;
    all->lost += trace.model.coverage.lost;
    all->mismatches += trace.model.coverage.mismatches;
    trace_close(&trace);
    return is_written && !problem;
}

static const struct member *choose_one(struct job *job)
{
    if (job->members.count == 1)
        return job->members.items;
    progress_show("reading the ranks", 0, 0);
    job_refresh(job);
    const struct member *member = job_principal(job);
    struct buffer name = {0};
    append_process(&name, &member->identity);
    cli_error("a snapshot holds one process of the %zu: this is %s, %s. %s takes another",
              job->members.count, buffer_string(&name),
              member->summary.failures ? "the first to fail" : "with the highest peak",
              cli_member_option(job));
    vec_free(&name);
    return member;
}

static void print_notes(const struct export_file *file, const struct format *format,
                        const struct coverage *all)
{
    struct buffer notes = {0};
    append_caveats(&notes, all, "Note: ");
    if (file->records > format->many)
        buffer_printf(&notes,
                      "Note: %" PRIu64 " records may be too many for a viewer; --from and --to "
                      "take a part.\n",
                      file->records);
    fputs(buffer_string(&notes), stderr);
    vec_free(&notes);
}

/* A file that lacked a rank would mislead, so any failure leaves none. */
static int export_job(struct job *job, const struct export_options *options)
{
    struct output_file output;
    if (!output_open(&output, options->output))
        return EXIT_BAD_INPUT;
    struct export_file file = {.stream = output.stream};
    struct coverage all = {0};
    bool takes_one = options->format->takes_one, is_whole = true;
    const struct member *members = takes_one ? choose_one(job) : job->members.items;
    size_t count = takes_one ? 1 : job->members.count;
    for (size_t i = 0; is_whole && i < count && !ferror(output.stream); i++) {
        if (!isatty(fileno(output.stream)))
            progress_show("exporting traces", i, count);
        is_whole = export_member(&file, &members[i], options, &all);
    }
    progress_end();
    is_whole = is_whole && output_commit(&output);
    output_discard(&output);
    if (is_whole)
        print_notes(&file, options->format, &all);
    hash_clear(&file.pids);
    return is_whole ? EXIT_DONE : EXIT_BAD_INPUT;
}

/* Returns NULL, or what is wrong with them. */
static const char *complete_options(struct export_options *options)
{
    if (!options->output)
        return "export needs -o FILE, or -o - for stdout; see cutrace export --help";
    if (!options->format && !(options->format = format_of_file(options->output)))
        return "give --format snapshot, perfetto or csv, or a FILE that ends in .pickle, .pftrace "
               "or .csv";
    if (!options->format->is_text && strcmp(options->output, "-") == 0 && isatty(STDOUT_FILENO))
        return "that format is not for a terminal; give -o FILE";
    if (options->to.kind == AT_TIME && options->to.time < options->from)
        return "--to is before --from";
    return NULL;
}

static int run(int argc, char **argv)
{
    enum { OPTION_FORMAT = OPTION_OWN, OPTION_FROM, OPTION_TO };
    static const char *const moments[] = {"oom", "peak", "end"};
    static const struct option table[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"from", required_argument, NULL, OPTION_FROM},
        {"to", required_argument, NULL, OPTION_TO},
        JOB_OPTIONS,
        {0},
    };
    struct export_options options = {.to.kind = AT_END};
    struct job_request request = {.rank = UNKNOWN};
    for (int option;
         (option = cli_next_option(&export_command, argc, argv, ":ho:", table)) != -1;) {
        if (option == 'o')
            options.output = optarg;
        else if (option < OPTION_OWN)
            cli_job_option(&request, option);
        else if (option == OPTION_FORMAT)
            options.format = format_named(optarg);
        else if (option == OPTION_FROM && !parse_duration(optarg, &options.from))
            return cli_bad_value("--from", "a time such as 12.5 or 3min", optarg, NULL, 0);
        else if (option == OPTION_TO && !moment_parse(optarg, &options.to))
            return cli_bad_value("--to", "oom, peak, end or a time such as 12.5", optarg, moments,
                                 COUNT_OF(moments));
    }
    const char *mistake = complete_options(&options);
    if (mistake)
        return cli_error("%s", mistake);
    struct job job;
    int status =
        cli_find_job(&job, &request, argc, argv) ? export_job(&job, &options) : EXIT_BAD_INPUT;
    job_free(&job);
    return status;
}

const struct command export_command = {
    "export",
    "write a job for PyTorch's viewer, Perfetto or DuckDB",
    "usage: cutrace export [PATH] --format FORMAT -o FILE [options]\n"
    "\n"
    "Writes the events that the ring holds in another tool's format. A snapshot is\n"
    "for PyTorch's memory_viz, and holds one rank: the first to fail, or else the\n"
    "one with the highest peak. A Perfetto trace and a CSV table hold every rank.\n"
    "\n"
    "  --format snapshot|perfetto|csv\n"
    "               the default follows FILE's ending: .pickle, .pftrace or .csv\n"
    "  -o, --output FILE\n"
    "               where to write; - is stdout\n"
    "  --from TIME  start this many seconds into the trace\n"
    "  --to oom|peak|end|TIME\n"
    "               stop there; a snapshot then shows the blocks of that moment\n" JOB_OPTIONS_HELP
    "\n"
    "example: cutrace export --format snapshot --to oom -o oom.pickle\n"
    "example: cutrace export --format csv -o events.csv\n",
    run,
};

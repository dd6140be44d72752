/* Every command and option. Each command has three things here: the variables that receive its
 * options, the table of those options, and a function that checks them and calls the tool. */
#include "cli/cli.h"

#include "base/units.h"
#include "tools/bundle/bundle.h"
#include "tools/common/load.h"
#include "tools/diff/diff.h"
#include "tools/doctor/doctor.h"
#include "tools/export/export.h"
#include "tools/fit/fit.h"
#include "tools/html/page.h"
#include "tools/input/file_names.h"
#include "tools/output/file.h"
#include "tools/report/command.h"
#include "tools/run/command.h"
#include "tools/top/top.h"
#include "tools/trials/trials.h"
#include "tools/whatif/whatif.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

_Noreturn void memory_exhausted(void)
{
    fputs("cutrace: out of memory\n", stderr);
    exit(EXIT_BAD_INPUT);
}

/* What several commands share */

static struct job_request request = {.rank = UNKNOWN};
static struct job job; /* it lasts until the process ends */
static bool json;

static const char *const moment_words[] = {"oom", "peak", "end"};

static bool parse_whole_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end;
}

/* clang-format off */
#define WORDS(array) .words = (array), .word_count = COUNT_OF(array)

#define RANK_OPTION                                                                      \
    {"rank", "N", "only this rank", .number = &request.rank, .parse = parse_whole_number, \
     .most = INT32_MAX, .takes = "a number from 0 up"}

#define JOB_OPTIONS                                                                              \
    RANK_OPTION,                                                                                 \
    {"pid", "N", "only this process, for workers that have no rank", .number = &request.pid,     \
     .parse = parse_whole_number, .least = 1, .most = INT32_MAX, .takes = "a number from 1 up"}, \
    {"job", "NAME", "this job in the folder, not the newest", .text = &request.name}

/* A bare 80 is far more likely to mean GiB than bytes, so it is refused. */
#define CAPACITY_OPTION(variable)                                                     \
    {"capacity", "SIZE", "the memory of the whole GPU, such as 80G", .number = &(variable), \
     .parse = parse_size, .least = MIB, .most = LARGEST_SIZE,                         \
     .takes = "a size from 1M to 256T, such as 80G"}
/* clang-format on */

static const char path_help[] =
    "PATH is a trace or its .oom.txt, a bundle, a PyTorch snapshot, or a folder, zip or tar of "
    "them. A file may be compressed, and - is standard input. The default is $CUTRACE_DIR, or "
    "./cutrace-out.";

static bool take_path(char **operands)
{
    if (operands[0] && operands[1]) {
        print_error("give one PATH; a folder stands for all the ranks in it");
        return false;
    }
    request.path = operands[0];
    if (!request.path) {
        char *folder = trace_folder_setting(NULL), *own = trace_folder_of_own(folder);
        bool has_own = own && access(own, F_OK) == 0;
        request.path = has_own ? own : folder;
        free(has_own ? folder : own);
    }
    return true;
}

static bool open_job(char **operands)
{
    return take_path(operands) && load_job(&job, &request);
}

static bool is_terminal(const char *output)
{
    return strcmp(output, "-") == 0 && isatty(STDOUT_FILENO);
}

/* run and lib-path */

static const struct cli_option run_table[] = {
    {"dir", "FOLDER", "where traces and reports go (CUTRACE_DIR; ./cutrace-out)",
     .variable = "CUTRACE_DIR"},
    {"size", "SIZE", "the most that one trace may take (CUTRACE_SIZE; 64M)",
     .variable = "CUTRACE_SIZE"},
    {"off", "PARTS", "any of driver,tensor,native,python,nvml,holders (CUTRACE_OFF)",
     .variable = "CUTRACE_OFF", WORDS(part_names)},
    {"job", "NAME", "the name that groups processes into a job (CUTRACE_JOB)",
     .variable = "CUTRACE_JOB"},
    {"own-code", "NAMES", "packages or folders that are yours (CUTRACE_OWN_CODE)",
     .variable = "CUTRACE_OWN_CODE"},
    {0},
};

static int start_run(char **operands)
{
    if (!*operands)
        return print_error("run needs a command, as in: cutrace run -- python train.py");
    return run_command(operands);
}

static int start_lib_path(char **operands)
{
    if (*operands)
        return print_error("lib-path takes no argument; see cutrace lib-path --help");
    return lib_path_command();
}

/* report */

static struct {
    const struct moment *moment; /* NULL without --at */
    const char *html;
    bool blocks;
} report;

static bool read_at(const char *value)
{
    static struct moment moment;
    report.moment = &moment;
    return moment_parse(value, &moment);
}

static const struct cli_option report_table[] = {
    {"at", "MOMENT", "oom, peak, end, or seconds since the first event", .read = read_at,
     .takes = "oom, peak, end or seconds such as 12.5", WORDS(moment_words)},
    {"html", "FILE", "write an interactive page, which needs no network", .text = &report.html},
    {"json", NULL, "every rank in full, as JSON; live figures are at the end unless --at",
     .flag = &json},
    {"blocks", NULL, "with --json, the map of every segment and block", .flag = &report.blocks},
    JOB_OPTIONS,
    {0},
};

static int write_page(void)
{
    struct page_options page = {.moment = report.moment, .progress = progress_show};
    struct buffer complaints = {0};
    struct output_file file;
    if (!output_open(&file, report.html, is_input_file(report.html)))
        return EXIT_BAD_INPUT;
    bool written = page_write(file.stream, &job, &page, &complaints);
    print_complaints(&complaints);
    return output_close(&file, written) ? EXIT_DONE : EXIT_BAD_INPUT;
}

static int start_report(char **operands)
{
    const char *html = report.html;
    if (report.blocks && !json)
        return print_error("--blocks goes with --json");
    if (json && html)
        return print_error("give --json or --html, not both");
    /* Someone who takes --html for a switch, as --json is, would replace the file to be read. */
    if (html && !ends_with(html, TRACE_SUFFIX) &&
        (name_kind(html) != NAME_OTHER || name_report_suffix(html)))
        return print_error(
            "--html takes the file to write, as in: cutrace report %s --html page.html", html);
    if (!open_job(operands))
        return EXIT_BAD_INPUT;
    if (json)
        return report_json_command(&job, report.moment, report.blocks);
    return html ? write_page() : report_text_command(&job, report.moment);
}

/* timeline */

static bool csv;

static const struct cli_option timeline_table[] = {
    {"json", NULL, "the rows of every rank, as JSON", .flag = &json},
    {"csv", NULL, "the same, as CSV", .flag = &csv},
    JOB_OPTIONS,
    {0},
};

static int start_timeline(char **operands)
{
    enum timeline_form form = json ? TIMELINE_JSON : csv ? TIMELINE_CSV : TIMELINE_CHART;
    if (json && csv)
        return print_error("give --json or --csv, not both");
    return open_job(operands) ? timeline_command(&job, form) : EXIT_BAD_INPUT;
}

/* top */

static bool once;
static uint64_t interval_us = 2000000;

static const struct cli_option top_table[] = {
    {"once", NULL, "print one frame, and exit", .flag = &once},
    {"interval", "TIME", "between frames (2 seconds)", .number = &interval_us,
     .parse = parse_duration, .least = 10000, .most = INT64_MAX,
     .takes = "a time from 10ms up, such as 5 or 1min"},
    JOB_OPTIONS,
    {0},
};

static int start_top(char **operands)
{
    return take_path(operands) ? top_command(&request, interval_us, once) : EXIT_BAD_INPUT;
}

/* whatif */

static struct whatif_options whatif;

static bool read_conf(const char *value)
{
    AUTO_FREE struct buffer problem = {0};
    bool is_valid = conf_parse(vec_push(&whatif.confs), value, &problem);
    if (!is_valid)
        print_error("--conf: %s", buffer_string(&problem));
    return is_valid;
}

static const struct cli_option whatif_table[] = {
    {"conf", "SETTINGS",
     "as in PYTORCH_CUDA_ALLOC_CONF, in place of the recorded ones; give it again to compare "
     "several",
     .read = read_conf},
    CAPACITY_OPTION(whatif.capacity),
    {"json", NULL, "the same as JSON", .flag = &whatif.json},
    JOB_OPTIONS,
    {0},
};

static int start_whatif(char **operands)
{
    return open_job(operands) ? whatif_command(&job, &whatif) : EXIT_BAD_INPUT;
}

/* fit */

static struct fit_options fit;

static bool read_sizes(const char *value)
{
    return fit_read_sizes(&fit, value);
}

static const struct cli_option fit_table[] = {
    {"sizes", "A,B,C", "three small sizes to try (2,3,4), or four for a length",
     .read = read_sizes},
    {"at", "N", "also give the peak at this size", .number = &fit.at, .parse = parse_whole_number,
     .least = 1, .most = LARGEST_JOB_SIZE, .takes = "a size from 1 up, such as 64"},
    CAPACITY_OPTION(fit.capacity),
    {"steps", "N", "stop each run after this many passes, to take in what comes later",
     .number = &fit.steps, .parse = parse_whole_number, .least = 2, .most = INT32_MAX,
     .takes = "a number from 2 up"},
    {"json", NULL, "the same as JSON", .flag = &fit.json},
    RANK_OPTION,
    {0},
};

static int start_fit(char **operands)
{
    fit.has_command = strcmp(operands[-1], "--") == 0;
    fit.request = request;
    return fit_command(&fit, operands);
}

/* diff */

static struct diff_options diff = {.max_growth = UNKNOWN};

static bool refuse_pid(const char *value UNUSED)
{
    print_error("two runs share no pid; name the two traces instead");
    return false;
}

static const struct cli_option diff_table[] = {
    {"max-growth", "SIZE",
     "exit with 1 if a GPU's peak grew by more than SIZE or AFTER ran out of memory, and with 2 if "
     "the traces cannot tell",
     .number = &diff.max_growth, .parse = parse_size, .takes = "a size such as 0, 200M or 1.5G"},
    {"as-recorded", NULL,
     "with --max-growth, judge the peaks even of runs that were killed, ran out of memory or have "
     "damaged traces",
     .flag = &diff.as_recorded},
    {"json", NULL, "every rank and function, as JSON", .flag = &diff.json},
    RANK_OPTION,
    {"job", "NAME", "this job in both folders; --before-job and --after-job choose for one",
     .text = &request.name},
    {"before-job", "NAME", .text = &diff.requests[BEFORE].name},
    {"after-job", "NAME", .text = &diff.requests[AFTER].name},
    {"pid", "N", .is_hidden = true, .read = refuse_pid},
    {0},
};

static int start_diff(char **operands)
{
    if (!operands[0] || !operands[1] || operands[2])
        return print_error("give two paths, BEFORE and AFTER; see cutrace diff --help");
    if (diff.as_recorded && diff.max_growth == UNKNOWN)
        return print_error("--as-recorded goes with --max-growth");
    for (enum side side = BEFORE; side < SIDES; side++) {
        const char *name = diff.requests[side].name;
        diff.requests[side] = (struct job_request){
            .path = operands[side], .name = name ? name : request.name, .rank = request.rank};
    }
    return diff_command(&diff);
}

/* bundle */

#define BUNDLE_NAME "cutrace-bundle.zip"

static struct bundle_options bundle = {.output = BUNDLE_NAME, .most_bytes = 20 * MIB};
static bool hash_names, no_redact;

static const struct cli_option bundle_table[] = {
    {"output", "FILE", "where to write; the default is " BUNDLE_NAME, 'o', .text = &bundle.output},
    {"hash-names", NULL, "also hide your own file, function and package names",
     .flag = &hash_names},
    {"no-redact", NULL, "remove nothing, for someone you trust", .flag = &no_redact},
    {"max-size", "SIZE", "the default is 20M; GitHub takes 25 MB", .number = &bundle.most_bytes,
     .parse = parse_size, .least = MIB, .most = 4 * GIB, .takes = "a size from 1M to 4G"},
    JOB_OPTIONS,
    {0},
};

static int start_bundle(char **operands)
{
    if (hash_names && no_redact)
        return print_error("--hash-names and --no-redact contradict each other");
    if (is_terminal(bundle.output))
        return print_error("a zip is not for a terminal; redirect it, or give -o a file");
    bundle.privacy = hash_names ? PRIVACY_HASHED : no_redact ? PRIVACY_NONE : PRIVACY_REDACTED;
    return take_path(operands) ? bundle_command(&request, &bundle) : EXIT_BAD_INPUT;
}

/* export */

static struct export_options export = {.format = EXPORT_FORMATS, .to.kind = AT_END};

static bool read_format(const char *value)
{
    for (export.format = 0; export.format < EXPORT_FORMATS; export.format++)
        if (strcasecmp(value, export_format_names[export.format]) == 0)
            return true;
    return false;
}

static bool read_to(const char *value)
{
    return moment_parse(value, &export.to);
}

static const struct cli_option export_table[] = {
    {"format", "snapshot|perfetto|csv",
     "the default follows FILE's ending: .pickle, .pftrace or .csv", .read = read_format,
     .takes = "snapshot, perfetto or csv", WORDS(export_format_names)},
    {"output", "FILE", "where to write; - is stdout", 'o', .text = &export.output},
    {"from", "TIME", "start this many seconds into the trace", .number = &export.from,
     .parse = parse_duration, .takes = "a time such as 12.5 or 3min"},
    {"to", "oom|peak|end|TIME", "stop there; a snapshot then shows the blocks of that moment",
     .read = read_to, .takes = "oom, peak, end or a time such as 12.5", WORDS(moment_words)},
    JOB_OPTIONS,
    {0},
};

static int start_export(char **operands)
{
    if (!export.output)
        return print_error("export needs -o FILE, or -o - for stdout; see cutrace export --help");
    if (export.format == EXPORT_FORMATS)
        export.format = export_format_of_file(export.output);
    if (export.format == EXPORT_FORMATS)
        return print_error("give --format snapshot, perfetto or csv, or a FILE that ends in "
                           ".pickle, .pftrace or .csv");
    if (export.format != EXPORT_CSV && is_terminal(export.output))
        return print_error("that format is not for a terminal; give -o FILE");
    if (export.to.kind == AT_TIME && export.to.time < export.from)
        return print_error("--to is before --from");
    return open_job(operands) ? export_command(&job, &export) : EXIT_BAD_INPUT;
}

/* doctor */

static uint64_t timeout_us = 120000000;
static bool probe_driver;

static const struct cli_option doctor_table[] = {
    {"timeout", "TIME", "how long each try may take (120 seconds)", .number = &timeout_us,
     .parse = parse_duration, .least = 1, .takes = "a time such as 30 or 5min"},
    {"probe-driver", .is_hidden = true, .flag = &probe_driver},
    {0},
};

static int start_doctor(char **operands)
{
    if (operands[0] && operands[1])
        return print_error("doctor takes one PYTHON at most; see cutrace doctor --help");
    return probe_driver ? doctor_probe_driver() : doctor_command(*operands, timeout_us);
}

const struct command commands[] = {
    {"run", "run a command with the recorder preloaded", "run [options] -- COMMAND...",
     .before = {"Becomes COMMAND, so its signals and exit status are its own."},
     .examples = {"run -- accelerate launch train.py"}, .options = run_table,
     .starts_program = true, .run = start_run},
    {"report", "show what was alive at the OOM, the peak or any other moment",
     "report [PATH] [options]",
     .before = {"Shows the last OOM, or the peak if there was none. For a job of several ranks it "
                "shows a row for each, and the first to fail in full."},
     .after = path_help,
     .examples = {"report cutrace-out --rank 3 --at peak", "report cutrace-out --html report.html"},
     .options = report_table, .run = start_report},
    {"timeline", "chart memory and fragmentation over the run", "timeline [PATH] [options]",
     .before =
         {"Charts allocated, reserved and stranded memory and the largest hole, with the peak and "
          "the OOMs marked. For a job of several ranks it charts the first to fail."},
     .after = path_help, .examples = {"timeline --csv > memory.csv"}, .options = timeline_table,
     .run = start_timeline},
    {"top", "watch a running job's memory, headroom, trend and growing sites",
     "top [PATH] [options]",
     .before = {"Shows a row for each rank and GPU, and the sites of the selected rank. Headroom "
                "is what the GPU has left beyond the peak of the recent steps. The trend is that "
                "of the least that each step had allocated.",
                "The arrow keys, Page Up, Page Down, Home and End select a rank, s sorts by peak "
                "or by rank, and q quits. When the output is no terminal, it prints one plain "
                "frame after another until the job ends."},
     .after = path_help, .examples = {"top", "top cutrace-out --interval 1min > memory.log"},
     .options = top_table, .run = start_top},
    {"whatif", "replay a PyTorch job under other allocator settings or another capacity",
     "whatif [PATH] [options]",
     .before =
         {"Replays the trace through a model of PyTorch's caching allocator, up to its last "
          "OOM or its end, and answers fits, gets further, does not fit or uncertain. It only "
          "gets further if it passes the failed request with more still to come, as in a "
          "first step. With no --conf it "
          "tries the usual settings. For a job of several ranks it takes the first to fail."},
     .after = path_help, .examples = {"whatif cutrace-out --conf expandable_segments:True"},
     .options = whatif_table, .run = start_whatif},
    {"fit", "find the largest batch size or length that fits, from a few short runs",
     "fit [options] -- COMMAND...",
     .before = {"Runs COMMAND at each size, with the size in place of " SIZE_PLACEHOLDER
                ", and stops it after a few steps. It fits a curve to each block's size, and "
                "replays the larger requests through a model of PyTorch's caching allocator."},
     .after = "In place of a command, give the folder that an earlier fit has left, or your own "
              "traces: one PATH for each of --sizes, in the same order.",
     .examples = {"fit --sizes 2,3,4 -- python train.py --batch-size " SIZE_PLACEHOLDER,
                  "fit --sizes 2,3,4 --capacity 80G out-2 out-3 out-4"},
     .options = fit_table, .placeholder = SIZE_PLACEHOLDER, .run = start_fit},
    {"diff", "compare two runs at their peaks, by function", "diff BEFORE AFTER [options]",
     .before =
         {"Shows which functions hold more or less at the peak, and which packages and settings "
          "changed. Each path is a trace or its .oom.txt, a bundle, a PyTorch snapshot, or a "
          "folder, zip or tar of them, which means its newest job. A file may be compressed, and - "
          "is standard input. One folder given twice means its newest job and the one before."},
     .examples = {"diff main-out branch-out --max-growth 200M"}, .options = diff_table,
     .run = start_diff},
    {"bundle", "pack a job into one redacted zip, to attach to a bug report",
     "bundle [PATH] [options]",
     .before = {"Writes one zip with the job's traces, its reports, and Markdown to paste into a "
                "bug report. Folders, user and host names and GPU UUIDs are removed. To fit, it "
                "drops old events and healthy ranks' detail first. Every command opens it."},
     .after = path_help, .examples = {"bundle cutrace-out -o oom.zip"}, .options = bundle_table,
     .run = start_bundle},
    {"export", "write a job for PyTorch's viewer, Perfetto or DuckDB",
     "export [PATH] --format FORMAT -o FILE [options]",
     .before = {"Writes the events that the ring holds in another tool's format. A snapshot is for "
                "PyTorch's memory_viz, and holds one rank: the first to fail, or else the one with "
                "the highest peak. A Perfetto trace and a CSV table hold every rank."},
     .after = path_help,
     .examples = {"export --format snapshot --to oom -o oom.pickle",
                  "export --format csv -o events.csv"},
     .options = export_table, .run = start_export},
    {"doctor", "say what will be recorded here, and how to fix what will not",
     "doctor [--timeout TIME] [PYTHON]",
     .before = {"Tries the driver, Python and PyTorch under the recorder, with this environment's "
                "settings. Each try briefly takes a CUDA context and a few MiB on the first "
                "visible GPU."},
     .after = "PYTHON is the interpreter that your job uses; the default is python3, or else "
              "python. The exit status is 0 whatever it finds.",
     .examples = {"doctor .venv/bin/python"}, .options = doctor_table, .run = start_doctor},
    {"lib-path", "print the recorder's path, for LD_PRELOAD", "lib-path",
     .before =
         {"Prints the full path of the libcutrace.so that came with this program. Use it where you "
          "can set a job's variables but cannot put cutrace run before its command."},
     .examples = {"lib-path"}, .options = (const struct cli_option[]){{0}}, .run = start_lib_path},
    {0},
};

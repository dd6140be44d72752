#include "base/units.h"
#include "cli/cli.h"
#include "cli/report_text.h"
#include "tools/html/page.h"
#include "tools/input/file_names.h"
#include "tools/report/json.h"

#include <inttypes.h>
#include <time.h>
#include <unistd.h>

struct report_options {
    bool json, blocks, has_moment;
    struct moment moment;
    const char *html;
};

/* Only for a terminal: text that is kept would soon have it wrong. */
static void append_age(struct buffer *out, const struct job *job)
{
    uint64_t last = 0;
    vec_each (member, &job->members) {
        const struct identity *identity = &member->identity;
        if (member->ending == ENDED_RUNNING && !identity->packing.is_packed)
            return;
        if (identity->start_unix_ns)
            last = max_u64(last,
                           identity->start_unix_ns / 1000000000 + member->summary.time / 1000000);
    }
    uint64_t hours = last ? minus_or_zero((uint64_t)time(NULL), last) / 3600 : 0;
    uint64_t count = hours < 48 ? hours : hours / 24;
    if (count)
        buffer_printf(out, "This run was recorded %" PRIu64 " %s%s ago.\n", count,
                      hours < 48 ? "hour" : "day", plural(count));
}

static int print_text(struct job *job, const struct report_options *options)
{
    struct buffer text = {0};
    int status = report_text(&text, job, options->has_moment ? &options->moment : NULL);
    if (status == EXIT_DONE && isatty(STDOUT_FILENO))
        append_age(&text, job);
    cli_print(&text);
    return status;
}

static bool add_process(struct json_stream *stream, const struct member *member,
                        const struct report_options *options)
{
    struct trace trace;
    struct view view = {0};
    struct buffer problem = {0};
    bool shown = cli_load(&trace, member, NULL);
    struct moment moment = options->has_moment ? options->moment : (struct moment){.kind = AT_END};
    if (moment.kind == AT_OOM && !trace.model.last_failure)
        moment.kind = AT_END; /* one healthy rank must not fail the whole job's document */
    shown = shown && view_open(&view, &trace, moment, options->blocks, &problem);
    if (shown)
        json_stream_add(stream, json_process(&trace, &view, options->blocks));
    if (problem.count)
        cli_error("%s: %s", member->path, buffer_string(&problem));
    cli_warn_of_damage(&trace, member);
    vec_free(&problem);
    view_free(&view);
    trace_close(&trace);
    return shown;
}

static int print_json(struct job *job, const struct report_options *options)
{
    struct json_stream stream = {stdout, "processes", 0};
    int status = EXIT_DONE;
    vec_each (member, &job->members)
        if (!add_process(&stream, member, options))
            status = EXIT_BAD_INPUT;
    if (stream.count)
        json_stream_end(&stream, NULL);
    return status;
}

static int write_page(struct job *job, const struct report_options *options)
{
    struct page_options page = {.moment = options->has_moment ? &options->moment : NULL,
                                .progress = progress_show};
    struct buffer complaints = {0};
    struct output_file file;
    if (!output_open(&file, options->html))
        return EXIT_BAD_INPUT;
    bool written = page_write(file.stream, job, &page, &complaints);
    progress_end();
    fputs(buffer_string(&complaints), stderr);
    vec_free(&complaints);
    written = written && output_commit(&file);
    output_discard(&file);
    return written ? EXIT_DONE : EXIT_BAD_INPUT;
}

static int run(int argc, char **argv)
{
    enum { OPTION_JSON = OPTION_OWN, OPTION_BLOCKS, OPTION_AT, OPTION_HTML };
    static const struct option table[] = {
        {"json", no_argument, NULL, OPTION_JSON},
        {"blocks", no_argument, NULL, OPTION_BLOCKS},
        {"at", required_argument, NULL, OPTION_AT},
        {"html", required_argument, NULL, OPTION_HTML},
        JOB_OPTIONS,
        {0},
    };
    struct report_options options = {0};
    struct job_request request = {.rank = UNKNOWN};
    for (int option; (option = cli_next_option(&report_command, argc, argv, ":h", table)) != -1;) {
        options.json |= option == OPTION_JSON;
        options.blocks |= option == OPTION_BLOCKS;
        options.has_moment |= option == OPTION_AT;
        options.html = option == OPTION_HTML ? optarg : options.html;
        if (option == OPTION_AT && !moment_parse(optarg, &options.moment))
            return cli_bad_value("--at", "oom, peak, end or seconds such as 12.5", optarg,
                                 (const char *[]){"oom", "peak", "end"}, AT_TIME);
        if (option < OPTION_OWN)
            cli_job_option(&request, option);
    }
    if (options.blocks && !options.json)
        return cli_error("--blocks goes with --json");
    if (options.json && options.html)
        return cli_error("give --json or --html, not both");
    /* Taken for a switch, as --json is, it would replace the file that was meant to be read. */
    if (options.html && !ends_with(options.html, TRACE_SUFFIX) &&
        (name_kind(options.html) != NAME_OTHER || name_report_suffix(options.html)))
        return cli_error(
            "--html takes the file to write, as in: cutrace report %s --html page.html",
            options.html);
    struct job job;
    int status = EXIT_BAD_INPUT;
    if (cli_find_job(&job, &request, argc, argv))
        status = (options.html   ? write_page
                  : options.json ? print_json
                                 : print_text)(&job, &options);
    job_free(&job);
    return status;
}

const struct command report_command = {
    "report",
    "show what was alive at the OOM, the peak or any other moment",
    "usage: cutrace report [PATH] [options]\n"
    "\n"
    "Shows the last OOM, or the peak if there was none. For a job of several ranks it\n"
    "shows a row for each, and the first to fail in full.\n"
    "\n"
    "  --at MOMENT  oom, peak, end, or seconds since the first event\n"
    "  --html FILE  write an interactive page, which needs no network\n"
    "  --json       every rank in full, as JSON; live figures are at the end unless --at\n"
    "  --blocks     with --json, the map of every segment and block\n" JOB_OPTIONS_HELP "\n"
    "example: cutrace report cutrace-out --rank 3 --at peak\n"
    "example: cutrace report cutrace-out --html report.html\n",
    run,
};

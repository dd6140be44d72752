#include "base/units.h"
#include "cli/cli.h"
#include "core/report/chart.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/output/terminal.h"
#include "tools/report/csv.h"
#include "tools/report/json.h"

#include <unistd.h>

enum output { OUTPUT_CHART, OUTPUT_JSON = OPTION_OWN, OUTPUT_CSV };

enum { ROW_STRETCHES = 1000 };

static void print_charts(const struct trace *trace, const struct history *history)
{
    struct buffer text = {0};
    const struct history_row *rows = history->rows.items;
    for (size_t first = 0, end = 0; first < history->rows.count; first = end) {
        while (end < history->rows.count && rows[end].device == rows[first].device)
            end++;
        buffer_printf(&text, "%s", first ? "\n" : "");
        append_process(&text, &trace->reader.identity);
        buffer_printf(&text, ", ");
        append_device(&text, &trace->catalog, rows[first].device);
        append_date(&text, ", started ", &trace->reader.identity, 0, "");
        buffer_printf(&text, "\n\n");
        text_chart(&text, rows + first, end - first, terminal_size(STDOUT_FILENO).columns,
                   trace_loss(trace));
    }
    if (!history->rows.count)
        buffer_printf(&text, "The trace shows no GPU memory.\n");
    if (trace_earliest(trace))
        buffer_printf(&text, "Note: The ring has wrapped; before %s the timeline is coarser.\n",
                      DURATION(trace_earliest(trace)));
    append_caveats(&text, &trace->model.coverage, "Note: ");
    cli_print(&text);
}

static bool print_member(const struct member *member, enum output output, struct json_stream *json,
                         json_t *processes)
{
    struct trace trace;
    struct history history = {
        .skips_steps = true,
        .stretches = output == OUTPUT_CHART
                         ? min_u64(2 * terminal_size(STDOUT_FILENO).columns, ROW_STRETCHES)
                         : ROW_STRETCHES};
    bool loaded = cli_load(&trace, member, &history);
    cli_warn_of_damage(&trace, member);
    if (loaded && output == OUTPUT_CHART)
        print_charts(&trace, &history);
    if (loaded && processes)
        json_array_append_new(processes, json_history_process(&trace));
    vec_each (row, &history.rows) {
        if (output == OUTPUT_JSON)
            json_stream_add(json, json_history_row(&member->identity, row));
        else if (output == OUTPUT_CSV)
            csv_history_row(stdout, &member->identity, row);
    }
    vec_free(&history.rows);
    trace_close(&trace);
    return loaded;
}

static bool print_job(struct job *job, enum output output)
{
    struct json_stream json = {stdout, "rows", 0};
    bool complete = true;
    if (output == OUTPUT_CHART && job->members.count > 1) {
        progress_show("reading the ranks", 0, 0);
        job_refresh(job);
        const struct member *principal = job_principal(job);
        struct buffer text = {0};
        buffer_printf(
            &text, "Of %zu processes, this is %s. %s shows another.\n\n", job->members.count,
            principal->summary.failures ? "the first to fail" : "the one with the highest peak",
            cli_member_option(job));
        cli_print(&text);
        return print_member(principal, output, &json, NULL);
    }
    json_t *processes = output == OUTPUT_JSON ? json_array() : NULL;
    if (output == OUTPUT_CSV)
        csv_history_header(stdout);
    vec_each (member, &job->members) {
        if (!isatty(STDOUT_FILENO))
            progress_show("reading traces", (size_t)(member - job->members.items),
                          job->members.count);
        complete &= print_member(member, output, &json, processes);
    }
    progress_end();
    if (output == OUTPUT_JSON)
        json_stream_end(&json, json_pack("{so}", "processes", processes));
    return complete;
}

static int run(int argc, char **argv)
{
    static const struct option table[] = {
        {"json", no_argument, NULL, OUTPUT_JSON},
        {"csv", no_argument, NULL, OUTPUT_CSV},
        JOB_OPTIONS,
        {0},
    };
    enum output output = OUTPUT_CHART;
    struct job_request request = {.rank = UNKNOWN};
    for (int option;
         (option = cli_next_option(&timeline_command, argc, argv, ":h", table)) != -1;) {
        if (option < OPTION_OWN)
            cli_job_option(&request, option);
        else if (output != OUTPUT_CHART && output != (enum output)option)
            return cli_error("give --json or --csv, not both");
        else
            output = option;
    }
    struct job job;
    bool done = cli_find_job(&job, &request, argc, argv) && print_job(&job, output);
    job_free(&job);
    return done ? EXIT_DONE : EXIT_BAD_INPUT;
}

const struct command timeline_command = {
    "timeline",
    "chart memory and fragmentation over the run",
    "usage: cutrace timeline [PATH] [options]\n"
    "\n"
    "Charts allocated, reserved and stranded memory and the largest hole, with the peak\n"
    "and the OOMs marked. For a job of several ranks it charts the first to fail.\n"
    "\n"
    "  --json       the rows of every rank, as JSON\n"
    "  --csv        the same, as CSV\n" JOB_OPTIONS_HELP "\n"
    "example: cutrace timeline --csv > memory.csv\n",
    run,
};

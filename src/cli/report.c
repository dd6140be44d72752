#include "text/report.h"
#include "base/units.h"
#include "cli/cli.h"
#include "formats/json.h"
#include "text/context.h"

#include <inttypes.h>

struct report_options {
    bool json, blocks, has_moment;
    struct moment moment;
};

static void append_row(struct buffer *out, const struct member *member)
{
    const struct identity *identity = &member->identity;
    const struct summary *summary = &member->summary;
    char rank[24] = "-", device[24] = "-";
    if (identity->rank != UNKNOWN)
        snprintf(rank, sizeof rank, "%" PRIu64, identity->rank);
    if (summary->device != UNKNOWN)
        snprintf(device, sizeof device, "%" PRIu64, summary->device);
    buffer_printf(out, "%4s %8" PRIu64 " %3s %11s %11s  %-8s %-12s ", rank, identity->pid, device,
                  SIZE(summary->peak_allocated), SIZE(summary->peak_reserved),
                  ending_name(member->ending), identity->host);
    if (summary->failures)
        buffer_printf(out, "%s at %s%s\n", SIZE(summary->requested), summary->failure_site,
                      member_went_on(member) ? "; went on" : "");
    else
        buffer_printf(out, "-\n");
}

static const char *fate_of(const struct member *member)
{
    static const char *const fates[] = {
        [ENDED_UNKNOWN] = "with no OOM and no exit on record",
        [ENDED_EXIT] = "exited",
        [ENDED_KILLED] = "killed with no OOM of their own",
        [ENDED_RUNNING] = "still running",
    };
    if (!member->summary.failures)
        return fates[member->ending];
    return member_went_on(member) ? "went on after an OOM" : "ran out of memory";
}

/* "2 ran out of memory, 6 killed ...", beginning with the principal's fate. */
static void append_fates(struct buffer *out, const struct job *job, const struct member *principal)
{
    struct {
        const char *fate;
        size_t count;
    } tallies[8] = {{fate_of(principal), 0}};
    vec_each (member, &job->members) {
        size_t at = 0;
        while (tallies[at].fate && tallies[at].fate != fate_of(member))
            at++;
        tallies[at].fate = fate_of(member);
        tallies[at].count++;
    }
    for (size_t i = 0; tallies[i].fate; i++)
        buffer_printf(out, "%s%zu %s", i ? ", " : "", tallies[i].count, tallies[i].fate);
}

static void append_job(struct buffer *out, const struct job *job, const struct member *principal)
{
    bool failed = principal->summary.failures;
    buffer_printf(out, "Job %s, %zu processes: ", principal->identity.job, job->members.count);
    append_fates(out, job, principal);
    buffer_printf(out, "\n\n");
    buffer_printf(out, "%4s %8s %3s %11s %11s  %-8s %-12s %s\n", "rank", "pid", "GPU", "peak",
                  "reserved", "ended", "host", "failed request");
    vec_each (member, &job->members)
        append_row(out, member);
    buffer_printf(out, "\nBelow: ");
    append_process(out, &principal->identity);
    buffer_printf(out, ", %s. %s shows another.\n\n",
                  failed ? "the first to fail" : "which has the highest peak",
                  cli_member_option(job));
}

static void append_outcome(struct buffer *out, const struct trace *trace)
{
    static const char *const outcomes[] = {
        [ENDED_UNKNOWN] = "has no exit on record: it was killed, or still runs elsewhere",
        [ENDED_EXIT] = "exited",
        [ENDED_KILLED] = "was killed, crashed or called exec",
        [ENDED_RUNNING] = "is still running",
    };
    const struct model *model = &trace->model;
    text_ranges(out, &model->annotations);
    buffer_printf(out, "\nThe process %s; its trace covers %s.\n", outcomes[trace->ending],
                  DURATION(model->time));
    devices_each (device, model)
        buffer_printf(out, "%s%s peaked at %s allocated (--at %s), and at %s reserved.\n",
                      is_gpu(device->index) ? "" : "Its ", device_name(device->index).text,
                      SIZE(device->marks[MARK_PEAK].totals.allocated),
                      SECONDS(device->marks[MARK_PEAK].time), SIZE(device->peak_reserved));
    if (model->host.resident)
        buffer_printf(out, "Its resident host memory peaked at %s, in samples a second apart.\n",
                      SIZE(model->host.peak_resident));
    if (model->failure_count > 1)
        buffer_printf(out, "%" PRIu64 " allocations failed; the first at %s s.\n",
                      model->failure_count,
                      SECONDS(model->first_failure ? model->first_failure->snapshot.time : 0));
    if (trace->damage)
        buffer_printf(out, "Note: %s.\n", trace->damage);
}

static void append_view(struct buffer *out, const struct subject *subject, const struct view *view)
{
    char moment[64] = "";
    if (view->moment.kind == AT_TIME)
        snprintf(moment, sizeof moment, "at %s s", SECONDS(view->model->time));
    else
        snprintf(moment, sizeof moment, "at the %s", moment_name(view->moment));
    vec_each (device, &view->devices) {
        buffer_printf(out, "%s", device == view->devices.items ? "" : "\n");
        report_snapshot(out, subject, &device->snapshot, moment);
    }
    if (!view->devices.count)
        buffer_printf(out, "cutrace: the trace shows no GPU memory %s\n", moment);
}

static int print_process(const struct member *member, const struct report_options *options)
{
    struct trace trace;
    struct view view = {0};
    struct buffer text = {0}, problem = {0};
    struct subject subject = {&trace.reader.identity, &trace.catalog};
    int status = cli_load(&trace, member, NULL) ? EXIT_DONE : EXIT_BAD_INPUT;
    const struct failure *failure = trace.model.last_failure;
    struct moment moment = {.kind = failure ? AT_OOM : AT_PEAK};
    moment = options->has_moment ? options->moment : moment;

    if (status == EXIT_DONE && moment.kind == AT_OOM && failure)
        report_failure(&text, &subject, failure);
    else if (status == EXIT_DONE && view_open(&view, &trace, moment, false, &problem))
        append_view(&text, &subject, &view);
    if (problem.count)
        status = cli_error("%s: %s", member->path, buffer_string(&problem));
    if (status == EXIT_DONE)
        append_outcome(&text, &trace);
    cli_warn_of_damage(&trace, member);
    cli_print(&text);
    vec_free(&problem);
    view_free(&view);
    trace_close(&trace);
    return status;
}

static int print_text(struct job *job, const struct report_options *options)
{
    struct buffer text = {0};
    if (job->members.count > 1) {
        job_refresh(job);
        append_job(&text, job, job_principal(job));
        cli_print(&text);
    }
    int status = print_process(job_principal(job), options);
    if (job->other_jobs)
        printf("The folder holds %zu other job%s; --job NAME picks one.\n", job->other_jobs,
               plural(job->other_jobs));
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

static int print_json(const struct job *job, const struct report_options *options)
{
    struct json_stream stream = {stdout, "processes", 0};
    int status = EXIT_DONE;
    vec_each (member, &job->members)
        if (!add_process(&stream, member, options))
            status = EXIT_BAD_INPUT;
    if (stream.count)
        json_stream_end(&stream);
    return status;
}

static int run(int argc, char **argv)
{
    enum { OPTION_JSON = OPTION_OWN, OPTION_BLOCKS, OPTION_AT };
    static const struct option table[] = {
        {"json", no_argument, NULL, OPTION_JSON},
        {"blocks", no_argument, NULL, OPTION_BLOCKS},
        {"at", required_argument, NULL, OPTION_AT},
        JOB_OPTIONS,
        {0},
    };
    struct report_options options = {0};
    struct job_request request = {.rank = UNKNOWN};
    for (int option; (option = cli_next_option(&report_command, argc, argv, ":h", table)) != -1;) {
        options.json |= option == OPTION_JSON;
        options.blocks |= option == OPTION_BLOCKS;
        options.has_moment |= option == OPTION_AT;
        if (option == OPTION_AT && !moment_parse(optarg, &options.moment))
            return cli_error("--at takes oom, peak, end or seconds such as 12.5, not \"%s\"",
                             optarg);
        if (option < OPTION_OWN)
            cli_job_option(&request, option);
    }
    if (options.blocks && !options.json)
        return cli_error("--blocks goes with --json");
    struct job job;
    int status = EXIT_BAD_INPUT;
    if (cli_find_job(&job, &request, argc, argv))
        status = options.json ? print_json(&job, &options) : print_text(&job, &options);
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
    "  --json       every rank in full, as JSON; live figures are at the end unless --at\n"
    "  --blocks     with --json, the map of every segment and block\n" JOB_OPTIONS_HELP "\n"
    "example: cutrace report cutrace-out --rank 3 --at peak\n",
    run,
};

#include "tools/report/command.h"

#include "core/report/coverage.h"
#include "tools/common/load.h"
#include "tools/output/render.h"
#include "tools/report/json.h"
#include "tools/symbols/source_code.h"

#include <time.h>
#include <unistd.h>

static void text_row(struct text *out, const struct member *member, int width)
{
    const struct identity *identity = &member->identity;
    const struct summary *summary = &member->summary;
    text_add(out, "%4s %8s %3s {%*s} {%*s}  %-8s %-12s \t",
             number_or_dash(identity->rank, UNKNOWN).text, number_or_dash(identity->pid, 0).text,
             number_or_dash(summary->device, UNKNOWN).text, width,
             format_peak(summary->peak_allocated, summary->loss).text, width,
             format_peak(summary->peak_reserved, summary->loss).text, ending_name(member->ending),
             identity->host);
    if (summary->failures)
        text_add(out, "{%s} at %s%s\n", SIZE(summary->requested), summary->failure_site,
                 member_went_on(member) ? "; went on" : "");
    else
        text_add(out, "-\n");
}

static const char *fate_of(const struct member *member)
{
    static const char *const fates[] = {
        [ENDED_UNKNOWN] = "with no failure and no exit on record",
        [ENDED_EXIT] = "exited",
        [ENDED_KILLED] = "killed with no failure on record",
        [ENDED_RUNNING] = "still running",
        [ENDED_GONE] = "gone with no failure and no exit on record",
    };
    if (!member->summary.failures && member->ending == ENDED_RUNNING &&
        member->identity.packing.is_packed)
        return "running when bundled";
    if (!member->summary.failures)
        return fates[member->ending];
    return member_went_on(member) ? "went on after an OOM" : "ran out of memory";
}

/* "2 ran out of memory, 6 killed ...", beginning with the principal's fate. */
static void text_fates(struct text *out, const struct job *job, const struct member *principal)
{
    struct {
        const char *fate;
        size_t count;
    } tallies[9] = {{fate_of(principal), 0}};
    vec_each (member, &job->members) {
        size_t at = 0;
        while (tallies[at].fate && tallies[at].fate != fate_of(member))
            at++;
        tallies[at].fate = fate_of(member);
        tallies[at].count++;
    }
    for (size_t i = 0; tallies[i].fate; i++)
        text_add(out, "%s%zu %s", i ? ", " : "", tallies[i].count, tallies[i].fate);
}

static void text_job(struct text *out, const struct job *job, const struct member *principal)
{
    bool failed = principal->summary.failures;
    size_t width = 11;
    vec_each (member, &job->members)
        width = max_u64(width, 11 + strlen(at_least(member->summary.loss)));
    text_add(out, "Job %s, %zu processes: ", principal->identity.job, job->members.count);
    text_fates(out, job, principal);
    append_date(&out->plain, "\nStarted ", &job_earliest(job)->identity, 0, "");
    text_add(out, "\n\n");
    text_add(out, "%4s %8s %3s %*s %*s  %-8s %-12s \t%s\n", "rank", "pid", "GPU", (int)width,
             "peak", (int)width, "reserved", "ended", "host", "failed request");
    vec_each (member, &job->members)
        text_row(out, member, (int)width);
    text_add(out, "\nBelow: %s, %s. %s shows another.\n\n", process_name(&principal->identity).text,
             failed ? "the first to fail" : "which has the highest peak", member_option(job));
}

/* Appends to `text` or to `stream`, whichever is given. Says why, if it returns false. */
static bool report_member(const struct member *member, const struct moment *asked, unsigned parts,
                          struct text *text, struct json_stream *stream)
{
    static const struct moment the_end = {.kind = AT_END};
    CLEANUP(trace_close) struct trace trace;
    AUTO_FREE struct buffer problem = {0};
    bool shown = load_member(&trace, member, NULL);
    if (stream && (!asked || (asked->kind == AT_OOM && !trace.model.last_failure)))
        asked = &the_end; /* one healthy rank must not fail the whole job's document */
    if (shown) {
        source_code_attach(&trace);
        CLEANUP(process_report_free) struct process_report report;
        shown = process_report_build(&report, &trace, asked, parts, &problem);
        if (text)
            text_process(text, &report);
        else if (shown)
            json_stream_add(stream, json_process(&report, false));
    }
    if (problem.count)
        print_error("%s: %s", member->path, buffer_string(&problem));
    warn_of_damage(&trace, member);
    return shown;
}

int text_job_report(struct text *out, struct job *job, const struct moment *moment)
{
    if (job->members.count > 1)
        text_job(out, job, load_principal(job));
    bool shown = report_member(job_principal(job), moment, WITH_REPLAY, out, NULL);
    if (job->absent_ranks)
        text_add(out, "The job has %" PRIu64 " more rank%s, with no trace here.\n",
                 job->absent_ranks, plural(job->absent_ranks));
    if (job->other_jobs)
        text_add(out, "The folder holds %zu other job%s; --job NAME picks one.\n", job->other_jobs,
                 plural(job->other_jobs));
    return shown ? EXIT_DONE : EXIT_BAD_INPUT;
}

/* Only for a terminal: text that is kept would soon have it wrong. */
static void append_age(struct text *out, const struct job *job)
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
        text_add(out, "This run was recorded %" PRIu64 " %s%s ago.\n", count,
                 hours < 48 ? "hour" : "day", plural(count));
}

int report_text_command(struct job *job, const struct moment *moment)
{
    struct text text = {0};
    int status = text_job_report(&text, job, moment);
    if (status == EXIT_DONE && isatty(STDOUT_FILENO))
        append_age(&text, job);
    print_text(&text);
    return status;
}

int report_json_command(struct job *job, const struct moment *moment, bool with_blocks)
{
    struct json_stream stream = {"processes", 0};
    unsigned parts = WITH_EVERY_REPORT | (with_blocks ? WITH_BLOCKS : 0);
    int status = EXIT_DONE;
    vec_each (member, &job->members)
        if (!report_member(member, moment, parts, NULL, &stream))
            status = EXIT_BAD_INPUT;
    if (stream.count)
        json_stream_end(&stream, NULL);
    return status;
}

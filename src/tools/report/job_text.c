/* A job's report as text: a row for each process, and one of them in full. */
#include "tools/report/command.h"

#include "core/report/coverage.h"
#include "tools/common/load.h"
#include "tools/report/process.h"

#include <inttypes.h>
#include <stdio.h>

static void text_row(struct text *out, const struct member *member, int width)
{
    const struct identity *identity = &member->identity;
    const struct summary *summary = &member->summary;
    char rank[24] = "-", pid[24] = "-", device[24] = "-";
    if (identity->rank != UNKNOWN)
        snprintf(rank, sizeof rank, "%" PRIu64, identity->rank);
    if (identity->pid)
        snprintf(pid, sizeof pid, "%" PRIu64, identity->pid);
    if (summary->device != UNKNOWN)
        snprintf(device, sizeof device, "%" PRIu64, summary->device);
    text_add(out, "%4s %8s %3s {%*s} {%*s}  %-8s %-12s \t", rank, pid, device, width,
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
    text_add(out, "\nBelow: ");
    append_process(&out->plain, &principal->identity);
    text_add(out, ", %s. %s shows another.\n\n",
             failed ? "the first to fail" : "which has the highest peak", member_option(job));
}

static int text_member(struct text *out, const struct member *member, const struct moment *asked)
{
    struct trace trace;
    AUTO_FREE struct buffer problem = {0};
    int status = load_member(&trace, member, NULL) ? EXIT_DONE : EXIT_BAD_INPUT;
    if (status == EXIT_DONE) {
        struct process_report report;
        process_report_build(&report, &trace, asked, WITH_REPLAY, &problem);
        text_process(out, &report);
        process_report_free(&report);
    }
    if (problem.count)
        status = print_error("%s: %s", member->path, buffer_string(&problem));
    warn_of_damage(&trace, member);
    trace_close(&trace);
    return status;
}

int text_job_report(struct text *out, struct job *job, const struct moment *moment)
{
    if (job->members.count > 1)
        text_job(out, job, load_principal(job));
    int status = text_member(out, job_principal(job), moment);
    if (job->absent_ranks)
        text_add(out, "The job has %" PRIu64 " more rank%s, with no trace here.\n",
                 job->absent_ranks, plural(job->absent_ranks));
    if (job->other_jobs)
        text_add(out, "The folder holds %zu other job%s; --job NAME picks one.\n", job->other_jobs,
                 plural(job->other_jobs));
    return status;
}

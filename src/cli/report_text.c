#include "cli/report_text.h"

#include "base/units.h"
#include "core/report/coverage.h"
#include "core/report/report.h"
#include "tools/common/load.h"
#include "tools/report/process_text.h"

#include <inttypes.h>
#include <stdio.h>

static void append_row(struct buffer *out, const struct member *member, int width)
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
    buffer_printf(out, "%4s %8s %3s %*s %*s  %-8s %-12s ", rank, pid, device, width,
                  format_peak(summary->peak_allocated, summary->loss).text, width,
                  format_peak(summary->peak_reserved, summary->loss).text,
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
static void append_fates(struct buffer *out, const struct job *job, const struct member *principal)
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
        buffer_printf(out, "%s%zu %s", i ? ", " : "", tallies[i].count, tallies[i].fate);
}

static void append_job(struct buffer *out, const struct job *job, const struct member *principal)
{
    bool failed = principal->summary.failures;
    size_t width = 11;
    vec_each (member, &job->members)
        width = max_u64(width, 11 + strlen(at_least(member->summary.loss)));
    buffer_printf(out, "Job %s, %zu processes: ", principal->identity.job, job->members.count);
    append_fates(out, job, principal);
    append_date(out, "\nStarted ", &job_earliest(job)->identity, 0, "");
    buffer_printf(out, "\n\n");
    buffer_printf(out, "%4s %8s %3s %*s %*s  %-8s %-12s %s\n", "rank", "pid", "GPU", (int)width,
                  "peak", (int)width, "reserved", "ended", "host", "failed request");
    vec_each (member, &job->members)
        append_row(out, member, (int)width);
    buffer_printf(out, "\nBelow: ");
    append_process(out, &principal->identity);
    buffer_printf(out, ", %s. %s shows another.\n\n",
                  failed ? "the first to fail" : "which has the highest peak", member_option(job));
}

static int append_member(struct buffer *out, const struct member *member,
                         const struct moment *asked)
{
    struct trace trace;
    struct buffer problem = {0};
    int status = load_member(&trace, member, NULL) ? EXIT_DONE : EXIT_BAD_INPUT;
    if (status == EXIT_DONE)
        process_text(out, &trace, asked, true, &problem);
    if (problem.count)
        status = print_error("%s: %s", member->path, buffer_string(&problem));
    warn_of_damage(&trace, member);
    vec_free(&problem);
    trace_close(&trace);
    return status;
}

int report_text(struct buffer *out, struct job *job, const struct moment *moment)
{
    if (job->members.count > 1) {
        progress_show("reading the ranks", 0, 0);
        job_refresh(job);
        append_job(out, job, job_principal(job));
    }
    int status = append_member(out, job_principal(job), moment);
    if (job->absent_ranks)
        buffer_printf(out, "The job has %" PRIu64 " more rank%s, with no trace here.\n",
                      job->absent_ranks, plural(job->absent_ranks));
    if (job->other_jobs)
        buffer_printf(out, "The folder holds %zu other job%s; --job NAME picks one.\n",
                      job->other_jobs, plural(job->other_jobs));
    return status;
}

int text_job_report(struct text *out, struct job *job, const struct moment *moment)
{
    return report_text(&out->plain, job, moment);
}

#include "core/report/brief.h"

#include "core/analysis/balance.h"
#include "core/analysis/groups.h"
#include "core/report/causes.h"
#include "core/report/context.h"
#include "core/report/sites.h"
#include "core/report/steps.h"

static void append_brief_balance(struct buffer *out, const struct catalog *catalog,
                                 const struct failure *failure)
{
    struct balance balance = balance_of(failure);
    uint64_t known = balance.traced_other + balance.rounding;
    bool is_shared = catalog->devices[failure->profile.device].traits & DEVICE_INTEGRATED;
    uint64_t stranded = failure->profile.totals.stranded;
    buffer_printf(out, "cutrace: %s allocated, %s idle", SIZE(balance.allocated),
                  SIZE(balance.idle));
    if (stranded != UNKNOWN)
        buffer_printf(out, " (%s stranded)", SIZE(stranded));
    if (balance.untraced != UNKNOWN)
        buffer_printf(out, ", %s else in this process, %s in other processes",
                      SIZE(known + balance.untraced), SIZE(balance.other_processes));
    else if (balance.has_remainder && balance.free != UNKNOWN)
        buffer_printf(out, ", %s in libraries, contexts%s and other processes",
                      format_signed_size(balance.remainder + (int64_t)known).text,
                      is_shared ? ", the host" : "");
    /* A driver keeps up to about 1% for itself. */
    if (balance.untraced != UNKNOWN && balance.free != UNKNOWN &&
        balance.remainder > (int64_t)(balance.capacity / 50))
        buffer_printf(out, ", %s unexplained", format_signed_size(balance.remainder).text);
    buffer_printf(out, "\n");
}

static void append_first_line(struct buffer *out, const struct subject *subject,
                              const struct failure *failure)
{
    const struct profile *profile = &failure->profile;
    bool simulated = coverage_has(&profile->coverage, TROUBLE_SIMULATED);
    buffer_printf(out, "cutrace: %s on ", failure_headline(failure));
    append_process(out, subject->identity);
    if (is_gpu(profile->device))
        buffer_printf(out, ", %sGPU %d", simulated ? "simulated " : "", profile->device);
    append_inferred_step(out, failure->evidence, profile->time);
    append_marks(out, profile);
    buffer_printf(out, ": asked for %s", failure_wanted(failure).text);
}

void report_line(struct buffer *out, const struct subject *subject, const struct failure *failure)
{
    append_first_line(out, subject, failure);
    buffer_printf(out, " at ");
    append_site_name(out, subject->catalog, failure->stack);
}

void report_line_end(struct buffer *out, const char *report_path)
{
    buffer_printf(out, "; see ");
    append_shell_word(out, report_path);
    buffer_printf(out, "\n");
}

static void append_largest(struct buffer *out, const struct subject *subject,
                           const struct profile *profile)
{
    group_list groups = groups_of(subject->catalog, &profile->sites);
    if (groups.count) {
        buffer_printf(out, "cutrace: largest: %s (",
                      format_signed_size(groups.items->total.bytes).text);
        append_block_count(out, &groups.items->total);
        buffer_printf(out, ") from ");
        append_group_name(out, groups.items);
        buffer_printf(out, "\n");
    }
    groups_free(&groups);
}

void report_brief(struct buffer *out, const struct subject *subject, const struct failure *failure)
{
    const struct profile *profile = &failure->profile;
    append_first_line(out, subject, failure);
    if (failure->free != UNKNOWN)
        buffer_printf(out, ", %s of %s free", SIZE(failure->free), SIZE(failure->capacity));
    buffer_printf(out, "\ncutrace: at ");
    append_site_name(out, subject->catalog, failure->stack);
    buffer_printf(out, "\n");
    struct diagnosis diagnosis;
    diagnose_failure(&diagnosis, subject->identity, subject->catalog, failure);
    /* Plain figures serve better than a guess. */
    if (diagnosis.causes.items->confidence > CONFIDENCE_LOW) {
        text_causes_briefly(out, &diagnosis);
    } else if (diagnosis.figures_are_untrue) {
        buffer_printf(out, "cutrace: cause unknown. %s\n", *diagnosis.causes.items->evidence.items);
    } else {
        append_brief_balance(out, subject->catalog, failure);
        append_largest(out, subject, profile);
    }
    diagnosis_free(&diagnosis);
}

void report_whereabouts(struct buffer *out, const char *report_path, const char *folder)
{
    buffer_printf(out, "cutrace: full report in ");
    append_shell_word(out, report_path);
    buffer_printf(out, "; whole job: cutrace report ");
    append_shell_word(out, folder);
    buffer_printf(out, "\n");
}

#include "core/report/report.h"

#include "core/analysis/libraries.h"
#include "core/report/balance.h"
#include "core/report/causes.h"
#include "core/report/context.h"
#include "core/report/coverage.h"
#include "core/report/sites.h"
#include "core/report/steps.h"
#include "core/stacks/naming.h"

#include <inttypes.h>

static void append_setting(struct buffer *out, const struct subject *subject,
                           const struct profile *profile, const struct evidence *evidence)
{
    const struct identity *identity = subject->identity;
    append_process(out, identity);
    if (identity->rank != UNKNOWN && identity->pid)
        buffer_printf(out, ", pid %" PRIu64, identity->pid);
    buffer_printf(out, "%s", *identity->host ? " on " : "");
    buffer_printable(out, identity->host, strlen(identity->host));
    buffer_printf(out, ", ");
    append_device(out, subject->catalog, profile->device);
    buffer_printf(out, ", %s into the trace", DURATION(profile->time));
    append_inferred_step(out, evidence, profile->time);
    append_marks(out, profile);
    buffer_printf(out, "\n");
    append_date(out, "At ", identity, profile->time, "\n");
}

static void append_contents(struct buffer *out, const struct catalog *catalog,
                            const struct profile *profile)
{
    if (profile->sites.count) {
        buffer_printf(out, "\nLIVE %s\n", profile->has_tensors ? "TENSORS" : "BLOCKS");
        text_sites(out, catalog, &profile->sites, profile->time);
    }
    if (profile->pinned.count) {
        buffer_printf(out, "\nSTRANDED: idle, but empty_cache() cannot return it\n");
        text_pinned(out, catalog, profile);
    }
    if (profile->other_sites.count) {
        buffer_printf(out, "\nOUTSIDE PYTORCH'S ALLOCATOR\n");
        text_sites(out, catalog, &profile->other_sites, profile->time);
    }
}

static void append_footer(struct buffer *out, const struct catalog *catalog,
                          const struct profile *profile)
{
    buffer_printf(out, "\n");
    text_host(out, profile);
    text_software(out, catalog);
    text_coverage(out, &profile->coverage);
    library_list libraries = libraries_of(catalog, profile);
    vec_each (library, &libraries)
        if (library->hidden)
            buffer_printf(out, "Note: %s\n", library->hidden);
    vec_free(&libraries);
}

void report_failure(struct buffer *out, const struct subject *subject,
                    const struct failure *failure)
{
    buffer_printf(out, "cutrace: ");
    for (const char *letter = failure_headline(failure); *letter; letter++)
        *vec_push(out) = (uint8_t)(*letter >= 'a' ? *letter - 'a' + 'A' : *letter);
    if (failure->ordinal > 1)
        buffer_printf(out, " (failure %" PRIu64 " of this process)", failure->ordinal);
    buffer_printf(out, "\n");
    append_setting(out, subject, &failure->profile, failure->evidence);
    buffer_printf(out, "Asked for %s", failure_wanted(failure).text);
    if (failure->attempt == ATTEMPT_ALLOCATION)
        buffer_printf(out, " (%" PRIu64 " bytes)", failure->requested);
    if (failure->free != UNKNOWN)
        buffer_printf(out, " with %s free", SIZE(failure->free));
    buffer_printf(out, ".\n");
    struct diagnosis diagnosis;
    diagnose_failure(&diagnosis, subject->identity, subject->catalog, failure);
    text_causes(out, &diagnosis, "CAUSE");
    buffer_printf(out, "\nFAILED AT ");
    append_site_name(out, subject->catalog, failure->stack);
    buffer_printf(out, "\n");
    text_stack(out, subject->catalog, failure->stack);
    text_balance(out, subject->catalog, failure);
    text_uses(out, failure->evidence);
    append_contents(out, subject->catalog, &failure->profile);
    text_steps(out, failure->evidence, coverage_loss(&failure->profile.coverage));
    text_remarks(out, &diagnosis);
    diagnosis_free(&diagnosis);
    append_footer(out, subject->catalog, &failure->profile);
}

void report_profile(struct buffer *out, const struct subject *subject,
                    const struct profile *profile, const struct evidence *evidence,
                    const char *moment)
{
    buffer_printf(out, "cutrace: %s %s\n",
                  is_gpu(profile->device) ? "GPU memory" : device_name(profile->device).text,
                  moment);
    append_setting(out, subject, profile, NULL);
    buffer_printf(out, "\n");
    text_holdings(out, subject->catalog, profile);
    text_uses(out, evidence);
    append_contents(out, subject->catalog, profile);
    if (is_gpu(profile->device))
        append_footer(out, subject->catalog, profile);
}

static void append_headroom(struct buffer *out, const struct profile *peak,
                            const struct run_verdict *verdict)
{
    uint64_t room = verdict->room, allocated = peak->totals.allocated;
    const char *bound = at_most(verdict->loss);
    /* Each tensor's event has PyTorch's own totals, but direct allocations are only summed. */
    bool may_be_high = verdict->loss == LOSS_EVENTS && !peak->has_tensors;
    if (*bound)
        buffer_printf(out, "The trace has no failure, but %s. Peak: at least %s%s.\n",
                      verdict->loss == LOSS_END ? "its end may be missing" : "events are missing",
                      SIZE(allocated), may_be_high ? ", unless frees are among them" : "");
    if (room == UNKNOWN)
        return;
    if (!*bound)
        buffer_printf(out, verdict->loss ? "The trace has no failure. " : "No OOM. ");
    buffer_printf(out, "Headroom: %s%s beyond the most reserved (%s), and %s%s beyond the peak.\n",
                  bound, SIZE(minus_or_zero(room, verdict->peak_reserved)),
                  format_peak(verdict->peak_reserved, verdict->loss).text, bound,
                  SIZE(minus_or_zero(room, allocated)));
}

static void append_delays(struct buffer *out, const struct catalog *catalog,
                          const struct evidence *evidence)
{
    if (!evidence || !evidence->pressure.delays)
        return;
    const struct pressure *pressure = &evidence->pressure;
    buffer_printf(
        out,
        "PyTorch stalled %" PRIu64
        " time%s on a full GPU, with up to %s freed but waiting for another stream, from ",
        pressure->delays, plural(pressure->delays), SIZE(pressure->most_pending));
    append_site_name(out, catalog, pressure->pending_stack);
    buffer_printf(out, "\n");
}

void report_run(struct buffer *out, const struct subject *subject, const struct profile *peak,
                const struct run_verdict *verdict)
{
    buffer_printf(out, "cutrace: GPU memory at the peak\n");
    append_setting(out, subject, peak, verdict->evidence);
    append_headroom(out, peak, verdict);
    append_delays(out, subject->catalog, verdict->evidence);
    text_causes(out, verdict->diagnosis, "WARNING");
    buffer_printf(out, "\n");
    text_holdings(out, subject->catalog, peak);
    text_uses(out, verdict->evidence);
    append_contents(out, subject->catalog, peak);
    text_steps(out, verdict->evidence, verdict->loss);
    text_remarks(out, verdict->diagnosis);
    append_footer(out, subject->catalog, peak);
}

#include "text/report.h"

#include "analyze/balance.h"
#include "analyze/groups.h"
#include "base/units.h"
#include "text/coverage.h"
#include "text/sites.h"

#include <inttypes.h>

void append_process(struct buffer *out, const struct identity *identity)
{
    if (identity->rank == UNKNOWN)
        buffer_printf(out, "pid %" PRIu64, identity->pid);
    else if (identity->world_size == UNKNOWN)
        buffer_printf(out, "rank %" PRIu64, identity->rank);
    else
        buffer_printf(out, "rank %" PRIu64 " of %" PRIu64, identity->rank, identity->world_size);
}

void append_device(struct buffer *out, const struct catalog *catalog, uint16_t device)
{
    const struct device_facts *facts = &catalog->devices[device];
    buffer_printf(out, "GPU %d", device);
    if (facts->name)
        buffer_printf(out, " (%s, %s)", facts->name, SIZE(facts->capacity));
}

void append_shell_word(struct buffer *out, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+./:,@%=";
    const char *quote = *word && !word[strspn(word, plain)] ? "" : "'";
    buffer_printf(out, "%s", quote);
    while (*word) {
        size_t length = strcspn(word, "'");
        buffer_printable(out, word, length);
        word += length;
        if (*word) {
            buffer_printf(out, "'\\''");
            word++;
        }
    }
    buffer_printf(out, "%s", quote);
}

static void append_setting(struct buffer *out, const struct subject *subject,
                           const struct snapshot *snapshot)
{
    const struct identity *identity = subject->identity;
    append_process(out, identity);
    if (identity->rank != UNKNOWN)
        buffer_printf(out, ", pid %" PRIu64, identity->pid);
    buffer_printf(out, " on ");
    buffer_printable(out, identity->host, strlen(identity->host));
    buffer_printf(out, ", ");
    append_device(out, subject->catalog, snapshot->device);
    buffer_printf(out, ", %s into the trace\n", DURATION(snapshot->time));
}

static void append_idle(struct buffer *out, const struct snapshot *snapshot)
{
    const struct totals *totals = &snapshot->totals;
    uint64_t idle = totals->reserved - totals->allocated;
    buffer_printf(out, "%12s  allocated: %s\n", SIZE(totals->allocated),
                  snapshot->has_tensors ? "live tensors" : "live blocks");
    buffer_printf(out, "%12s  idle in %s", SIZE(idle),
                  snapshot->has_tensors ? "PyTorch's cache" : "memory pools");
    if (totals->stranded != UNKNOWN)
        buffer_printf(out, ": %s stranded, largest hole %s", SIZE(totals->stranded),
                      SIZE(snapshot->largest_hole));
    else if (snapshot->has_tensors)
        buffer_printf(out, ": fragmentation unknown");
    if (totals->pending)
        buffer_printf(out, ", %s waiting on other streams", SIZE(totals->pending));
    buffer_printf(out, "\n");
    if (snapshot->has_tensors && snapshot->coverage.saw_driver)
        buffer_printf(out, "%12s  this process, outside PyTorch's allocator\n",
                      SIZE(totals->other + totals->other_idle));
}

static void append_balance(struct buffer *out, const struct failure *failure)
{
    struct balance balance = balance_of(failure);
    buffer_printf(out, "\nBALANCE OF GPU %d\n", failure->snapshot.device);
    append_idle(out, &failure->snapshot);
    buffer_printf(out, "%12s  this process, untraced: context, modules and the like\n",
                  SIZE(balance.untraced));
    buffer_printf(out, "%12s  other processes\n", SIZE(balance.other_processes));
    buffer_printf(out, "%12s  free\n", SIZE(balance.free));
    bool all_known = balance.untraced != UNKNOWN && balance.free != UNKNOWN;
    if (balance.has_remainder)
        buffer_printf(out, "%12s  %s\n", format_signed_size(balance.remainder).text,
                      all_known ? "unexplained" : "the unknown parts together");
}

static void append_contents(struct buffer *out, const struct catalog *catalog,
                            const struct snapshot *snapshot)
{
    if (snapshot->sites.count) {
        buffer_printf(out, "\nLIVE %s\n", snapshot->has_tensors ? "TENSORS" : "BLOCKS");
        text_sites(out, catalog, &snapshot->sites, snapshot->time);
    }
    if (snapshot->pinned.count) {
        buffer_printf(out, "\nSTRANDED: idle, but empty_cache() cannot return it\n");
        text_pinned(out, catalog, snapshot);
    }
    if (snapshot->other_sites.count) {
        buffer_printf(out, "\nOUTSIDE PYTORCH'S ALLOCATOR\n");
        text_sites(out, catalog, &snapshot->other_sites, snapshot->time);
    }
    buffer_printf(out, "\n");
    text_coverage(out, catalog, &snapshot->coverage);
}

/* Outside PyTorch nothing tells in advance whether the program can do without the memory. */
static bool is_out_of_memory(const struct failure *failure)
{
    return failure->flags & FLAG_TORCH;
}

static struct short_text requested_size(const struct failure *failure)
{
    return format_size(min_u64(failure->requested, UNKNOWN - 1));
}

void report_failure(struct buffer *out, const struct subject *subject,
                    const struct failure *failure)
{
    buffer_printf(out, "cutrace: GPU %s",
                  is_out_of_memory(failure) ? "OUT OF MEMORY" : "ALLOCATION FAILED");
    if (failure->ordinal > 1)
        buffer_printf(out, " (failure %" PRIu64 " of this process)", failure->ordinal);
    buffer_printf(out, "\n");
    append_setting(out, subject, &failure->snapshot);
    buffer_printf(out, "Asked for %s (%" PRIu64 " bytes)", requested_size(failure).text,
                  failure->requested);
    if (failure->free != UNKNOWN)
        buffer_printf(out, " with %s free", SIZE(failure->free));
    buffer_printf(out, ".\n\nFAILED AT ");
    append_site_name(out, subject->catalog, failure->stack);
    buffer_printf(out, "\n");
    text_stack(out, subject->catalog, failure->stack);
    append_balance(out, failure);
    append_contents(out, subject->catalog, &failure->snapshot);
}

void report_snapshot(struct buffer *out, const struct subject *subject,
                     const struct snapshot *snapshot, const char *moment)
{
    buffer_printf(out, "cutrace: GPU memory %s\n", moment);
    append_setting(out, subject, snapshot);
    buffer_printf(out, "\n");
    append_idle(out, snapshot);
    append_contents(out, subject->catalog, snapshot);
}

static void append_brief_balance(struct buffer *out, const struct failure *failure)
{
    struct balance balance = balance_of(failure);
    uint64_t stranded = failure->snapshot.totals.stranded;
    buffer_printf(out, "cutrace: %s allocated, %s idle", SIZE(balance.allocated),
                  SIZE(balance.idle));
    if (stranded != UNKNOWN)
        buffer_printf(out, " (%s stranded)", SIZE(stranded));
    if (balance.untraced != UNKNOWN)
        buffer_printf(out, ", %s else in this process, %s in other processes",
                      SIZE(balance.traced_other + balance.untraced), SIZE(balance.other_processes));
    else if (balance.has_remainder && balance.free != UNKNOWN)
        buffer_printf(out, ", %s in libraries, contexts and other processes",
                      format_signed_size(balance.remainder + (int64_t)balance.traced_other).text);
    buffer_printf(out, "\n");
}

void report_brief(struct buffer *out, const struct subject *subject, const struct failure *failure)
{
    const struct snapshot *snapshot = &failure->snapshot;
    buffer_printf(out, "cutrace: GPU %s on ",
                  is_out_of_memory(failure) ? "out of memory" : "allocation failed");
    append_process(out, subject->identity);
    buffer_printf(out, ", %sGPU %d: asked for %s",
                  coverage_has(&snapshot->coverage, TROUBLE_SIMULATED) ? "simulated " : "",
                  snapshot->device, requested_size(failure).text);
    if (failure->free != UNKNOWN)
        buffer_printf(out, ", %s of %s free", SIZE(failure->free), SIZE(failure->capacity));
    buffer_printf(out, "\ncutrace: at ");
    append_site_name(out, subject->catalog, failure->stack);
    buffer_printf(out, "\n");
    append_brief_balance(out, failure);

    group_list groups = groups_of(subject->catalog, &snapshot->sites);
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

void report_whereabouts(struct buffer *out, const char *report_path, const char *folder)
{
    buffer_printf(out, "cutrace: full report in ");
    append_shell_word(out, report_path);
    buffer_printf(out, "; whole job: cutrace report ");
    append_shell_word(out, folder);
    buffer_printf(out, "\n");
}

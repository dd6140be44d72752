#include "core/report/balance.h"

#include "base/units.h"
#include "core/analysis/balance.h"
#include "core/analysis/libraries.h"

enum { LIBRARIES_SHOWN = 8 };

static void append_libraries(struct buffer *out, const struct catalog *catalog,
                             const struct profile *profile)
{
    library_list libraries = libraries_of(catalog, profile);
    int64_t rest = 0;
    for (size_t i = 0; i < libraries.count && (libraries.count > 1 || profile->has_tensors); i++) {
        const struct library_share *library = &libraries.items[i];
        if (i < LIBRARIES_SHOWN)
            buffer_printf(out, "%14s%12s  %s\n", "", format_signed_size(library->bytes).text,
                          library->name ? library->name : "unknown");
        else
            rest = (int64_t)((uint64_t)rest + (uint64_t)library->bytes);
    }
    if (libraries.count > LIBRARIES_SHOWN)
        buffer_printf(out, "%14s%12s  %zu more\n", "", format_signed_size(rest).text,
                      libraries.count - LIBRARIES_SHOWN);
    vec_free(&libraries);
}

static void append_holdings(struct buffer *out, const struct catalog *catalog,
                            const struct profile *profile)
{
    const struct totals *totals = &profile->totals;
    uint64_t idle = minus_or_zero(totals->reserved, totals->allocated);
    buffer_printf(out, "%12s  allocated: %s\n", SIZE(totals->allocated),
                  profile->has_tensors ? "live tensors" : "live blocks");
    if (!profile->has_tensors)
        append_libraries(out, catalog, profile);
    if (!idle && !profile->has_tensors)
        return;
    buffer_printf(out, "%12s  idle in %s", SIZE(idle),
                  profile->has_tensors ? "PyTorch's cache" : "memory pools");
    if (totals->stranded != UNKNOWN)
        buffer_printf(out, ": %s stranded, largest hole %s", SIZE(totals->stranded),
                      SIZE(profile->largest_hole));
    else if (profile->has_tensors)
        buffer_printf(out, ": fragmentation unknown");
    if (totals->pending)
        buffer_printf(out, ", %s waiting on other streams", SIZE(totals->pending));
    buffer_printf(out, "\n");
    if (!profile->has_tensors || !profile->coverage.saw_driver)
        return;
    buffer_printf(out, "%12s  this process, outside PyTorch's allocator\n",
                  SIZE(totals->other + totals->other_idle));
    append_libraries(out, catalog, profile);
    if (totals->other_idle)
        buffer_printf(out, "%14s%12s  idle in memory pools\n", "", SIZE(totals->other_idle));
}

static void append_asleep(struct buffer *out, const struct profile *profile)
{
    if (profile->totals.asleep)
        buffer_printf(out,
                      "Another %s of tensors is asleep: unmapped, and so not on the GPU, though "
                      "PyTorch still counts it.\n",
                      SIZE(profile->totals.asleep));
}

void text_holdings(struct buffer *out, const struct catalog *catalog, const struct profile *profile)
{
    append_holdings(out, catalog, profile);
    append_asleep(out, profile);
}

/* PyTorch releases every wholly idle segment that it may before it gives up. */
static void append_unreleased(struct buffer *out, const struct failure *failure)
{
    const struct totals *totals = &failure->profile.totals;
    uint64_t idle = minus_or_zero(totals->reserved, totals->allocated);
    if (failure->flags & FLAG_TENSOR && failure->requested && totals->stranded != UNKNOWN &&
        idle > totals->stranded + totals->pending)
        buffer_printf(
            out,
            "Of the idle memory, %s is in empty segments that PyTorch kept. It does that for CUDA "
            "graphs and MemPools, and during a capture.\n",
            SIZE(idle - totals->stranded - totals->pending));
}

void text_balance(struct buffer *out, const struct catalog *catalog, const struct failure *failure)
{
    struct balance balance = balance_of(failure);
    if (!is_gpu(failure->profile.device))
        return;
    buffer_printf(out, "\nBALANCE OF GPU %d\n", failure->profile.device);
    append_holdings(out, catalog, &failure->profile);
    if (balance.rounding)
        buffer_printf(out, "%12s  rounding: a block above 1 MiB takes whole pages of 2 MiB\n",
                      SIZE(balance.rounding));
    buffer_printf(out, "%12s  this process, untraced: context, modules and the like\n",
                  SIZE(balance.untraced));
    buffer_printf(out, "%12s  other processes\n", SIZE(balance.other_processes));
    buffer_printf(out, "%12s  free\n", SIZE(balance.free));
    bool all_known = balance.untraced != UNKNOWN && balance.free != UNKNOWN;
    bool is_shared = catalog->devices[failure->profile.device].traits & DEVICE_INTEGRATED;
    if (balance.has_remainder)
        buffer_printf(out, "%12s  %s%s\n", format_signed_size(balance.remainder).text,
                      all_known ? "unexplained" : "the unknown parts together",
                      is_shared ? "; the host uses this memory too" : "");
    append_asleep(out, &failure->profile);
    append_unreleased(out, failure);
}

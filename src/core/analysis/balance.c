#include "core/analysis/balance.h"

#include "base/units.h"

struct balance balance_of(const struct failure *failure)
{
    const struct totals *totals = &failure->profile.totals;
    struct balance balance = {.allocated = totals->allocated,
                              .idle = minus_or_zero(totals->reserved, totals->allocated),
                              .traced_other = totals->other + totals->other_idle,
                              .untraced = UNKNOWN,
                              .other_processes = failure->other_processes,
                              .free = failure->free,
                              .capacity = failure->capacity};
    uint64_t traced = totals_traced(totals);
    /* Rounding is worked out, not measured, so it gives way to the readings. */
    uint64_t most = min_u64(failure->this_process, failure_used_by_all(failure));
    balance.rounding =
        min_u64(known_or_zero(failure->profile.rounding), minus_or_zero(most, traced));
    if (failure->this_process != UNKNOWN)
        balance.untraced = failure->this_process - traced - balance.rounding;
    balance.has_remainder = failure->capacity != UNKNOWN;
    balance.remainder =
        (int64_t)(failure->capacity - traced - balance.rounding - known_or_zero(balance.untraced) -
                  known_or_zero(balance.other_processes) - known_or_zero(balance.free));
    return balance;
}

bool text_contradiction(struct text *out, const struct failure *failure)
{
    const struct totals *totals = &failure->profile.totals;
    uint64_t traced = totals_traced(totals), capacity = failure->capacity;
    uint64_t used = failure_used_by_all(failure);
    static const char untrue[] = "These figures cannot be true:";
    if (!is_gpu(failure->profile.device))
        return false;
    if (capacity != UNKNOWN && exceeds_reading(traced, capacity, capacity))
        text_add(out, "%s the trace counts {%s} on a GPU of {%s}.", untrue, SIZE(traced),
                 SIZE(capacity));
    else if (used != UNKNOWN && exceeds_reading(traced, used, capacity))
        text_add(out, "%s the trace counts {%s}, and the driver says that only {%s} is in use.",
                 untrue, SIZE(traced), SIZE(used));
    else if (exceeds_reading(totals->allocated, totals->reserved, known_or_zero(capacity)))
        text_add(out, "%s the trace counts {%s} allocated in only {%s} reserved.", untrue,
                 SIZE(totals->allocated), SIZE(totals->reserved));
    else
        return false;
    return true;
}

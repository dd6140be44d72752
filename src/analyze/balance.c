#include "analyze/balance.h"

static uint64_t or_zero(uint64_t bytes)
{
    return bytes == UNKNOWN ? 0 : bytes;
}

struct balance balance_of(const struct failure *failure)
{
    const struct totals *totals = &failure->snapshot.totals;
    struct balance balance = {.allocated = totals->allocated,
                              .idle = totals->reserved - totals->allocated,
                              .traced_other = totals->other + totals->other_idle,
                              .untraced = UNKNOWN,
                              .other_processes = failure->other_processes,
                              .free = failure->free,
                              .capacity = failure->capacity};
    uint64_t traced = totals->reserved + balance.traced_other;
    if (failure->this_process != UNKNOWN)
        balance.untraced = failure->this_process - traced;
    balance.has_remainder = failure->capacity != UNKNOWN;
    balance.remainder = (int64_t)(failure->capacity - traced - or_zero(balance.untraced) -
                                  or_zero(balance.other_processes) - or_zero(balance.free));
    return balance;
}

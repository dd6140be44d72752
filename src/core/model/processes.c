/* Which of the processes that NVML lists at a failure is this one. */
#include "core/model/rules.h"

#include "core/model/profile.h"

/* The most that an entry under another pid may have beyond what was traced. A sandbox lists all its
 * processes as one, and a neighbour in it must not pass for this process's context. */
static uint64_t most_untraced(const struct failure *failure)
{
    return min_u64(USUAL_CONTEXT + failure->capacity / 20, 3 * GIB) +
           known_or_zero(failure->profile.rounding);
}

/* In a container NVML lists this process under another pid. It is then known only if no other
 * process is large enough to hold what was traced. */
void failure_find_this_process(struct failure *failure, struct cursor processes)
{
    uint64_t traced = totals_traced(&failure->profile.totals);
    uint64_t own_pid = cursor_varint(&processes), sum = 0, candidates = 0, own = UNKNOWN;
    bool matched = false;
    while (cursor_left(&processes)) {
        uint64_t pid = cursor_varint(&processes), used = cursor_varint(&processes);
        if (used == UNKNOWN)
            return;
        sum += used;
        if (used >= traced && !matched) {
            candidates++;
            own = used;
            matched = pid == own_pid && pid != 1; /* which stands for a whole sandbox */
        }
    }
    if (!matched && !traced) { /* any process would do, and this one may have no context */
        candidates = failure->attempt == ATTEMPT_CONTEXT && sum;
        own = 0;
    }
    bool is_known = matched || (candidates == 1 && own - traced <= most_untraced(failure));
    /* The sum is too large when NVML gives each process of a sandbox the sum of them all. */
    if (is_known && !exceeds_reading(sum, failure_used_by_all(failure), failure->capacity)) {
        failure->this_process = own;
        failure->other_processes = sum - own;
    }
}

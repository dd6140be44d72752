/* Which of the processes that NVML lists at a failure is this one. */
#include "model/rules.h"

#include "model/snapshot.h"

/* In a container NVML lists this process under another pid. It is then known only if no other
 * process is large enough to hold what was traced. */
void failure_find_this_process(struct failure *failure, struct cursor processes)
{
    const struct totals *totals = &failure->snapshot.totals;
    uint64_t traced = totals->reserved + totals->other + totals->other_idle;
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
            matched = pid == own_pid;
        }
    }
    if (!matched && !traced) { /* any process would do, and this one may have no context */
        candidates = failure->attempt == ATTEMPT_CONTEXT && sum;
        own = 0;
    }
    if (matched || candidates == 1) {
        failure->this_process = own;
        failure->other_processes = sum - own;
    }
}

#include "tools/input/lost_failure.h"

#include "core/stacks/naming.h"

const struct summary *lost_failure(const struct trace *trace)
{
    const struct summary *header = &trace->reader.summary;
    bool is_lost = trace->damage && trace->reader.has_summary &&
                   header->failures > trace->model.failure_count &&
                   header->failure_time >= trace->model.time;
    return is_lost ? header : NULL;
}

uint64_t failures_with_lost(const struct trace *trace)
{
    const struct summary *lost = lost_failure(trace);
    return lost ? lost->failures : trace->model.failure_count;
}

struct summary summary_with_lost_failure(const struct trace *trace, bool with_site)
{
    struct summary summary = trace_summary(trace);
    const struct summary *lost = lost_failure(trace);
    if (!lost)
        return summary;
    summary.failures = lost->failures;
    summary.failure_time = lost->failure_time;
    summary.requested = lost->requested;
    summary.allocations_since = lost->allocations_since;
    free(summary.failure_site);
    summary.failure_site = memory_strdup(with_site ? lost->failure_site : UNKNOWN_SITE);
    return summary;
}

/* A trace that is cut short loses its last events, and so its OOM, but its header still has it. */
#pragma once

#include "tools/input/trace.h"

/* The header's summary, if it has a failure and the events end before that; or else NULL. */
const struct summary *lost_failure(const struct trace *trace);
/* How many failures there were, by the header if it has more. */
uint64_t failures_with_lost(const struct trace *trace);
/* As trace_summary, with that failure too. Its site is left out unless `with_site`. */
struct summary summary_with_lost_failure(const struct trace *trace, bool with_site);

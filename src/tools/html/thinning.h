/* Reads a trace once, and keeps as much of it as a page has room for. The run is cut into
 * stretches of time. Each gives a row for its highest and lowest allocated bytes, its highest
 * reserved bytes and its last state, so thinning hides no spike. As many rows as fit are stored
 * with all their blocks, as moments. */
#pragma once

#include "tools/html/searches.h"
#include "tools/html/track.h"
#include "tools/input/trace.h"

struct thinned_trace {
    struct names names;
    struct track *tracks[MAX_DEVICES]; /* one for each device of the trace's model */
    search_list searches;
    uint64_t work;   /* that it took */
    bool is_thinned; /* some stretch has more than one event */
};

/* `allowance` is in bytes, and `work` is as in splitter.h; both are only roughly kept. `asked` is
 * --at's time, or UNKNOWN. */
void thin_trace(struct thinned_trace *result, struct trace *trace, uint64_t allowance,
                uint64_t work, uint64_t asked);

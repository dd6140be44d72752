/* By how much a capacity that is too small must grow. The first request to fail says little of
 * that: later ones may lack far more, and with a little more memory the cache is emptied at other
 * moments, so that it may not fail at all. */
#pragma once

#include "tools/whatif/packed.h"

struct shortfall {
    uint64_t bytes; /* the replays run out with anything less */
    bool is_whole;  /* and with a sixty-fourth more, the run reaches its end */
};

/* Raises the capacity from the packed one, for as long as the inquiry's `search_budget` lasts. */
struct shortfall shortfall_of(struct inquiry *inquiry, struct question question,
                              const struct packed *packed);

/* Guesses the size of a request that is known only to a range, from the requests that are known
 * exactly. There are two heuristics: that it equals a request made just before or after it, and
 * that it equals an earlier one from its stack. Each is used as often as it held for the exact
 * requests of that stack. */
#pragma once

#include "tools/replay/requests.h"

enum { RECENT_REQUESTS = 8 };

struct recent_request {
    struct request request;
    size_t entry; /* its index in the log */
};

struct size_stats {
    struct ordmap sites; /* by stack */
    struct ordmap sizes; /* the exact ones, by stack and for all stacks */
    struct recent_request latest[RECENT_REQUESTS];
    size_t count;
};

/* Takes in the requests in order, and may give this one a hint. Returns how many earlier ones have
 * now got a hint, and puts those in `hinted`. */
size_t size_stats_add(struct size_stats *stats, struct request *request, size_t entry,
                      struct recent_request hinted[RECENT_REQUESTS]);
/* One possible size for each request, rounded as `conf` would. Free the result. */
uint64_t *guess_sizes(const struct size_stats *stats, const struct requests *requests,
                      const struct conf *conf, uint64_t seed);
void size_stats_free(struct size_stats *stats);

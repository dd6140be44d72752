/* Guesses at the requests whose size is only known to a range, from those that are known exactly.
 * A clue is followed as often as it came true for the exact ones at the same site. */
#pragma once

#include "tools/whatif/requests.h"

enum { NEIGHBOURS = 8 };

struct neighbour {
    struct request request;
    size_t move;
};

struct habits {
    struct ordmap sites; /* by stack */
    struct ordmap sizes; /* the exact ones, by stack and for all stacks */
    struct neighbour latest[NEIGHBOURS];
    size_t count;
};

void habits_init(struct habits *habits);
/* Takes in the requests in order, and may give this one a hint. Returns how many earlier ones have
 * now got a hint, and puts those in `hinted`. */
size_t habits_learn(struct habits *habits, struct request *request, size_t move,
                    struct neighbour hinted[NEIGHBOURS]);
/* One possible size for each request, rounded as `conf` would. Free the result. */
uint64_t *habits_guess(const struct habits *habits, const struct requests *requests,
                       const struct conf *conf, uint64_t seed);
void habits_free(struct habits *habits);

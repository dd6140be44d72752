/* The steps and ranges that a program marks. */
#pragma once

#include "base/bytes.h"

enum { MAX_RANGE_NAMES = 256, MAX_OPEN_RANGES = 256 };
/* The name of every range that finds the list of names full. */
#define OTHER_RANGE_NAMES "(other names)"

struct named_range {
    char *name;
    uint64_t times;
    uint64_t peak_allocated; /* on any one GPU, while it was open */
};

struct open_range {
    uint64_t owner, depth; /* the owner stands for a thread */
    uint64_t index;        /* in `names` */
};

struct annotations {
    uint64_t steps;
    VEC(struct named_range) names;
    VEC(struct open_range) open; /* oldest first */
    uint64_t least_peak;         /* no open range has a lower one */
};

/* "epoch > eval", with "; " between threads; NULL if none is open. The caller frees it. */
char *annotations_open_ranges(const struct annotations *annotations);
void annotations_free(struct annotations *annotations);

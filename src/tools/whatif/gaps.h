/* The free ranges of an address space, for a first-fit allocator. */
#pragma once

#include "base/ordmap.h"

struct gap {
    uint64_t start, size;
};

/* Starts and sizes are in the caller's unit, such as pages, and below 2^56. All zeros is empty. */
struct gaps {
    struct ordmap by_start;
    struct ordmap by_size; /* so that a search passes over thousands that are too small */
};

/* The lowest gap of at least `size`. Its size is 0 if there is none. */
struct gap gaps_find(const struct gaps *gaps, uint64_t size);
/* Takes `size` from the start of a gap that gaps_find or gaps_add has just returned. */
void gaps_take(struct gaps *gaps, struct gap gap, uint64_t size);
/* Joins it to the gaps that it touches within `bounds`, and returns the whole. */
struct gap gaps_add(struct gaps *gaps, struct gap gap, struct gap bounds);
void gaps_free(struct gaps *gaps);

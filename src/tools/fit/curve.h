/* A block's bytes as a polynomial in the job's size. */
#pragma once

#include "base/memory.h"

/* Attention over an image goes with the fourth power of its side. */
enum { POWERS = 5, MAX_TRIALS = 8 };

#define LARGEST_JOB_SIZE ((uint64_t)1 << 30)

struct curve {
    double terms[POWERS]; /* from the constant up */
};

/* What one block had in the trials that have it, the smallest size first. */
struct points {
    size_t count;
    double sizes[MAX_TRIALS], bytes[MAX_TRIALS];
    bool are_rounded; /* up to a block's grain */
};

/* Finds the simplest curve through all the points that leaves one of them as a check. */
bool curve_fit(struct curve *curve, const struct points *points);
/* For points that follow no curve: one through the last, as steep as they ever are. */
struct curve curve_above(const struct points *points);

static inline double curve_at(const struct curve *curve, double size)
{
    double bytes = 0;
    for (size_t power = POWERS; power-- > 0;)
        bytes = bytes * size + curve->terms[power];
    return bytes;
}

static inline void curve_add(struct curve *sum, const struct curve *curve)
{
    for (size_t power = 0; power < POWERS; power++)
        sum->terms[power] += curve->terms[power];
}

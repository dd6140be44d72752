/* Which of two equal holes PyTorch fills first. It goes by address, and so by where the driver put
 * each segment, or in later releases by age. The driver's rule is not documented: these are
 * candidates, which a trace can rule out. */
#pragma once

#include "base/ordmap.h"

enum tie {
    TIE_OLDER,    /* by age, or addresses that only rise */
    TIE_NEWER,    /* addresses that only fall */
    TIE_LOWEST,   /* the lowest free addresses that are enough */
    TIE_HIGHEST,  /* the highest */
    TIE_SHUFFLED, /* no rule */
    TIE_RECORDED, /* the addresses that the trace gives */
    TIE_RULES = TIE_SHUFFLED,
};

/* Segments that a replay starts with take their ranks from here to twice as much. */
#define FIRST_RANK ((uint64_t)1 << 61)

struct placement {
    enum tie tie;
    uint64_t seed, count;
    uint64_t end;       /* of the addresses that are in use or in a gap */
    struct ordmap gaps; /* of struct gap, by start */
};

/* The rank of a new segment; the lower wins a tie. Only TIE_RECORDED reads `address`. */
uint64_t placement_add(struct placement *placement, uint64_t address, uint64_t size);
void placement_remove(struct placement *placement, uint64_t rank, uint64_t size);
void placement_free(struct placement *placement);

/* Follows the recorded segments, to see which rules put them in the recorded order. */
struct placement_test {
    struct placement rules[TIE_RULES];
    struct ordmap segments;
    unsigned refuted; /* a bit for each rule */
};

void placement_test_init(struct placement_test *test);
void placement_test_add(struct placement_test *test, uint64_t address, uint64_t size);
void placement_test_remove(struct placement_test *test, uint64_t address);
void placement_test_free(struct placement_test *test);

/* Spreads the bits of a number; the last step of SplitMix64. */
static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

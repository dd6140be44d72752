/* Which of two equal holes PyTorch fills first. It goes by address, and so by where the driver put
 * each segment, or in later releases by age.
 *
 * The drivers' rules are not documented, and come from recorded addresses. Neither gives the exact
 * addresses of another run, because the context, other libraries and on Linux the host's own
 * mappings draw on the same ones. A seed stands in for those. */
#pragma once

#include "tools/whatif/gaps.h"

enum tie {
    TIE_OLDER, /* by age, or addresses that only rise */
    TIE_NEWER, /* addresses that only fall */
    /* The lowest room that is enough in what the driver has reserved. Failing that, it reserves
     * more with mmap: in steps of 32 MiB, from the top down. An empty reservation goes back. */
    TIE_LINUX,
    TIE_WINDOWS,  /* the lowest free addresses that are enough; also under WSL 2 */
    TIE_SHUFFLED, /* no rule */
    TIE_RECORDED, /* the addresses that the trace gives */
};

/* Segments that a replay starts with take their ranks from here to twice as much. */
#define FIRST_RANK ((uint64_t)1 << 61)

enum { OTHER_BLOCKS = 8 };

struct placement {
    /* The caller sets these two. With a seed of 0, nothing else takes addresses. */
    enum tie tie;
    uint64_t seed;

    uint64_t count, draws;
    struct gaps room;                /* in pages of 2 MiB */
    struct ordmap reservations;      /* of struct gap, in pages, by start */
    struct gaps unreserved;          /* in steps, counted from the top down */
    struct gap others[OTHER_BLOCKS]; /* in pages */
};

/* The rank of a new segment; the lower wins a tie. Only TIE_RECORDED reads `address`. Under a
 * driver's rule, ranks differ as addresses do, in pages. */
uint64_t placement_add(struct placement *placement, uint64_t address, uint64_t size);
void placement_remove(struct placement *placement, uint64_t rank, uint64_t size);
void placement_free(struct placement *placement);

/* Follows a run's segments from its start, to see which way they spread. */
struct spread {
    uint64_t lowest, highest;
    uint64_t down, up; /* the bytes of the segments that went beyond all earlier ones */
};

void spread_add(struct spread *spread, uint64_t address, uint64_t size);
/* TIE_LINUX, TIE_WINDOWS, or TIE_SHUFFLED if the segments do not tell. */
enum tie spread_rule(const struct spread *spread);

/* Spreads the bits of a number; the last step of SplitMix64. */
static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

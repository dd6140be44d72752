/* Predicts the order of new segments. Of two free blocks of one size, PyTorch takes the one at the
 * lower address, or in later releases the older. So a replay depends on where the driver would put
 * each segment.
 *
 * The drivers' rules are not documented, and were worked out from recorded addresses. They cannot
 * give the exact addresses of another run, because the context, other libraries and on Linux the
 * host's own mappings take from the same address space. Seeded random blocks stand in for those. */
#pragma once

#include "base/ordmap.h"

enum segment_order {
    ORDER_OLDEST_FIRST, /* by age, or addresses that only rise */
    ORDER_NEWEST_FIRST, /* addresses that only fall */
    /* The lowest room that is enough in what the driver has reserved. Failing that, it reserves
     * more with mmap: in steps of 32 MiB, from the top down. An empty reservation goes back. */
    ORDER_LINUX,
    ORDER_WINDOWS, /* the lowest free addresses that are enough; also under WSL 2 */
    ORDER_RANDOM,
    ORDER_RECORDED, /* the addresses that the trace gives */
};

/* The segments that a replay starts with have keys from here to twice as much, so that new ones can
 * come before or after them all. */
#define MIDDLE_KEY ((uint64_t)1 << 61)

struct gap {
    uint64_t start, size;
};

/* The free ranges of an address space, for first fit. Starts and sizes are below 2^56. */
struct gaps {
    struct ordmap by_start;
    struct ordmap by_size; /* so that a search passes over thousands that are too small */
};

enum { OTHER_BLOCKS = 8 };

struct placement {
    /* The caller sets these two. With a seed of 0, nothing else takes addresses. */
    enum segment_order order;
    uint64_t seed;

    uint64_t count, draws;
    struct gaps room;                /* in pages of 2 MiB */
    struct ordmap reservations;      /* of struct gap, in pages, by start */
    struct gaps unreserved;          /* in steps, counted from the top down */
    struct gap others[OTHER_BLOCKS]; /* in pages */
};

/* The key of a new segment; the lower wins a tie. Only ORDER_RECORDED reads `address`. Under a
 * driver's rule, keys differ as addresses do, in pages. */
uint64_t placement_add(struct placement *placement, uint64_t address, uint64_t size);
void placement_remove(struct placement *placement, uint64_t key, uint64_t size);
void placement_free(struct placement *placement);

/* Whether a run's segments went to ever lower or ever higher addresses, which tells the driver. */
struct address_trend {
    uint64_t lowest, highest;
    uint64_t down, up; /* the bytes of the segments that went beyond all earlier ones */
};

void address_trend_add(struct address_trend *trend, uint64_t address, uint64_t size);
/* ORDER_LINUX, ORDER_WINDOWS, or ORDER_RANDOM if the segments do not tell. */
enum segment_order address_trend_order(const struct address_trend *trend);

/* Spreads the bits of a number; the last step of SplitMix64. */
static inline uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

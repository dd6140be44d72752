#include "tools/whatif/placement.h"

#include "base/units.h"

#define PAGE_BYTES (2 * MIB)
#define ALL_PAGES ((uint64_t)1 << 52)

enum { STEP_PAGES = 16 };

static const struct gap everywhere = {0, ALL_PAGES};

static uint64_t pages_in(uint64_t bytes)
{
    return max_u64(1, bytes / PAGE_BYTES + (bytes % PAGE_BYTES != 0));
}

/* The driver maps one step more than it needs, to align it, and so passes over an exact gap. On
 * some machines the spare step is left above the reservation, and on others below. */
static struct gap reserve(struct placement *placement, uint64_t pages)
{
    uint64_t steps = (pages + STEP_PAGES - 1) / STEP_PAGES, above = placement->seed % 2;
    struct gap gap = gaps_find(&placement->unreserved, steps + 1);
    gaps_take(&placement->unreserved, gap, above + steps);
    if (above)
        gaps_add(&placement->unreserved, (struct gap){gap.start, above}, everywhere);
    struct gap reserved = {ALL_PAGES - (gap.start + above + steps) * STEP_PAGES,
                           steps * STEP_PAGES};
    *(struct gap *)ordmap_obtain(&placement->reservations, reserved.start) = reserved;
    return gaps_add(&placement->room, reserved, reserved);
}

static void unreserve(struct placement *placement, struct gap reserved)
{
    gaps_take(&placement->room, reserved, reserved.size);
    ordmap_erase(&placement->reservations, reserved.start);
    uint64_t depth = ALL_PAGES - reserved.start - reserved.size;
    gaps_add(&placement->unreserved, (struct gap){depth / STEP_PAGES, reserved.size / STEP_PAGES},
             everywhere);
}

static struct gap take(struct placement *placement, uint64_t pages)
{
    struct gap gap = gaps_find(&placement->room, pages);
    if (!gap.size)
        gap = reserve(placement, pages);
    gaps_take(&placement->room, gap, pages);
    return (struct gap){gap.start, pages};
}

static void give_back(struct placement *placement, struct gap block)
{
    const struct ordmap *all = &placement->reservations;
    const struct gap *found = ordmap_before(all, ordmap_seek(all, block.start + 1));
    struct gap bounds = found ? *found : everywhere;
    if (gaps_add(&placement->room, block, bounds).size == bounds.size && found)
        unreserve(placement, bounds);
}

static uint64_t draw(struct placement *placement, uint64_t choices)
{
    return scramble(placement->seed + ++placement->draws) % choices;
}

/* Something else gives up a block and takes another, of 2 to 256 MiB. */
static void disturb(struct placement *placement)
{
    struct gap *block = &placement->others[draw(placement, OTHER_BLOCKS)];
    if (block->size)
        give_back(placement, *block);
    uint64_t most = (uint64_t)1 << draw(placement, 8);
    *block = take(placement, 1 + draw(placement, most));
}

/* The context leaves holes before the first segment comes. Later, by the seed, something gets in
 * before one segment in 4 to one in 32. */
static uint64_t place(struct placement *placement, uint64_t size)
{
    if (placement->count == 1) {
        placement->reservations.item_size = sizeof(struct gap);
        gaps_add(placement->tie == TIE_LINUX ? &placement->unreserved : &placement->room,
                 everywhere, everywhere);
        for (int i = 0; placement->seed && i < 2 * OTHER_BLOCKS; i++)
            disturb(placement);
    }
    if (placement->seed && !draw(placement, (uint64_t)4 << placement->seed / 2 % 4))
        disturb(placement);
    return take(placement, pages_in(size)).start;
}

uint64_t placement_add(struct placement *placement, uint64_t address, uint64_t size)
{
    uint64_t count = ++placement->count;
    switch (placement->tie) {
    case TIE_OLDER:
        return 2 * FIRST_RANK + count;
    case TIE_NEWER:
        return FIRST_RANK - count;
    case TIE_LINUX:
        return place(placement, size);
    case TIE_WINDOWS:
        return 2 * FIRST_RANK + place(placement, size);
    case TIE_SHUFFLED:
        return FIRST_RANK + scramble(placement->seed + count) % FIRST_RANK;
    default:
        return FIRST_RANK + address % FIRST_RANK;
    }
}

void placement_remove(struct placement *placement, uint64_t rank, uint64_t size)
{
    if (placement->tie == TIE_LINUX && rank < FIRST_RANK)
        give_back(placement, (struct gap){rank, pages_in(size)});
    else if (placement->tie == TIE_WINDOWS && rank >= 2 * FIRST_RANK)
        give_back(placement, (struct gap){rank - 2 * FIRST_RANK, pages_in(size)});
}

void placement_free(struct placement *placement)
{
    gaps_free(&placement->room);
    gaps_free(&placement->unreserved);
    ordmap_clear(&placement->reservations);
}

void spread_add(struct spread *spread, uint64_t address, uint64_t size)
{
    if (!spread->highest) {
        spread->lowest = spread->highest = address;
    } else if (address < spread->lowest) {
        spread->lowest = address;
        spread->down += size;
    } else if (address > spread->highest) {
        spread->highest = address;
        spread->up += size;
    }
}

/* The first few hundred MiB can go either way, into holes that the context left. */
static bool outweighs(uint64_t bytes, uint64_t other)
{
    return minus_or_zero(bytes, 512 * MIB) / 2 > other;
}

enum tie spread_rule(const struct spread *spread)
{
    return outweighs(spread->down, spread->up)   ? TIE_LINUX
           : outweighs(spread->up, spread->down) ? TIE_WINDOWS
                                                 : TIE_SHUFFLED;
}

#include "tools/replay/placement.h"

#define PAGE_BYTES (2 * MIB)
#define ALL_PAGES ((uint64_t)1 << 52)

enum { STEP_PAGES = 16 };

static const struct gap everywhere = {0, ALL_PAGES};

enum { LARGEST_CLASS = 16, CLASS_SHIFT = 56 };

/* Each small size has a class of its own, and all larger ones share the last. */
static uint64_t class_of(uint64_t size)
{
    return min_u64(size, LARGEST_CLASS);
}

static uint64_t size_key(struct gap gap)
{
    return class_of(gap.size) << CLASS_SHIFT | gap.start;
}

static void insert(struct gaps *gaps, struct gap gap)
{
    if (!gap.size)
        return;
    gaps->by_start.item_size = gaps->by_size.item_size = sizeof gap;
    *(struct gap *)ordmap_obtain(&gaps->by_start, gap.start) = gap;
    *(struct gap *)ordmap_obtain(&gaps->by_size, size_key(gap)) = gap;
}

static void erase(struct gaps *gaps, struct gap gap)
{
    ordmap_erase(&gaps->by_start, gap.start);
    ordmap_erase(&gaps->by_size, size_key(gap));
}

/* The lowest gap of at least `size`. Its size is 0 if there is none. */
static struct gap gaps_find(const struct gaps *gaps, uint64_t size)
{
    struct gap lowest = {0};
    for (uint64_t class = class_of(size); class <= LARGEST_CLASS;) {
        struct place place = ordmap_seek(&gaps->by_size, class << CLASS_SHIFT);
        const struct gap *gap;
        while ((gap = ordmap_next(&gaps->by_size, &place)) && gap->size < size) {
        }
        if (!gap)
            break;
        if (!lowest.size || gap->start < lowest.start)
            lowest = *gap;
        class = class_of(gap->size) + 1;
    }
    return lowest;
}

/* Takes `size` from the start of a gap that gaps_find or gaps_add has just returned. */
static void gaps_take(struct gaps *gaps, struct gap gap, uint64_t size)
{
    erase(gaps, gap);
    insert(gaps, (struct gap){gap.start + size, gap.size - size});
}

/* Joins it to the gaps that it touches within `bounds`, and returns the whole. */
static struct gap gaps_add(struct gaps *gaps, struct gap gap, struct gap bounds)
{
    const struct ordmap *all = &gaps->by_start;
    const struct gap *after = ordmap_find(all, gap.start + gap.size);
    if (after && after->start < bounds.start + bounds.size) {
        gap.size += after->size;
        erase(gaps, *after);
    }
    const struct gap *before = ordmap_before(all, ordmap_seek(all, gap.start));
    if (before && before->start + before->size == gap.start && gap.start > bounds.start) {
        gap = (struct gap){before->start, before->size + gap.size};
        erase(gaps, *before);
    }
    insert(gaps, gap);
    return gap;
}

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
    const struct gap *found = ordmap_floor(&placement->reservations, block.start);
    struct gap bounds = found ? *found : everywhere;
    if (gaps_add(&placement->room, block, bounds).size == bounds.size && found)
        unreserve(placement, bounds);
}

static uint64_t draw(struct placement *placement, uint64_t choices)
{
    return scramble(placement->seed + ++placement->draws) % choices;
}

/* Stands in for other users of the addresses: frees one block and takes another, of 2 to 256
 * MiB. */
static void disturb(struct placement *placement)
{
    struct gap *block = &placement->others[draw(placement, OTHER_BLOCKS)];
    if (block->size)
        give_back(placement, *block);
    uint64_t most = (uint64_t)1 << draw(placement, 8);
    *block = take(placement, 1 + draw(placement, most));
}

/* The context leaves holes before the first segment comes. Later, another user gets in before one
 * segment in 4, 8, 16 or 32, depending on the seed. */
static uint64_t place(struct placement *placement, uint64_t size)
{
    if (placement->count == 1) {
        placement->reservations.item_size = sizeof(struct gap);
        gaps_add(placement->order == ORDER_LINUX ? &placement->unreserved : &placement->room,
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
    switch (placement->order) {
    case ORDER_OLDEST_FIRST:
        return 2 * MIDDLE_KEY + count;
    case ORDER_NEWEST_FIRST:
        return MIDDLE_KEY - count;
    case ORDER_LINUX:
        return place(placement, size);
    case ORDER_WINDOWS:
        return 2 * MIDDLE_KEY + place(placement, size);
    case ORDER_RANDOM:
        return MIDDLE_KEY + scramble(placement->seed + count) % MIDDLE_KEY;
    default:
        return MIDDLE_KEY + address % MIDDLE_KEY;
    }
}

void placement_remove(struct placement *placement, uint64_t key, uint64_t size)
{
    if (placement->order == ORDER_LINUX && key < MIDDLE_KEY)
        give_back(placement, (struct gap){key, pages_in(size)});
    else if (placement->order == ORDER_WINDOWS && key >= 2 * MIDDLE_KEY)
        give_back(placement, (struct gap){key - 2 * MIDDLE_KEY, pages_in(size)});
}

void placement_free(struct placement *placement)
{
    ordmap_clear(&placement->room.by_start);
    ordmap_clear(&placement->room.by_size);
    ordmap_clear(&placement->unreserved.by_start);
    ordmap_clear(&placement->unreserved.by_size);
    ordmap_clear(&placement->reservations);
}

void address_trend_add(struct address_trend *trend, uint64_t address, uint64_t size)
{
    if (!trend->highest) {
        trend->lowest = trend->highest = address;
    } else if (address < trend->lowest) {
        trend->lowest = address;
        trend->down += size;
    } else if (address > trend->highest) {
        trend->highest = address;
        trend->up += size;
    }
}

/* The first few hundred MiB can go either way, into holes that the context left. */
static bool outweighs(uint64_t bytes, uint64_t other)
{
    return minus_or_zero(bytes, 512 * MIB) / 2 > other;
}

enum segment_order address_trend_order(const struct address_trend *trend)
{
    return outweighs(trend->down, trend->up)   ? ORDER_LINUX
           : outweighs(trend->up, trend->down) ? ORDER_WINDOWS
                                               : ORDER_RANDOM;
}

#include "tools/whatif/gaps.h"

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

struct gap gaps_find(const struct gaps *gaps, uint64_t size)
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

void gaps_take(struct gaps *gaps, struct gap gap, uint64_t size)
{
    erase(gaps, gap);
    insert(gaps, (struct gap){gap.start + size, gap.size - size});
}

struct gap gaps_add(struct gaps *gaps, struct gap gap, struct gap bounds)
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

void gaps_free(struct gaps *gaps)
{
    ordmap_clear(&gaps->by_start);
    ordmap_clear(&gaps->by_size);
}

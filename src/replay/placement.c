#include "replay/placement.h"

struct gap {
    uint64_t start, size;
};

static void add_gap(struct ordmap *gaps, struct gap gap)
{
    gaps->item_size = sizeof gap;
    if (gap.size)
        *(struct gap *)ordmap_obtain(gaps, gap.start) = gap;
}

static uint64_t take_first_fit(struct placement *placement, uint64_t size)
{
    const struct gap *gap;
    map_each (gap, &placement->gaps) {
        if (gap->size < size)
            continue;
        struct gap found = *gap;
        ordmap_erase(&placement->gaps, found.start);
        add_gap(&placement->gaps, (struct gap){found.start + size, found.size - size});
        return found.start;
    }
    placement->end += size;
    return placement->end - size;
}

static void give_back(struct placement *placement, struct gap gap)
{
    struct ordmap *gaps = &placement->gaps;
    const struct gap *after = ordmap_find(gaps, gap.start + gap.size);
    if (after) {
        gap.size += after->size;
        ordmap_erase(gaps, after->start);
    }
    const struct gap *before = ordmap_before(gaps, ordmap_seek(gaps, gap.start));
    if (before && before->start + before->size == gap.start) {
        gap = (struct gap){before->start, before->size + gap.size};
        ordmap_erase(gaps, gap.start);
    }
    if (gap.start + gap.size == placement->end)
        placement->end = gap.start;
    else
        add_gap(gaps, gap);
}

uint64_t placement_add(struct placement *placement, uint64_t address, uint64_t size)
{
    uint64_t count = ++placement->count;
    switch (placement->tie) {
    case TIE_OLDER:
        return 2 * FIRST_RANK + count;
    case TIE_NEWER:
        return FIRST_RANK - count;
    case TIE_LOWEST:
        return 2 * FIRST_RANK + take_first_fit(placement, size);
    case TIE_HIGHEST:
        return FIRST_RANK - 1 - take_first_fit(placement, size);
    case TIE_SHUFFLED:
        return FIRST_RANK + scramble(placement->seed + count) % FIRST_RANK;
    default:
        return FIRST_RANK + address % FIRST_RANK;
    }
}

void placement_remove(struct placement *placement, uint64_t rank, uint64_t size)
{
    if (placement->tie == TIE_LOWEST && rank >= 2 * FIRST_RANK)
        give_back(placement, (struct gap){rank - 2 * FIRST_RANK, size});
    else if (placement->tie == TIE_HIGHEST && rank < FIRST_RANK)
        give_back(placement, (struct gap){FIRST_RANK - 1 - rank, size});
}

void placement_free(struct placement *placement)
{
    ordmap_clear(&placement->gaps);
}

struct tested_segment {
    uint64_t size, ranks[TIE_RULES];
};

void placement_test_init(struct placement_test *test)
{
    *test = (struct placement_test){.segments.item_size = sizeof(struct tested_segment)};
    for (enum tie tie = 0; tie < TIE_RULES; tie++)
        test->rules[tie].tie = tie;
}

void placement_test_add(struct placement_test *test, uint64_t address, uint64_t size)
{
    placement_test_remove(test, address);
    struct place place = ordmap_seek(&test->segments, address);
    const struct tested_segment *below = ordmap_before(&test->segments, place);
    const struct tested_segment *above = ordmap_after(&test->segments, place);
    struct tested_segment added = {.size = size};
    for (enum tie tie = 0; tie < TIE_RULES; tie++) {
        uint64_t rank = added.ranks[tie] = placement_add(&test->rules[tie], address, size);
        if ((below && below->ranks[tie] > rank) || (above && above->ranks[tie] < rank))
            test->refuted |= 1u << tie;
    }
    *(struct tested_segment *)ordmap_insert(&test->segments, place, address) = added;
}

void placement_test_remove(struct placement_test *test, uint64_t address)
{
    const struct tested_segment *segment = ordmap_find(&test->segments, address);
    for (enum tie tie = 0; segment && tie < TIE_RULES; tie++)
        placement_remove(&test->rules[tie], segment->ranks[tie], segment->size);
    ordmap_erase(&test->segments, address);
}

void placement_test_free(struct placement_test *test)
{
    for (enum tie tie = 0; tie < TIE_RULES; tie++)
        placement_free(&test->rules[tie]);
    ordmap_clear(&test->segments);
}

/* An entry gives a request, and PyTorch's totals count blocks. A block is its rounded request, or
 * all of the hole that it went into if the rest is too small to split off. The holes follow from
 * the addresses, so the size is certain for each block whose allocation the history holds. */
#include "tools/pickle/history.h"

struct occupant {
    struct range range; /* the room that it can have: up to the next block, or its segment's end */
    uint32_t life;
    bool is_given;  /* the snapshot gives its size */
    bool is_unsure; /* it is older than the history, so its hole is unknown */
};

struct survey {
    struct past *past;
    const struct allocator_rules *rules;
    struct ordmap occupants, segments; /* plain ones only: in pages, every block is cut to size */
};

static uint64_t rounded_request(const struct allocator_rules *rules, uint64_t size)
{
    uint64_t power = (uint64_t)1 << (63 - __builtin_clzll(size | 1));
    uint64_t range = power <= MIB ? 0 : (uint64_t)__builtin_ctzll(power / MIB);
    uint64_t divisions = rules->divisions[min_u64(range, ROUNDING_RANGES - 1)];
    bool is_divided = divisions > 1 && size > BLOCK_UNIT * divisions;
    uint64_t step = is_divided ? power / divisions : BLOCK_UNIT;
    return (size + step - 1) / step * step;
}

static const struct range *segment_at(const struct survey *survey, uint64_t address)
{
    return last_overlap(&survey->segments, (struct range){address, 1});
}

static uint64_t room_at(const struct survey *survey, uint64_t address)
{
    const struct range *segment = segment_at(survey, address);
    const struct range *next =
        ordmap_after(&survey->occupants, ordmap_seek(&survey->occupants, address + 1));
    return min_u64(next ? next->address : UINT64_MAX,
                   segment ? segment->address + segment->size : UINT64_MAX) -
           address;
}

static void measure(struct survey *survey, struct occupant *occupant, bool is_old)
{
    struct life *life = &survey->past->lives.items[occupant->life];
    uint64_t room = occupant->range.size = room_at(survey, life->address);
    uint64_t size = min_u64(rounded_request(survey->rules, life->requested), room);
    bool may_have_tail = size > LARGEST_SMALL_BLOCK && segment_at(survey, life->address);
    /* No hole of the large pool is this small, so the rule also holds for an old block. */
    if (may_have_tail && (room - size <= LARGEST_SMALL_BLOCK || size >= survey->rules->max_split))
        size = room;
    bool is_unsure = is_old && may_have_tail && size < room;
    if (!occupant->is_given) {
        life->size = size;
        occupant->is_unsure = is_unsure;
    } else if (life->size != size && !is_old && !survey->rules->sizes_are_whole) {
        survey->past->has_rough_sizes = true; /* the job had settings that the snapshot lacks */
    }
}

/* A block takes the low end of its hole, which shows where the one before it ends. */
static void meet_neighbour(struct survey *survey, uint64_t address)
{
    struct occupant *before =
        ordmap_before(&survey->occupants, ordmap_seek(&survey->occupants, address));
    if (!before || address - before->range.address >= before->range.size)
        return;
    struct life *life = &survey->past->lives.items[before->life];
    uint64_t distance = before->range.size = address - life->address;
    if (before->is_given || (distance > life->size && !segment_at(survey, life->address)))
        return;
    survey->past->has_rough_sizes |= distance != life->size && !before->is_unsure;
    life->size = distance;
    before->is_unsure = false;
}

static struct occupant *occupy(struct survey *survey, uint32_t index)
{
    const struct life *life = &survey->past->lives.items[index];
    struct occupant *occupant = ordmap_obtain(&survey->occupants, life->address);
    *occupant = (struct occupant){{life->address, 0}, index, .is_given = life->size != 0};
    return occupant;
}

static void vacate(struct survey *survey, uint32_t index)
{
    uint64_t address = survey->past->lives.items[index].address;
    const struct occupant *occupant = ordmap_find(&survey->occupants, address);
    survey->past->has_rough_sizes |= occupant && occupant->is_unsure;
    ordmap_erase(&survey->occupants, address);
}

static void follow(struct survey *survey, const struct move *move, bool is_opening)
{
    if (move->kind == MOVE_ALLOC && is_opening) {
        occupy(survey, move->index);
    } else if (move->kind == MOVE_ALLOC) {
        meet_neighbour(survey, survey->past->lives.items[move->index].address);
        measure(survey, occupy(survey, move->index), false);
    } else if (move->kind == MOVE_FREE || move->kind == MOVE_COMPLETE) {
        vacate(survey, move->index);
    } else if (move->kind == MOVE_GROW || move->kind == MOVE_SHRINK) {
        const struct extent *extent = &survey->past->extents.items[move->index];
        if (move->kind == MOVE_SHRINK)
            ordmap_erase(&survey->segments, extent->address);
        else if (!extent->page)
            *(struct range *)ordmap_obtain(&survey->segments, extent->address) =
                (struct range){extent->address, extent->size};
    }
}

void past_measure(struct past *past, const struct allocator_rules *rules)
{
    struct survey survey = {past, rules, .occupants.item_size = sizeof(struct occupant),
                            .segments.item_size = sizeof(struct range)};
    for (size_t i = 0; i < past->opening; i++)
        follow(&survey, &past->moves.items[i], true);
    struct occupant *occupant;
    map_each (occupant, &survey.occupants)
        measure(&survey, occupant, true);
    for (size_t i = past->opening; i < past->moves.count; i++)
        follow(&survey, &past->moves.items[i], false);
    ordmap_clear(&survey.occupants);
    ordmap_clear(&survey.segments);
}

/* Works out the size of each block in a snapshot's history, whose entries give only requests.
 *
 * A block is its rounded request, or all of the free block that it was taken from if the rest is
 * too small to split off. Free blocks follow from the addresses, so the size is certain for each
 * block whose allocation the history holds. */
#include "tools/pickle/history.h"

struct placed_block {
    struct range range; /* the room that it can have: up to the next block, or its segment's end */
    uint32_t block;
    bool is_given;  /* the snapshot gives its size */
    bool is_unsure; /* it is older than the history, so its hole is unknown */
};

struct sizer {
    struct snapshot_history *history;
    const struct pytorch_snapshot *snapshot;
    struct ordmap blocks;
    struct ordmap segments; /* plain ones only: in pages, every block is cut to size */
};

static const struct range *segment_at(const struct sizer *sizer, uint64_t address)
{
    return last_overlap(&sizer->segments, (struct range){address, 1});
}

static uint64_t room_at(const struct sizer *sizer, uint64_t address)
{
    const struct range *segment = segment_at(sizer, address);
    const struct range *next =
        ordmap_after(&sizer->blocks, ordmap_seek(&sizer->blocks, address + 1));
    return min_u64(next ? next->address : UINT64_MAX,
                   segment ? segment->address + segment->size : UINT64_MAX) -
           address;
}

static void measure(struct sizer *sizer, struct placed_block *placed, bool is_old)
{
    struct snapshot_block *block = &sizer->history->blocks.items[placed->block];
    uint64_t room = placed->range.size = room_at(sizer, block->address);
    uint64_t size = min_u64(conf_round_up(&sizer->snapshot->conf, block->requested), room);
    bool may_have_tail = size > SMALL_REQUEST && segment_at(sizer, block->address);
    /* No hole of the large pool is this small, so the rule also holds for an old block. */
    if (may_have_tail && (room - size <= SMALL_REQUEST || size >= sizer->snapshot->conf.max_split))
        size = room;
    bool is_unsure = is_old && may_have_tail && size < room;
    if (!placed->is_given) {
        block->size = size;
        placed->is_unsure = is_unsure;
    } else if (block->size != size && !is_old && !sizer->snapshot->is_export) {
        sizer->history->has_rough_sizes = true; /* the job had settings that the snapshot lacks */
    }
}

/* A block takes the low end of its hole, which shows where the one before it ends. */
static void bound_previous_block(struct sizer *sizer, uint64_t address)
{
    struct placed_block *before =
        ordmap_before(&sizer->blocks, ordmap_seek(&sizer->blocks, address));
    if (!before || address - before->range.address >= before->range.size)
        return;
    struct snapshot_block *block = &sizer->history->blocks.items[before->block];
    uint64_t distance = before->range.size = address - block->address;
    if (before->is_given || (distance > block->size && !segment_at(sizer, block->address)))
        return;
    sizer->history->has_rough_sizes |= distance != block->size && !before->is_unsure;
    block->size = distance;
    before->is_unsure = false;
}

static struct placed_block *place_block(struct sizer *sizer, uint32_t index)
{
    const struct snapshot_block *block = &sizer->history->blocks.items[index];
    struct placed_block *placed = ordmap_obtain(&sizer->blocks, block->address);
    *placed = (struct placed_block){{block->address, 0}, index, .is_given = block->size != 0};
    return placed;
}

static void remove_block(struct sizer *sizer, uint32_t index)
{
    uint64_t address = sizer->history->blocks.items[index].address;
    const struct placed_block *placed = ordmap_find(&sizer->blocks, address);
    sizer->history->has_rough_sizes |= placed && placed->is_unsure;
    ordmap_erase(&sizer->blocks, address);
}

static void follow(struct sizer *sizer, const struct history_op *op, bool is_initial)
{
    if (op->kind == HISTORY_ALLOC && is_initial) {
        place_block(sizer, op->index);
    } else if (op->kind == HISTORY_ALLOC) {
        bound_previous_block(sizer, sizer->history->blocks.items[op->index].address);
        measure(sizer, place_block(sizer, op->index), false);
    } else if (op->kind == HISTORY_FREE || op->kind == HISTORY_COMPLETE) {
        remove_block(sizer, op->index);
    } else if (op->kind == HISTORY_GROW || op->kind == HISTORY_SHRINK) {
        const struct extent *extent = &sizer->history->extents.items[op->index];
        if (op->kind == HISTORY_SHRINK)
            ordmap_erase(&sizer->segments, extent->address);
        else if (!extent->page)
            *(struct range *)ordmap_obtain(&sizer->segments, extent->address) =
                (struct range){extent->address, extent->size};
    }
}

void snapshot_history_size_blocks(struct snapshot_history *history,
                                  const struct pytorch_snapshot *snapshot)
{
    struct sizer sizer = {history, snapshot, .blocks.item_size = sizeof(struct placed_block),
                          .segments.item_size = sizeof(struct range)};
    for (size_t i = 0; i < history->initial_ops; i++)
        follow(&sizer, &history->ops.items[i], true);
    struct placed_block *placed;
    map_each (placed, &sizer.blocks)
        measure(&sizer, placed, true);
    for (size_t i = history->initial_ops; i < history->ops.count; i++)
        follow(&sizer, &history->ops.items[i], false);
    ordmap_clear(&sizer.blocks);
    ordmap_clear(&sizer.segments);
}

#include "core/model/segments.h"

#include "core/model/rules.h"

static uint64_t overlap(const struct block *a, const struct block *b)
{
    uint64_t start = max_u64(a->address, b->address), end = min_u64(block_end(a), block_end(b));
    return minus_or_zero(end, start);
}

const struct region *model_segment_at(const struct model *model, uint64_t address)
{
    const struct region *below = ordmap_floor(&model->tables[TABLE_SEGMENTS], address);
    return below && address - below->block.address < below->block.size ? below : NULL;
}

uint64_t segments_occupy(struct model *model, const struct block *block, uint64_t sign)
{
    const struct ordmap *segments = &model->tables[TABLE_SEGMENTS];
    struct place place = seek_overlap(segments, block->address);
    uint64_t covered = 0;
    for (struct region *segment;
         covered < block->size && (segment = ordmap_next(segments, &place));) {
        uint64_t bytes = overlap(&segment->block, block);
        if (!bytes)
            break;
        if (!covered)
            *recent_segment(model, block->address) = segment;
        segment_change_use(model->devices[segment->block.device], segment,
                           block->role == ROLE_PENDING, sign * bytes);
        covered += bytes;
    }
    return covered;
}

static void count_use(const struct model *model, struct region *segment)
{
    const struct ordmap *tensors = model_table(model, TABLE_TENSORS);
    struct place place = seek_overlap(tensors, segment->block.address);
    segment->live = segment->pending = 0;
    for (struct block *block;
         (block = ordmap_next(tensors, &place)) && overlap(block, &segment->block);)
        *(block->role == ROLE_PENDING ? &segment->pending : &segment->live) +=
            overlap(block, &segment->block);
}

void segments_recount(struct model *model)
{
    struct region *segment;
    map_each (segment, &model->tables[TABLE_SEGMENTS]) {
        count_use(model, segment);
        model->devices[segment->block.device]->stranded_bytes += segment_stranded(segment);
    }
}

void segment_remove(struct model *model, uint64_t address)
{
    struct region *segment = ordmap_find(&model->tables[TABLE_SEGMENTS], address);
    if (!segment)
        return;
    struct device *device = model->devices[segment->block.device];
    device->segment_bytes -= segment->block.size;
    device->stranded_bytes -= segment_stranded(segment);
    device->fresh_bytes -= segment->block.flags & BLOCK_FRESH ? segment->block.size : 0;
    block_removed(model, device, &segment->block);
    ordmap_erase(&model->tables[TABLE_SEGMENTS], address);
    memset(model->recent_segments, 0, sizeof model->recent_segments);
}

void segment_add(struct model *model, struct region segment)
{
    struct ordmap *segments = &model->tables[TABLE_SEGMENTS];
    /* Only a lost free leaves a segment in the way. */
    for (struct block *old;
         (old = ordmap_after(segments, seek_overlap(segments, segment.block.address))) &&
         overlap(old, &segment.block);)
        segment_remove(model, old->address);

    count_use(model, &segment);
    segment.block.role = ROLE_SEGMENT;
    segment.hole_state = HOLE_CHANGING;
    segment.block.serial = model->serial;
    struct device *device = model_device(model, segment.block.device);
    if (!segment.live && !segment.pending) {
        segment.block.flags |= BLOCK_FRESH;
        device->fresh_bytes += segment.block.size;
    }
    device->segment_bytes += segment.block.size;
    device->stranded_bytes += segment_stranded(&segment);
    store_region(model, TABLE_SEGMENTS, &segment);
    block_added(model, &segment.block);
    memset(model->recent_segments, 0, sizeof model->recent_segments);
    sleep_end(model, &segment.block);
}

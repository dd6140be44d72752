/* PyTorch's segments, and how much of each its blocks fill. */
#pragma once

#include "core/model/layout.h"

void segment_add(struct model *model, struct region segment);
void segment_remove(struct model *model, uint64_t address);
void segments_recount(struct model *model);

/* `device` is the segment's. */
static inline void segment_change_use(struct device *device, struct region *segment,
                                      bool is_pending, uint64_t bytes)
{
    uint64_t stranded = segment_stranded(segment);
    *(is_pending ? &segment->pending : &segment->live) += bytes;
    device->stranded_bytes += segment_stranded(segment) - stranded;
    segment->hole_state = HOLE_CHANGING;
    if (segment->block.flags & BLOCK_FRESH) {
        segment->block.flags &= ~BLOCK_FRESH;
        device->fresh_bytes -= segment->block.size;
    }
}

/* No segment is smaller than 2 MiB. */
static inline struct region **recent_segment(struct model *model, uint64_t address)
{
    return &model->recent_segments[(address >> 21) * 0x9e3779b97f4a7c15 /
                                   (UINT64_MAX / RECENT_SEGMENTS + 1)];
}

/* The recent segment that holds all of a range; NULL for an empty one. */
static inline struct region *segment_around(struct model *model, uint64_t address, uint64_t size)
{
    struct region *segment = *recent_segment(model, address);
    uint64_t offset = segment ? address - segment->block.address : 0;
    bool holds = segment && offset < segment->block.size && size - 1 < segment->block.size - offset;
    return holds ? segment : NULL;
}

/* Adds a block to the segments under it, or with `sign` -1 takes it out. Returns the bytes of it
 * that segments cover. */
uint64_t segments_occupy(struct model *model, const struct block *block, uint64_t sign);

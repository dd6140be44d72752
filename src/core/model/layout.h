/* The blocks and segments of one device at one moment, and the holes between them. */
#pragma once

#include "core/model/state.h"

/* Each list is in address order, folded entries aside. */
struct layout {
    block_list tensors; /* live and pending */
    block_list segments;
    block_list direct;
};

/* `watermark` is one of the device's, or NULL for now. Replaces what `layout` held. */
void layout_gather(struct layout *layout, const struct model *model, const struct device *device,
                   const struct watermark *watermark);
/* Closing an interval of the timeline needs the largest hole at several moments of it. So that this
 * need not visit every block, segments that the interval left alone (quiet ones) remember theirs.
 * This gathers the others, and all pages, with their tensors. */
void layout_gather_changing(struct layout *layout, const struct model *model,
                            const struct device *device, const struct watermark *watermark);
void layout_free(struct layout *layout);

/* Joins the adjacent pages that start at segment `*index`, as PyTorch shows an expandable
 * segment, and moves past them. */
struct block layout_next_run(const struct layout *layout, size_t *index);
uint64_t layout_largest_hole(const struct layout *layout);
/* The largest hole in the segments that layout_gather_changing leaves out. */
uint64_t layout_largest_quiet_hole(struct model *model, const struct device *device);
/* Call it when the device's interval closes. */
void layout_settle(struct model *model, const struct device *device);

/* What the driver's whole pages add to its plain allocations; UNKNOWN if some are folded. */
uint64_t layout_rounding(const struct layout *layout, const struct model *model);

/* The index of the first tensor from `index` on that ends after `address`. */
static inline size_t layout_skip_to(const struct layout *layout, size_t index, uint64_t address)
{
    const struct block *tensors = layout->tensors.items;
    while (index < layout->tensors.count && tensors[index].address + tensors[index].size <= address)
        index++;
    return index;
}

/* In a plain segment this is PyTorch's inactive_split_bytes. In a page it is what empty_cache()
 * would leave idle, and that first waits for pending blocks. */
static inline uint64_t segment_stranded(const struct region *segment)
{
    uint64_t used = segment->live + (segment->block.flags & BLOCK_PAGE ? 0 : segment->pending);
    return used ? segment->block.size - used : 0;
}

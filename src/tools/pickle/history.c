#include "tools/pickle/history.h"

enum { MOST_SEGMENTS = 1 << 19, SEGMENTS_PER_ENTRY = 32, PAIRS_TO_TRUST = 16 };

/* The model sums up every live block at each OOM, so their product has a limit too. */
enum { BASE_OOM_WORK = 1 << 26, OOM_WORK_PER_ENTRY = 64 };

/* A block that is live at the moment that the undoing has reached. */
struct live_block {
    struct range range;
    uint32_t block;
    uint32_t free_stack;
    bool is_gradient;  /* zero_grad() freed it */
    size_t completion; /* the index of its HISTORY_COMPLETE, plus 1; 0 if it has none */
};

/* Operations are gathered newest first, and reversed at the end. */
struct rewind {
    struct snapshot_history *history;
    const struct pytorch_snapshot *snapshot;
    struct ordmap live_blocks, segments; /* the second holds each plain segment and each page */
    uint64_t time, oom_work;
    bool has_free_requests; /* the skip_actions option can leave them out */
    /* PyTorch gives a free the frames of its allocation, unless it was told to record those of the
     * free. These count which it did: in the first case, frees name the sites of old blocks. */
    uint64_t equal_stacks, other_stacks;
};

static void add_op(struct rewind *rewind, enum history_op_kind kind, size_t index)
{
    *vec_push(&rewind->history->ops) = (struct history_op){rewind->time, (uint32_t)index, kind};
}

static void add_extent_op(struct rewind *rewind, enum history_op_kind kind, struct extent extent)
{
    *vec_push(&rewind->history->extents) = extent;
    add_op(rewind, kind, rewind->history->extents.count - 1);
}

static struct snapshot_block *block_of(const struct rewind *rewind, const struct live_block *live)
{
    return &rewind->history->blocks.items[live->block];
}

static struct live_block *add_live_block(struct rewind *rewind, struct snapshot_block block)
{
    struct live_block *live = ordmap_obtain(&rewind->live_blocks, block.address);
    *live = (struct live_block){{block.address, block.size ? block.size : block.requested},
                                .block = (uint32_t)rewind->history->blocks.count};
    *vec_push(&rewind->history->blocks) = block;
    return live;
}

/* Goes back to before a block's allocation. */
static void undo_block(struct rewind *rewind, const struct live_block *live)
{
    if (block_of(rewind, live)->is_pending && live->completion && !rewind->has_free_requests)
        rewind->history->ops.items[live->completion - 1].kind = HISTORY_FREE;
    else if (block_of(rewind, live)->is_pending)
        add_op(rewind, HISTORY_DEFER, live->block);
    add_op(rewind, HISTORY_ALLOC, live->block);
    ordmap_erase(&rewind->live_blocks, live->range.address);
}

/* Whatever is in the way was allocated after this moment, by an entry that is missing. */
static void undo_blocks_in(struct rewind *rewind, struct range range)
{
    for (const struct live_block *live; (live = last_overlap(&rewind->live_blocks, range));) {
        undo_block(rewind, live);
        rewind->history->has_gaps = true;
    }
}

static void add_segments(struct rewind *rewind, struct extent extent)
{
    uint64_t end = extent.address + extent.size;
    extent.size = extent.page ? extent.page : extent.size;
    for (; extent.address < end && rewind->segments.count <= MOST_SEGMENTS;
         extent.address += extent.size)
        *(struct extent *)ordmap_obtain(&rewind->segments, extent.address) = extent;
}

/* An unmapped run whose length suits either pool is taken for large pages, until it shows
 * otherwise. */
static void split_page(struct rewind *rewind, uint64_t address)
{
    const struct extent *segment = last_overlap(&rewind->segments, (struct range){address, 1});
    if (!segment || segment->page <= SMALL_PAGE || segment->page % SMALL_PAGE)
        return;
    struct extent small = *segment;
    small.page = SMALL_PAGE;
    add_segments(rewind, small);
}

/* Goes back to before the segments and pages in `range` were taken. Returns their bytes. */
static uint64_t undo_segments(struct rewind *rewind, struct range range,
                              const struct snapshot_entry *entry)
{
    uint64_t bytes = 0;
    for (const struct extent *found; (found = last_overlap(&rewind->segments, range));) {
        struct extent segment = *found;
        ordmap_erase(&rewind->segments, segment.address);
        undo_blocks_in(rewind, (struct range){segment.address, segment.size});
        if (entry) {
            segment.stack = entry->stack;
            segment.is_private |= entry->is_private;
        }
        add_extent_op(rewind, HISTORY_GROW, segment);
        bytes += segment.size;
    }
    return bytes;
}

static void undo_growth(struct rewind *rewind, const struct snapshot_entry *entry)
{
    if (entry->size == SMALL_PAGE)
        split_page(rewind, entry->address);
    struct range range = {entry->address, entry->size};
    rewind->history->has_gaps |= undo_segments(rewind, range, entry) != entry->size;
}

static void undo_release(struct rewind *rewind, const struct snapshot_entry *entry)
{
    struct extent extent = {entry->address, entry->size, .stream = entry->stream,
                            .device = entry->device, .is_private = entry->is_private};
    struct range range = {entry->address, entry->size};
    if (entry->action == ACTION_SEGMENT_UNMAP)
        extent.page = page_of(&rewind->snapshot->conf, entry->size);
    undo_blocks_in(rewind, range);
    rewind->history->has_gaps |= undo_segments(rewind, range, NULL) != 0;
    add_segments(rewind, extent);
    add_extent_op(rewind, HISTORY_SHRINK, extent);
}

static bool has_segment(const struct rewind *rewind, const struct snapshot_entry *entry)
{
    uint64_t last = entry->address + entry->size - 1;
    const struct extent *first = last_overlap(&rewind->segments, (struct range){entry->address, 1});
    if (!first || first->device != entry->device)
        return false;
    return last < first->address + first->size ||
           (first->page && last_overlap(&rewind->segments, (struct range){last, 1}));
}

/* Brings back the block that a free ended. */
static void undo_free(struct rewind *rewind, const struct snapshot_entry *entry,
                      enum history_op_kind kind)
{
    if (!has_segment(rewind, entry)) {
        rewind->history->has_gaps = true;
        return;
    }
    if (entry->size <= SMALL_REQUEST && rewind->snapshot->conf.large_segment != SMALL_PAGE)
        split_page(rewind, entry->address);
    undo_blocks_in(rewind, (struct range){entry->address, entry->size});
    struct snapshot_block block = {entry->address, entry->size, .device = entry->device,
                                   .is_pending = kind == HISTORY_COMPLETE};
    block.size = rewind->snapshot->is_export ? entry->size : 0;
    struct live_block *live = add_live_block(rewind, block);
    add_op(rewind, kind, live->block);
    live->completion = block.is_pending ? rewind->history->ops.count : 0;
    live->free_stack = entry->stack;
    live->is_gradient = entry->is_backward;
}

static void undo_free_request(struct rewind *rewind, const struct snapshot_entry *entry)
{
    struct snapshot_history *history = rewind->history;
    struct live_block *live = ordmap_find(&rewind->live_blocks, entry->address);
    if (!live || !block_of(rewind, live)->is_pending) {
        undo_free(rewind, entry, HISTORY_FREE);
        return;
    }
    block_of(rewind, live)->is_pending = false;
    live->free_stack = entry->stack;
    live->is_gradient = entry->is_backward;
    bool is_at_once = live->completion && live->completion == history->ops.count;
    history->ops.count -= is_at_once;
    add_op(rewind, is_at_once ? HISTORY_FREE : HISTORY_DEFER, live->block);
}

static void undo_alloc(struct rewind *rewind, const struct snapshot_entry *entry)
{
    const struct live_block *live = ordmap_find(&rewind->live_blocks, entry->address);
    if (!live) {
        rewind->history->has_gaps = true;
        return;
    }
    if (entry->stack)
        block_of(rewind, live)->stack = entry->stack;
    if (entry->stack && live->free_stack && !entry->is_backward)
        ++*(entry->stack == live->free_stack ? &rewind->equal_stacks : &rewind->other_stacks);
    undo_block(rewind, live);
}

static void undo_oom(struct rewind *rewind, const struct snapshot_entry *entry)
{
    rewind->oom_work += rewind->live_blocks.count + rewind->segments.count;
    add_op(rewind, HISTORY_OOM, (size_t)(entry - rewind->snapshot->entries.items));
}

static void undo(struct rewind *rewind, const struct snapshot_entry *entry)
{
    rewind->time = entry->time;
    if (entry->action == ACTION_ALLOC)
        undo_alloc(rewind, entry);
    else if (entry->action == ACTION_FREE_REQUESTED)
        undo_free_request(rewind, entry);
    else if (entry->action == ACTION_FREE_COMPLETED)
        undo_free(rewind, entry, HISTORY_COMPLETE);
    else if (entry->action == ACTION_SEGMENT_ALLOC || entry->action == ACTION_SEGMENT_MAP)
        undo_growth(rewind, entry);
    else if (entry->action == ACTION_OOM)
        undo_oom(rewind, entry);
    else
        undo_release(rewind, entry);
}

static void undo_initial_state(struct rewind *rewind)
{
    const struct range everything = {0, UINT64_MAX};
    struct snapshot_history *history = rewind->history;
    size_t later = history->ops.count;
    bool frees_name_sites = rewind->snapshot->is_export ||
                            (rewind->equal_stacks >= PAIRS_TO_TRUST && !rewind->other_stacks);
    rewind->time = 0;
    for (const struct live_block *live; (live = last_overlap(&rewind->live_blocks, everything));) {
        if ((frees_name_sites || live->is_gradient) && !block_of(rewind, live)->stack)
            block_of(rewind, live)->stack = live->free_stack;
        undo_block(rewind, live);
    }
    undo_segments(rewind, everything, NULL);
    history->initial_ops = history->ops.count - later;
    history->has_gaps |= history->initial_ops && later && rewind->snapshot->omits_frees;
    for (size_t i = 0; i < history->ops.count / 2; i++) {
        struct history_op *early = &history->ops.items[history->ops.count - 1 - i],
                          swapped = *early;
        *early = history->ops.items[i];
        history->ops.items[i] = swapped;
    }
}

static const char *passed_limit(const struct rewind *rewind)
{
    size_t entries = rewind->snapshot->entries.count;
    if (rewind->segments.count > MOST_SEGMENTS ||
        rewind->history->extents.count > MOST_SEGMENTS + SEGMENTS_PER_ENTRY * entries)
        return "the snapshot is past the limit of 524,288 segments and pages";
    if (rewind->oom_work > BASE_OOM_WORK + OOM_WORK_PER_ENTRY * entries)
        return "the snapshot is past the limit on OOMs times live blocks: 67,108,864, and 64 for "
               "each entry";
    return NULL;
}

static const char *undo_all(struct rewind *rewind)
{
    const struct pytorch_snapshot *snapshot = rewind->snapshot;
    vec_each (segment, &snapshot->segments) {
        if (last_overlap(&rewind->segments, (struct range){segment->address, segment->size}))
            return "the snapshot is damaged: two of its segments overlap";
        add_segments(rewind, *segment);
    }
    vec_each (entry, &snapshot->entries)
        rewind->has_free_requests |= entry->action == ACTION_FREE_REQUESTED;
    vec_each (block, &snapshot->blocks)
        add_live_block(rewind, *block);
    for (size_t i = snapshot->entries.count; i && !passed_limit(rewind); i--)
        undo(rewind, &snapshot->entries.items[i - 1]);
    const char *problem = passed_limit(rewind);
    if (!problem)
        undo_initial_state(rewind);
    return problem;
}

const char *snapshot_history_rebuild(struct snapshot_history *history,
                                     const struct pytorch_snapshot *snapshot)
{
    *history = (struct snapshot_history){0};
    struct rewind rewind = {history, snapshot, .live_blocks.item_size = sizeof(struct live_block),
                            .segments.item_size = sizeof(struct extent)};
    const char *problem = undo_all(&rewind);
    ordmap_clear(&rewind.live_blocks);
    ordmap_clear(&rewind.segments);
    return problem;
}

void snapshot_history_free(struct snapshot_history *history)
{
    vec_free(&history->blocks);
    vec_free(&history->extents);
    vec_free(&history->ops);
}

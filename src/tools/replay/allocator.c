#include "tools/replay/allocator.h"

#include "base/hash.h"

enum { SLAB_BLOCKS = 256 };

static bool is_large(uint32_t pool)
{
    return pool % 2;
}

uint64_t allocator_page_size(const struct allocator *allocator, uint32_t pool)
{
    return is_large(pool) ? allocator->conf.large_segment : SMALL_PAGE;
}

uint64_t allocator_address_space(const struct allocator *allocator, uint32_t pool)
{
    return round_up_to(allocator->capacity + allocator->capacity / 8,
                       allocator_page_size(allocator, pool));
}

static void discard(struct allocator *allocator, struct pool_block *block)
{
    block->after = allocator->spare;
    allocator->spare = block;
}

static struct pool_block *copy_block(struct allocator *allocator, const struct pool_block *original)
{
    if (!allocator->spare) {
        struct pool_block *slab = memory_zeroed(SLAB_BLOCKS * sizeof *slab);
        *vec_push(&allocator->slabs) = slab;
        for (size_t i = 0; i < SLAB_BLOCKS; i++) {
            slab[i].priority = (uint32_t)scramble(allocator->slabs.count * SLAB_BLOCKS + i);
            discard(allocator, &slab[i]);
        }
    }
    struct pool_block *block = allocator->spare;
    uint32_t priority = block->priority;
    allocator->spare = block->after;
    *block = *original;
    block->priority = priority;
    return block;
}

/* The bytes before a block's first whole page. */
static uint64_t lead_of(const struct allocator *allocator, const struct pool_block *block)
{
    uint64_t offset = block->address - block->base;
    return round_up_to(offset, allocator_page_size(allocator, block->pool)) - offset;
}

static uint64_t releasable_in(const struct allocator *allocator, const struct pool_block *block)
{
    if (block->state != STATE_FREE)
        return 0;
    if (!allocator->conf.expandable)
        return block->before || block->after ? 0 : block->size;
    uint64_t page = allocator_page_size(allocator, block->pool);
    if (block->size < page)
        return 0;
    return (block->size - lead_of(allocator, block)) / page * page;
}

static struct block_tree *tree_of(struct allocator *allocator, const struct pool_block *block)
{
    struct pool *pool = &allocator->pools.items[block->pool];
    return block->state == STATE_FREE ? &pool->free : &pool->unmapped;
}

static void insert(struct allocator *allocator, struct pool_block *block)
{
    /* Free blocks are ordered by size. Unmapped ones are ordered by address, even in releases that
     * break ties by age. */
    bool has_addresses = allocator->placement.order != ORDER_NEWEST_FIRST;
    block->key = block->state == STATE_FREE ? block->size : has_addresses ? block->address : 0;
    block_tree_insert(tree_of(allocator, block), block);
    allocator->releasable += block->releasable = releasable_in(allocator, block);
}

static void erase(struct allocator *allocator, struct pool_block *block)
{
    block_tree_remove(tree_of(allocator, block), block);
    allocator->releasable -= block->releasable;
}

/* Splits a block that is in no tree after `size` bytes, and returns the rest. */
static struct pool_block *split(struct allocator *allocator, struct pool_block *block,
                                uint64_t size)
{
    ASSERT(size && size < block->size);
    struct pool_block *rest = copy_block(allocator, block);
    rest->address += size;
    rest->size -= size;
    rest->before = block;
    if (rest->after)
        rest->after->before = rest;
    block->size = size;
    block->after = rest;
    return rest;
}

static void merge_next(struct allocator *allocator, struct pool_block *block)
{
    struct pool_block *next = block->after;
    block->size += next->size;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    discard(allocator, next);
}

/* Makes a block that is in no tree free or unmapped, merges it with neighbours in the same state,
 * and puts the result in its tree. */
static struct pool_block *coalesce(struct allocator *allocator, struct pool_block *block,
                                   enum block_state state)
{
    block->state = state;
    if (block->after && block->after->state == state) {
        erase(allocator, block->after);
        merge_next(allocator, block);
    }
    if (block->before && block->before->state == state) {
        block = block->before;
        erase(allocator, block);
        merge_next(allocator, block);
    }
    insert(allocator, block);
    return block;
}

static struct pool_block *new_segment(struct allocator *allocator, uint32_t pool, uint64_t size,
                                      enum block_state state)
{
    struct pool_block whole = {.size = size, .pool = pool, .state = state};
    whole.segment_key = placement_add(&allocator->placement, allocator->next_address, size);
    whole.address = whole.base = allocator->next_address;
    allocator->next_address += size;
    struct pool_block *block = copy_block(allocator, &whole);
    insert(allocator, block);
    return block;
}

bool allocator_stays_within(struct allocator *allocator, uint64_t limit, uint64_t bytes)
{
    if (allocator->reserved + bytes <= limit)
        return true;
    allocator->shortfall = allocator->reserved + bytes - limit;
    if (!allocator->nearest_miss || allocator->shortfall < allocator->nearest_miss)
        allocator->nearest_miss = allocator->shortfall;
    return false;
}

static bool is_idle(const struct pool_block *block)
{
    return block && block->state <= STATE_UNMAPPED;
}

/* The start of the lowest run of free and unmapped blocks that is long enough, or NULL. */
static struct pool_block *find_addresses(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    const struct block_tree *tree = &allocator->pools.items[pool].unmapped;
    for (struct pool_block *gap = block_tree_first_from(tree, 0); gap;
         gap = block_tree_next(tree, gap)) {
        struct pool_block *start = is_idle(gap->before) ? gap->before : gap;
        uint64_t length = 0;
        for (const struct pool_block *at = start; length < size && is_idle(at); at = at->after)
            length += at->size;
        if (length >= size)
            return start;
    }
    return NULL;
}

/* What a run lacks of `size` bytes, in whole pages. */
static uint64_t pages_wanted(const struct pool_block *run, uint64_t size, uint64_t page)
{
    uint64_t wanted = 0;
    for (uint64_t length = 0; length < size; length += run->size, run = run->after)
        if (run->state == STATE_UNMAPPED)
            wanted += min_u64(run->size, round_up_to(size - length, page));
    return wanted;
}

static bool empty_segment_is_lower(const struct allocator *allocator, const struct pool_block *run)
{
    return allocator->placement.order == ORDER_NEWEST_FIRST || allocator->next_address < run->base;
}

/* PyTorch's try_allocate_expandable_block. It maps one unmapped block at a time, and those that
 * succeed stay mapped if a later one fails. */
static struct pool_block *expand(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t page = allocator_page_size(allocator, pool);
    struct pool_block *run = find_addresses(allocator, pool, size);
    bool *has_empty_segment = &allocator->pools.items[pool].has_empty_segment;
    if (!run || (*has_empty_segment && empty_segment_is_lower(allocator, run))) {
        *has_empty_segment =
            !allocator_stays_within(allocator, allocator->room, round_up_to(size, page));
        if (*has_empty_segment)
            return NULL;
        uint64_t reach = max_u64(allocator_address_space(allocator, pool), round_up_to(size, page));
        run = new_segment(allocator, pool, reach, STATE_UNMAPPED);
    }
    while (run->state == STATE_UNMAPPED || run->size < size) {
        struct pool_block *gap = run->state == STATE_UNMAPPED ? run : run->after;
        uint64_t lacking = gap == run ? size : size - run->size;
        uint64_t bytes = min_u64(gap->size, round_up_to(lacking, page));
        if (!allocator_stays_within(allocator, allocator->room, bytes)) {
            allocator_stays_within(allocator, allocator->room, pages_wanted(run, size, page));
            return NULL;
        }
        erase(allocator, gap);
        if (bytes < gap->size)
            insert(allocator, split(allocator, gap, bytes));
        allocator->reserved += bytes;
        run = coalesce(allocator, gap, STATE_FREE);
    }
    return run;
}

/* PyTorch's alloc_block. It compares the cap with the size of a plain segment, even when it is
 * going to map pages. */
static struct pool_block *grow(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t bytes = conf_segment_size(&allocator->conf, size);
    if (!allocator_stays_within(allocator, allocator->cap, bytes))
        return NULL;
    if (allocator->conf.expandable)
        return expand(allocator, pool, size);
    if (!allocator_stays_within(allocator, allocator->room, bytes))
        return NULL;
    allocator->reserved += bytes;
    return new_segment(allocator, pool, bytes, STATE_FREE);
}

static void drop_segment(struct allocator *allocator, struct pool_block *block)
{
    erase(allocator, block);
    placement_remove(&allocator->placement, block->segment_key, block->size);
    allocator->reserved -= block->state == STATE_FREE ? block->size : 0;
    discard(allocator, block);
}

static void unmap_pages(struct allocator *allocator, struct pool_block *block)
{
    uint64_t lead = lead_of(allocator, block), bytes = releasable_in(allocator, block);
    erase(allocator, block);
    if (lead) {
        block = split(allocator, block, lead);
        insert(allocator, block->before);
    }
    if (bytes < block->size)
        insert(allocator, split(allocator, block, bytes));
    allocator->reserved -= bytes;
    block = coalesce(allocator, block, STATE_UNMAPPED);
    if (!block->before && !block->after)
        drop_segment(allocator, block);
}

void allocator_empty_cache(struct allocator *allocator)
{
    for (uint32_t slot = 0; allocator->pending_bytes && slot < allocator->slots.count; slot++)
        if (allocator->slots.items[slot] && allocator->slots.items[slot]->state == STATE_PENDING)
            allocator_free(allocator, slot);
    vec_each (pool, &allocator->pools) {
        struct pool_block *next = block_tree_first_from(&pool->free, SMALL_PAGE);
        for (struct pool_block *block; allocator->releasable && (block = next);) {
            next = block_tree_next(&pool->free, block);
            if (releasable_in(allocator, block))
                (allocator->conf.expandable ? unmap_pages : drop_segment)(allocator, block);
        }
    }
}

/* PyTorch's release_available_cached_blocks, for max_split_size_mb. It releases one oversize
 * segment that is large enough, or else the largest ones, and returns whether that was enough. */
static bool release_oversize(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t max_split = allocator->conf.max_split, wanted = max_u64(size, max_split);
    if (max_split == NO_LIMIT || allocator->conf.expandable)
        return false;
    const struct block_tree *tree = &allocator->pools.items[pool].free;
    struct pool_block *block = block_tree_first_from(tree, wanted);
    for (uint64_t released = 0; released < wanted; block = NULL) {
        block = block ? block : block_tree_last_below(tree, wanted);
        if (!block || block->size < max_split || !releasable_in(allocator, block))
            return false;
        released += block->size;
        drop_segment(allocator, block);
    }
    return true;
}

static uint64_t size_if_expanded(const struct pool_block *block)
{
    bool can_expand = block->after && block->after->state == STATE_UNMAPPED;
    return block->size + (can_expand ? block->after->size : 0);
}

struct pool_block *allocator_find_free(struct allocator *allocator, uint32_t stream, uint64_t size)
{
    const struct conf *conf = &allocator->conf;
    uint32_t pool = pool_for(stream, size > SMALL_REQUEST);
    const struct block_tree *tree = &vec_reach(&allocator->pools, pool)->free;
    struct pool_block *best = block_tree_first_from(tree, size);
    if (!best)
        return NULL;
    /* A block that could grow into unmapped addresses counts at the size that it could reach. */
    for (struct pool_block *next; size_if_expanded(best) > best->size &&
                                  (next = block_tree_next(tree, best)) &&
                                  size_if_expanded(next) < size_if_expanded(best);)
        best = next;
    uint64_t too_large = size < conf->max_split ? conf->max_split : size + conf->max_rounding;
    return best->size < too_large ? best : NULL;
}

uint64_t allocator_largest_free_below(struct allocator *allocator, uint32_t stream, uint64_t size)
{
    uint32_t pool = pool_for(stream, true);
    const struct pool_block *hole =
        block_tree_last_below(&vec_reach(&allocator->pools, pool)->free, size);
    return hole ? hole->size : 0;
}

static bool should_split(const struct conf *conf, const struct pool_block *block, uint64_t size)
{
    if (!is_large(block->pool) || conf->expandable)
        return block->size - size >= BLOCK_GRAIN;
    return size < conf->max_split && block->size - size > SMALL_REQUEST;
}

NOINLINE static struct pool_block *grow_by_any_means(struct allocator *allocator, uint32_t pool,
                                                     uint64_t size)
{
    struct pool_block *block = grow(allocator, pool, size);
    if (!block && release_oversize(allocator, pool, size))
        block = grow(allocator, pool, size);
    if (!block) {
        allocator_empty_cache(allocator);
        block = grow(allocator, pool, size);
    }
    return block;
}

FLATTEN const struct pool_block *allocator_malloc(struct allocator *allocator, uint32_t slot,
                                                  uint32_t stream, uint64_t size)
{
    struct pool_block *block = allocator_find_free(allocator, stream, size);
    if (!block)
        block = grow_by_any_means(allocator, pool_for(stream, size > SMALL_REQUEST), size);
    if (!block)
        return NULL;
    erase(allocator, block);
    if (should_split(&allocator->conf, block, size))
        insert(allocator, split(allocator, block, size));
    block->state = STATE_ALLOCATED;
    allocator->in_blocks += block->size;
    ASSERT(block->size >= size && allocator->in_blocks <= allocator->reserved);
    return *vec_reach(&allocator->slots, slot) = block;
}

void allocator_defer_free(struct allocator *allocator, uint32_t slot)
{
    struct pool_block *block = *vec_reach(&allocator->slots, slot);
    if (block && block->state == STATE_ALLOCATED) {
        block->state = STATE_PENDING;
        allocator->pending_bytes += block->size;
    }
}

FLATTEN void allocator_free(struct allocator *allocator, uint32_t slot)
{
    struct pool_block *block = *vec_reach(&allocator->slots, slot);
    if (!block)
        return;
    allocator->slots.items[slot] = NULL;
    allocator->in_blocks -= block->size;
    allocator->pending_bytes -= block->state == STATE_PENDING ? block->size : 0;
    coalesce(allocator, block, STATE_FREE);
}

void allocator_add_segment(struct allocator *allocator, uint32_t pool, uint64_t address,
                           uint64_t segment_key, const span_list *spans)
{
    struct pool_block whole = {
        .segment_key = segment_key, .address = address, .base = address, .pool = pool};
    vec_each (span, spans)
        whole.size += span->size;
    (void)vec_reach(&allocator->pools, pool);
    struct pool_block *rest = copy_block(allocator, &whole);
    vec_each (span, spans) {
        struct pool_block *block = rest;
        if (span->size < block->size)
            rest = split(allocator, block, span->size);
        block->state = span->state;
        allocator->reserved += span->state == STATE_UNMAPPED ? 0 : span->size;
        allocator->in_blocks += is_idle(block) ? 0 : span->size;
        allocator->pending_bytes += span->state == STATE_PENDING ? span->size : 0;
        if (is_idle(block))
            insert(allocator, block);
        else
            *vec_reach(&allocator->slots, span->slot) = block;
    }
}

static uint64_t add_block(uint64_t hash, const struct pool_block *block)
{
    return hash_step(hash_step(hash_step(hash, block->address), block->size), block->state);
}

static uint64_t add_tree(uint64_t hash, const struct block_tree *tree)
{
    for (const struct pool_block *block = block_tree_first_from(tree, 0); block;
         block = block_tree_next(tree, block))
        hash = add_block(hash, block);
    return hash;
}

uint64_t allocator_fingerprint(const struct allocator *allocator)
{
    /* Where a new segment goes depends on how many there have been. */
    uint64_t hash = hash_step(allocator->placement.count, allocator->reserved);
    vec_each (slot, &allocator->slots)
        hash = *slot ? add_block(hash, *slot) : hash_step(hash, 0);
    vec_each (pool, &allocator->pools)
        hash = hash_step(add_tree(add_tree(hash, &pool->free), &pool->unmapped),
                         pool->has_empty_segment);
    return hash;
}

void allocator_destroy(struct allocator *allocator)
{
    vec_each (slab, &allocator->slabs)
        free(*slab);
    vec_free(&allocator->slabs);
    vec_free(&allocator->slots);
    vec_each (pool, &allocator->pools) {
        block_tree_free(&pool->free);
        block_tree_free(&pool->unmapped);
    }
    vec_free(&allocator->pools);
    placement_free(&allocator->placement);
}

#include "tools/whatif/allocator.h"

#define OWN_SEGMENT_FROM (10 * MIB) /* smaller requests share a large segment */

enum { SLAB_PIECES = 256 };

static bool is_large(uint32_t pool)
{
    return pool % 2;
}

uint64_t allocator_segment_size(const struct allocator *allocator, uint64_t size)
{
    if (size <= SMALL_REQUEST)
        return SMALL_SEGMENT;
    return size < OWN_SEGMENT_FROM ? allocator->conf.large_segment : round_up_to(size, 2 * MIB);
}

uint64_t allocator_page_size(const struct allocator *allocator, uint32_t pool)
{
    return is_large(pool) ? allocator->conf.large_segment : SMALL_SEGMENT;
}

uint64_t allocator_reach(const struct allocator *allocator, uint32_t pool)
{
    return round_up_to(allocator->capacity + allocator->capacity / 8,
                       allocator_page_size(allocator, pool));
}

static void discard(struct allocator *allocator, struct piece *piece)
{
    piece->after = allocator->spare;
    allocator->spare = piece;
}

static struct piece *copy_piece(struct allocator *allocator, const struct piece *original)
{
    if (!allocator->spare) {
        struct piece *slab = memory_zeroed(SLAB_PIECES * sizeof *slab);
        *vec_push(&allocator->slabs) = slab;
        for (size_t i = 0; i < SLAB_PIECES; i++) {
            slab[i].priority = (uint32_t)scramble(allocator->slabs.count * SLAB_PIECES + i);
            discard(allocator, &slab[i]);
        }
    }
    struct piece *piece = allocator->spare;
    uint32_t priority = piece->priority;
    allocator->spare = piece->after;
    *piece = *original;
    piece->priority = priority;
    return piece;
}

/* The bytes before a piece's first whole page. */
static uint64_t lead_of(const struct allocator *allocator, const struct piece *piece)
{
    uint64_t offset = piece->address - piece->base;
    return round_up_to(offset, allocator_page_size(allocator, piece->pool)) - offset;
}

static uint64_t releasable_in(const struct allocator *allocator, const struct piece *piece)
{
    if (piece->state != PIECE_FREE)
        return 0;
    if (!allocator->conf.expandable)
        return piece->before || piece->after ? 0 : piece->size;
    uint64_t page = allocator_page_size(allocator, piece->pool);
    if (piece->size < page)
        return 0;
    return (piece->size - lead_of(allocator, piece)) / page * page;
}

static struct piece **set_of(struct allocator *allocator, const struct piece *piece)
{
    struct pool *pool = &allocator->pools.items[piece->pool];
    return piece->state == PIECE_FREE ? &pool->free : &pool->unmapped;
}

static void enlist(struct allocator *allocator, struct piece *piece)
{
    /* Unmapped pieces go by address even where free ones go by age. */
    bool has_addresses = allocator->placement.tie != TIE_NEWER;
    piece->key = piece->state == PIECE_FREE ? piece->size : has_addresses ? piece->address : 0;
    pieces_insert(set_of(allocator, piece), piece);
    allocator->releasable += releasable_in(allocator, piece);
}

static void delist(struct allocator *allocator, struct piece *piece)
{
    pieces_remove(set_of(allocator, piece), piece);
    allocator->releasable -= releasable_in(allocator, piece);
}

/* Cuts an unlisted piece after `size` bytes, and returns the rest. */
static struct piece *cut(struct allocator *allocator, struct piece *piece, uint64_t size)
{
    struct piece *rest = copy_piece(allocator, piece);
    rest->address += size;
    rest->size -= size;
    rest->before = piece;
    if (rest->after)
        rest->after->before = rest;
    piece->size = size;
    piece->after = rest;
    return rest;
}

static void swallow_next(struct allocator *allocator, struct piece *piece)
{
    struct piece *next = piece->after;
    piece->size += next->size;
    piece->after = next->after;
    if (piece->after)
        piece->after->before = piece;
    discard(allocator, next);
}

/* Gives an unlisted piece an idle state, joins it to like neighbours, and lists the whole. */
static struct piece *settle(struct allocator *allocator, struct piece *piece,
                            enum piece_state state)
{
    piece->state = state;
    if (piece->after && piece->after->state == state) {
        delist(allocator, piece->after);
        swallow_next(allocator, piece);
    }
    if (piece->before && piece->before->state == state) {
        piece = piece->before;
        delist(allocator, piece);
        swallow_next(allocator, piece);
    }
    enlist(allocator, piece);
    return piece;
}

static struct piece *new_segment(struct allocator *allocator, uint32_t pool, uint64_t size,
                                 enum piece_state state)
{
    struct piece whole = {.size = size, .pool = pool, .state = state};
    whole.rank = placement_add(&allocator->placement, allocator->next_address, size);
    whole.address = whole.base = allocator->next_address;
    allocator->next_address += size;
    struct piece *piece = copy_piece(allocator, &whole);
    enlist(allocator, piece);
    return piece;
}

static bool stays_within(struct allocator *allocator, uint64_t limit, uint64_t bytes)
{
    if (allocator->reserved + bytes <= limit)
        return true;
    allocator->shortfall = allocator->reserved + bytes - limit;
    return false;
}

static bool is_idle(const struct piece *piece)
{
    return piece && piece->state <= PIECE_UNMAPPED;
}

/* The start of the lowest run of free and unmapped pieces that is long enough, or NULL. */
static struct piece *find_addresses(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    struct piece *set = allocator->pools.items[pool].unmapped;
    for (struct piece *gap = pieces_first_from(set, 0); gap; gap = pieces_next(set, gap)) {
        struct piece *start = is_idle(gap->before) ? gap->before : gap;
        uint64_t length = 0;
        for (const struct piece *at = start; length < size && is_idle(at); at = at->after)
            length += at->size;
        if (length >= size)
            return start;
    }
    return NULL;
}

/* What a run lacks of `size` bytes, in whole pages. */
static uint64_t pages_wanted(const struct piece *run, uint64_t size, uint64_t page)
{
    uint64_t wanted = 0;
    for (uint64_t length = 0; length < size; length += run->size, run = run->after)
        if (run->state == PIECE_UNMAPPED)
            wanted += min_u64(run->size, round_up_to(size - length, page));
    return wanted;
}

static bool blank_comes_before(const struct allocator *allocator, const struct piece *run)
{
    return allocator->placement.tie == TIE_NEWER || allocator->next_address < run->base;
}

/* Gaps are mapped one at a time, and those that succeed stay mapped if a later one fails. */
static struct piece *expand(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t page = allocator_page_size(allocator, pool);
    struct piece *run = find_addresses(allocator, pool, size);
    bool *has_blank = &allocator->pools.items[pool].has_blank;
    if (!run || (*has_blank && blank_comes_before(allocator, run))) {
        *has_blank = !stays_within(allocator, allocator->room, round_up_to(size, page));
        if (*has_blank)
            return NULL;
        uint64_t reach = max_u64(allocator_reach(allocator, pool), round_up_to(size, page));
        run = new_segment(allocator, pool, reach, PIECE_UNMAPPED);
    }
    while (run->state == PIECE_UNMAPPED || run->size < size) {
        struct piece *gap = run->state == PIECE_UNMAPPED ? run : run->after;
        uint64_t lacking = gap == run ? size : size - run->size;
        uint64_t bytes = min_u64(gap->size, round_up_to(lacking, page));
        if (!stays_within(allocator, allocator->room, bytes)) {
            stays_within(allocator, allocator->room, pages_wanted(run, size, page));
            return NULL;
        }
        delist(allocator, gap);
        if (bytes < gap->size)
            enlist(allocator, cut(allocator, gap, bytes));
        allocator->reserved += bytes;
        run = settle(allocator, gap, PIECE_FREE);
    }
    return run;
}

/* The cap is held against a plain segment's size even when pages are what is mapped. */
static struct piece *grow(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t bytes = allocator_segment_size(allocator, size);
    if (!stays_within(allocator, allocator->cap, bytes))
        return NULL;
    if (allocator->conf.expandable)
        return expand(allocator, pool, size);
    if (!stays_within(allocator, allocator->room, bytes))
        return NULL;
    allocator->reserved += bytes;
    return new_segment(allocator, pool, bytes, PIECE_FREE);
}

static void drop_segment(struct allocator *allocator, struct piece *piece)
{
    delist(allocator, piece);
    placement_remove(&allocator->placement, piece->rank, piece->size);
    allocator->reserved -= piece->state == PIECE_FREE ? piece->size : 0;
    discard(allocator, piece);
}

static void unmap_pages(struct allocator *allocator, struct piece *piece)
{
    uint64_t lead = lead_of(allocator, piece), bytes = releasable_in(allocator, piece);
    delist(allocator, piece);
    if (lead) {
        piece = cut(allocator, piece, lead);
        enlist(allocator, piece->before);
    }
    if (bytes < piece->size)
        enlist(allocator, cut(allocator, piece, bytes));
    allocator->reserved -= bytes;
    piece = settle(allocator, piece, PIECE_UNMAPPED);
    if (!piece->before && !piece->after)
        drop_segment(allocator, piece);
}

void allocator_flush(struct allocator *allocator)
{
    for (uint32_t slot = 0; allocator->pending_count && slot < allocator->slots.count; slot++)
        if (allocator->slots.items[slot] && allocator->slots.items[slot]->state == PIECE_PENDING)
            allocator_give_back(allocator, slot);
    vec_each (pool, &allocator->pools) {
        struct piece *next = pieces_first_from(pool->free, SMALL_SEGMENT);
        for (struct piece *piece; allocator->releasable && (piece = next);) {
            next = pieces_next(pool->free, piece);
            if (releasable_in(allocator, piece))
                (allocator->conf.expandable ? unmap_pages : drop_segment)(allocator, piece);
        }
    }
}

/* Returns whether it released enough to try again: one oversize segment that is large enough, or
 * else the largest ones. */
static bool release_oversize(struct allocator *allocator, uint32_t pool, uint64_t size)
{
    uint64_t max_split = allocator->conf.max_split, wanted = max_u64(size, max_split);
    if (max_split == NO_LIMIT || allocator->conf.expandable)
        return false;
    struct piece **set = &allocator->pools.items[pool].free;
    struct piece *piece = pieces_first_from(*set, wanted);
    for (uint64_t released = 0; released < wanted; piece = NULL) {
        piece = piece ? piece : pieces_last_below(*set, wanted);
        if (!piece || piece->size < max_split || !releasable_in(allocator, piece))
            return false;
        released += piece->size;
        drop_segment(allocator, piece);
    }
    return true;
}

static uint64_t size_if_expanded(const struct piece *piece)
{
    bool can_expand = piece->after && piece->after->state == PIECE_UNMAPPED;
    return piece->size + (can_expand ? piece->after->size : 0);
}

struct piece *allocator_find(struct allocator *allocator, uint32_t stream, uint64_t size)
{
    const struct conf *conf = &allocator->conf;
    uint32_t pool = pool_for(stream, size > SMALL_REQUEST);
    struct piece *set = vec_reach(&allocator->pools, pool)->free;
    struct piece *best = pieces_first_from(set, size);
    if (!best)
        return NULL;
    /* A piece that could grow counts at the size that it could grow to. */
    for (struct piece *next; size_if_expanded(best) > best->size &&
                             (next = pieces_next(set, best)) &&
                             size_if_expanded(next) < size_if_expanded(best);)
        best = next;
    uint64_t too_large = size < conf->max_split ? conf->max_split : size + conf->max_rounding;
    return best->size < too_large ? best : NULL;
}

uint64_t allocator_hole_below(struct allocator *allocator, uint32_t stream, uint64_t size)
{
    uint32_t pool = pool_for(stream, true);
    const struct piece *hole = pieces_last_below(vec_reach(&allocator->pools, pool)->free, size);
    return hole ? hole->size : 0;
}

static bool should_split(const struct conf *conf, const struct piece *piece, uint64_t size)
{
    if (!is_large(piece->pool) || conf->expandable)
        return piece->size - size >= BLOCK_GRAIN;
    return size < conf->max_split && piece->size - size > SMALL_REQUEST;
}

const struct piece *allocator_take(struct allocator *allocator, uint32_t slot, uint32_t stream,
                                   uint64_t size)
{
    uint32_t pool = pool_for(stream, size > SMALL_REQUEST);
    struct piece *piece = allocator_find(allocator, stream, size);
    if (!piece)
        piece = grow(allocator, pool, size);
    if (!piece && release_oversize(allocator, pool, size))
        piece = grow(allocator, pool, size);
    if (!piece) {
        allocator_flush(allocator);
        piece = grow(allocator, pool, size);
    }
    if (!piece)
        return NULL;
    delist(allocator, piece);
    if (should_split(&allocator->conf, piece, size))
        enlist(allocator, cut(allocator, piece, size));
    piece->state = PIECE_TAKEN;
    allocator->in_blocks += piece->size;
    return *vec_reach(&allocator->slots, slot) = piece;
}

void allocator_defer(struct allocator *allocator, uint32_t slot)
{
    struct piece *piece = *vec_reach(&allocator->slots, slot);
    if (piece && piece->state == PIECE_TAKEN) {
        piece->state = PIECE_PENDING;
        allocator->pending_count++;
    }
}

void allocator_give_back(struct allocator *allocator, uint32_t slot)
{
    struct piece *piece = *vec_reach(&allocator->slots, slot);
    if (!piece)
        return;
    allocator->slots.items[slot] = NULL;
    allocator->in_blocks -= piece->size;
    allocator->pending_count -= piece->state == PIECE_PENDING;
    settle(allocator, piece, PIECE_FREE);
}

void allocator_adopt(struct allocator *allocator, uint32_t pool, uint64_t address, uint64_t rank,
                     const span_list *spans)
{
    struct piece whole = {.rank = rank, .address = address, .base = address, .pool = pool};
    vec_each (span, spans)
        whole.size += span->size;
    (void)vec_reach(&allocator->pools, pool);
    struct piece *rest = copy_piece(allocator, &whole);
    vec_each (span, spans) {
        struct piece *piece = rest;
        if (span->size < piece->size)
            rest = cut(allocator, piece, span->size);
        piece->state = span->state;
        allocator->reserved += span->state == PIECE_UNMAPPED ? 0 : span->size;
        allocator->in_blocks += is_idle(piece) ? 0 : span->size;
        allocator->pending_count += span->state == PIECE_PENDING;
        if (is_idle(piece))
            enlist(allocator, piece);
        else
            *vec_reach(&allocator->slots, span->slot) = piece;
    }
}

void allocator_destroy(struct allocator *allocator)
{
    vec_each (slab, &allocator->slabs)
        free(*slab);
    vec_free(&allocator->slabs);
    vec_free(&allocator->slots);
    vec_free(&allocator->pools);
    placement_free(&allocator->placement);
}

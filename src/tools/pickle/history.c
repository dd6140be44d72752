#include "tools/pickle/history.h"

enum { MOST_PIECES = 1 << 19, PIECES_PER_ENTRY = 32, PAIRS_TO_TRUST = 16 };

/* Each OOM is summed up by site, which takes a look at every block. */
enum { FREE_LOOKS = 1 << 26, LOOKS_PER_ENTRY = 64 };

/* A block that exists at the moment reached. */
struct tenant {
    struct range range;
    uint32_t life;
    uint32_t free_stack;
    bool is_gradient;  /* by its free */
    size_t completion; /* the index of its MOVE_COMPLETE, plus 1; 0 if it has none */
};

/* Moves are gathered newest first. */
struct rewind {
    struct past *past;
    const struct dump *dump;
    struct ordmap tenants, pieces; /* the second holds each plain segment and each page */
    uint64_t time, looks;
    bool has_requests; /* skip_actions may leave them out */
    /* Unless it records a context for each free, PyTorch gives a free its allocation's frames. */
    uint64_t equal_stacks, other_stacks;
};

static void add_move(struct rewind *rewind, enum move_kind kind, size_t index)
{
    *vec_push(&rewind->past->moves) = (struct move){rewind->time, (uint32_t)index, kind};
}

static void add_extent_move(struct rewind *rewind, enum move_kind kind, struct extent extent)
{
    *vec_push(&rewind->past->extents) = extent;
    add_move(rewind, kind, rewind->past->extents.count - 1);
}

static struct life *life_of(const struct rewind *rewind, const struct tenant *tenant)
{
    return &rewind->past->lives.items[tenant->life];
}

static struct tenant *add_tenant(struct rewind *rewind, struct life life)
{
    struct tenant *tenant = ordmap_obtain(&rewind->tenants, life.address);
    *tenant = (struct tenant){{life.address, life.size ? life.size : life.requested},
                              .life = (uint32_t)rewind->past->lives.count};
    *vec_push(&rewind->past->lives) = life;
    return tenant;
}

/* Goes back to before a block's allocation. */
static void undo_tenant(struct rewind *rewind, const struct tenant *tenant)
{
    if (life_of(rewind, tenant)->is_pending && tenant->completion && !rewind->has_requests)
        rewind->past->moves.items[tenant->completion - 1].kind = MOVE_FREE;
    else if (life_of(rewind, tenant)->is_pending)
        add_move(rewind, MOVE_DEFER, tenant->life);
    add_move(rewind, MOVE_ALLOC, tenant->life);
    ordmap_erase(&rewind->tenants, tenant->range.address);
}

/* Whatever is in the way was allocated after this moment, by an entry that is missing. */
static void clear_tenants(struct rewind *rewind, struct range range)
{
    for (const struct tenant *tenant; (tenant = last_overlap(&rewind->tenants, range));) {
        undo_tenant(rewind, tenant);
        rewind->past->has_gaps = true;
    }
}

static void add_pieces(struct rewind *rewind, struct extent extent)
{
    uint64_t end = extent.address + extent.size;
    extent.size = extent.page ? extent.page : extent.size;
    for (; extent.address < end && rewind->pieces.count <= MOST_PIECES;
         extent.address += extent.size)
        *(struct extent *)ordmap_obtain(&rewind->pieces, extent.address) = extent;
}

/* An unmapped run whose length suits either pool is taken for large pages, until it shows
 * otherwise. */
static void split_page(struct rewind *rewind, uint64_t address)
{
    const struct extent *piece = last_overlap(&rewind->pieces, (struct range){address, 1});
    if (!piece || piece->page <= SMALL_PAGE || piece->page % SMALL_PAGE)
        return;
    struct extent small = *piece;
    small.page = SMALL_PAGE;
    add_pieces(rewind, small);
}

/* Goes back to before the segments and pages in `range` were taken. Returns their bytes. */
static uint64_t undo_pieces(struct rewind *rewind, struct range range, const struct entry *entry)
{
    uint64_t bytes = 0;
    for (const struct extent *found; (found = last_overlap(&rewind->pieces, range));) {
        struct extent piece = *found;
        ordmap_erase(&rewind->pieces, piece.address);
        clear_tenants(rewind, (struct range){piece.address, piece.size});
        if (entry) {
            piece.stack = entry->stack;
            piece.is_private |= entry->is_private;
        }
        add_extent_move(rewind, MOVE_GROW, piece);
        bytes += piece.size;
    }
    return bytes;
}

static void undo_growth(struct rewind *rewind, const struct entry *entry)
{
    if (entry->size == SMALL_PAGE)
        split_page(rewind, entry->address);
    struct range range = {entry->address, entry->size};
    rewind->past->has_gaps |= undo_pieces(rewind, range, entry) != entry->size;
}

static void undo_release(struct rewind *rewind, const struct entry *entry)
{
    struct extent extent = {entry->address, entry->size, .stream = entry->stream,
                            .device = entry->device, .is_private = entry->is_private};
    struct range range = {entry->address, entry->size};
    if (entry->action == ACTION_SEGMENT_UNMAP)
        extent.page = page_of(&rewind->dump->rules, entry->size);
    clear_tenants(rewind, range);
    rewind->past->has_gaps |= undo_pieces(rewind, range, NULL) != 0;
    add_pieces(rewind, extent);
    add_extent_move(rewind, MOVE_SHRINK, extent);
}

static bool has_segment(const struct rewind *rewind, const struct entry *entry)
{
    uint64_t last = entry->address + entry->size - 1;
    const struct extent *first = last_overlap(&rewind->pieces, (struct range){entry->address, 1});
    if (!first || first->device != entry->device)
        return false;
    return last < first->address + first->size ||
           (first->page && last_overlap(&rewind->pieces, (struct range){last, 1}));
}

/* Brings back the block that a free ended. */
static void revive(struct rewind *rewind, const struct entry *entry, enum move_kind kind)
{
    if (!has_segment(rewind, entry)) {
        rewind->past->has_gaps = true;
        return;
    }
    if (entry->size <= LARGEST_SMALL_BLOCK && rewind->dump->rules.large_page != SMALL_PAGE)
        split_page(rewind, entry->address);
    clear_tenants(rewind, (struct range){entry->address, entry->size});
    struct life life = {entry->address, entry->size, .device = entry->device,
                        .is_pending = kind == MOVE_COMPLETE};
    life.size = rewind->dump->rules.sizes_are_whole ? entry->size : 0;
    struct tenant *tenant = add_tenant(rewind, life);
    add_move(rewind, kind, tenant->life);
    tenant->completion = life.is_pending ? rewind->past->moves.count : 0;
    tenant->free_stack = entry->stack;
    tenant->is_gradient = entry->is_backward;
}

static void undo_request(struct rewind *rewind, const struct entry *entry)
{
    struct past *past = rewind->past;
    struct tenant *tenant = ordmap_find(&rewind->tenants, entry->address);
    if (!tenant || !life_of(rewind, tenant)->is_pending) {
        revive(rewind, entry, MOVE_FREE);
        return;
    }
    life_of(rewind, tenant)->is_pending = false;
    tenant->free_stack = entry->stack;
    tenant->is_gradient = entry->is_backward;
    bool is_at_once = tenant->completion && tenant->completion == past->moves.count;
    past->moves.count -= is_at_once;
    add_move(rewind, is_at_once ? MOVE_FREE : MOVE_DEFER, tenant->life);
}

static void undo_alloc(struct rewind *rewind, const struct entry *entry)
{
    const struct tenant *tenant = ordmap_find(&rewind->tenants, entry->address);
    if (!tenant) {
        rewind->past->has_gaps = true;
        return;
    }
    if (entry->stack)
        life_of(rewind, tenant)->stack = entry->stack;
    if (entry->stack && tenant->free_stack && !entry->is_backward)
        ++*(entry->stack == tenant->free_stack ? &rewind->equal_stacks : &rewind->other_stacks);
    undo_tenant(rewind, tenant);
}

static void undo_oom(struct rewind *rewind, const struct entry *entry)
{
    rewind->looks += rewind->tenants.count + rewind->pieces.count;
    add_move(rewind, MOVE_OOM, (size_t)(entry - rewind->dump->entries.items));
}

static void undo(struct rewind *rewind, const struct entry *entry)
{
    rewind->time = entry->time;
    if (entry->action == ACTION_ALLOC)
        undo_alloc(rewind, entry);
    else if (entry->action == ACTION_FREE_REQUESTED)
        undo_request(rewind, entry);
    else if (entry->action == ACTION_FREE_COMPLETED)
        revive(rewind, entry, MOVE_COMPLETE);
    else if (entry->action == ACTION_SEGMENT_ALLOC || entry->action == ACTION_SEGMENT_MAP)
        undo_growth(rewind, entry);
    else if (entry->action == ACTION_OOM)
        undo_oom(rewind, entry);
    else
        undo_release(rewind, entry);
}

static void undo_opening(struct rewind *rewind)
{
    const struct range everything = {0, UINT64_MAX};
    struct past *past = rewind->past;
    size_t later = past->moves.count;
    bool frees_name_sites = rewind->dump->rules.sizes_are_whole ||
                            (rewind->equal_stacks >= PAIRS_TO_TRUST && !rewind->other_stacks);
    rewind->time = 0;
    for (const struct tenant *tenant; (tenant = last_overlap(&rewind->tenants, everything));) {
        if ((frees_name_sites || tenant->is_gradient) && !life_of(rewind, tenant)->stack)
            life_of(rewind, tenant)->stack = tenant->free_stack;
        undo_tenant(rewind, tenant);
    }
    undo_pieces(rewind, everything, NULL);
    past->opening = past->moves.count - later;
    past->has_gaps |= past->opening && later && rewind->dump->omits_frees;
    for (size_t i = 0; i < past->moves.count / 2; i++) {
        struct move *early = &past->moves.items[past->moves.count - 1 - i], swapped = *early;
        *early = past->moves.items[i];
        past->moves.items[i] = swapped;
    }
}

static const char *passed_limit(const struct rewind *rewind)
{
    size_t entries = rewind->dump->entries.count;
    if (rewind->pieces.count > MOST_PIECES ||
        rewind->past->extents.count > MOST_PIECES + PIECES_PER_ENTRY * entries)
        return "the snapshot is past the limit of 524,288 segments and pages";
    if (rewind->looks > FREE_LOOKS + LOOKS_PER_ENTRY * entries)
        return "the snapshot is past the limit on OOMs times live blocks: 67,108,864, and 64 for "
               "each entry";
    return NULL;
}

static const char *undo_all(struct rewind *rewind)
{
    const struct dump *dump = rewind->dump;
    vec_each (segment, &dump->segments) {
        if (last_overlap(&rewind->pieces, (struct range){segment->address, segment->size}))
            return "the snapshot is damaged: two of its segments overlap";
        add_pieces(rewind, *segment);
    }
    vec_each (entry, &dump->entries)
        rewind->has_requests |= entry->action == ACTION_FREE_REQUESTED;
    vec_each (block, &dump->blocks)
        add_tenant(rewind, *block);
    for (size_t i = dump->entries.count; i && !passed_limit(rewind); i--)
        undo(rewind, &dump->entries.items[i - 1]);
    const char *problem = passed_limit(rewind);
    if (!problem)
        undo_opening(rewind);
    return problem;
}

const char *past_rebuild(struct past *past, const struct dump *dump)
{
    *past = (struct past){0};
    struct rewind rewind = {past, dump, .tenants.item_size = sizeof(struct tenant),
                            .pieces.item_size = sizeof(struct extent)};
    const char *problem = undo_all(&rewind);
    ordmap_clear(&rewind.tenants);
    ordmap_clear(&rewind.pieces);
    return problem;
}

void past_free(struct past *past)
{
    vec_free(&past->lives);
    vec_free(&past->extents);
    vec_free(&past->moves);
}

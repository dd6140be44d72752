#include "tools/html/block_history.h"

#include "tools/output/json_values.h"

/* moment.js has the same list. */
enum kind { KIND_TENSOR, KIND_PENDING, KIND_DIRECT, KIND_SEGMENT, KIND_PAGE, KIND_FOLDED = 8 };

static enum kind kind_of(const struct block *block)
{
    if (block->role == ROLE_SEGMENT)
        return block->flags & BLOCK_PAGE ? KIND_PAGE : KIND_SEGMENT;
    enum kind kind = block->role == ROLE_TENSOR    ? KIND_TENSOR
                     : block->role == ROLE_PENDING ? KIND_PENDING
                                                   : KIND_DIRECT;
    return block->flags & BLOCK_FOLDED ? kind | KIND_FOLDED : kind;
}

static const block_list *list_of(const struct layout *layout, size_t index)
{
    return index == 0 ? &layout->tensors : index == 1 ? &layout->segments : &layout->direct;
}

/* The same block in the latest moment, or NULL. Blocks come in address order, so `*next` only moves
 * forward. */
static const struct recorded_block *find(const recorded_list *latest, size_t *next,
                                         const struct block *block)
{
    while (*next < latest->count && latest->items[*next].block.address < block->address)
        ++*next;
    if (*next == latest->count)
        return NULL;
    const struct block *old = &latest->items[*next].block;
    bool same = old->address == block->address && old->size == block->size &&
                old->born == block->born && old->stack == block->stack &&
                old->label == block->label && old->module == block->module &&
                kind_of(old) == kind_of(block) &&
                (!(block->flags & BLOCK_FOLDED) || old->count == block->count);
    return same ? &latest->items[(*next)++] : NULL;
}

size_t block_history_cost(const struct block_history *history, const struct layout *layout)
{
    size_t cost = 0;
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        size_t next = 0;
        vec_each (block, list_of(layout, i))
            cost += !find(&history->latest[i], &next, block);
    }
    return cost;
}

static size_t add_record(struct block_history *history, const struct block *block,
                         struct names *names)
{
    enum kind kind = kind_of(block);
    bool is_placed = kind != KIND_DIRECT && !(kind & KIND_FOLDED);
    column_add(&history->firsts, history->moments);
    column_add(&history->kinds, kind);
    column_add(&history->addresses, is_placed ? block->address : UNKNOWN);
    column_add(&history->sizes, block->size);
    column_add(&history->stacks, catalog_stack(names->catalog, block->stack) ? block->stack : 0);
    column_add(&history->births, block->born);
    column_add(&history->counts, kind & KIND_FOLDED ? block->count : 1);
    column_add(&history->labels, is_placed ? block->label : 0);
    column_add(&history->modules, is_placed ? block->module : 0);
    if (is_placed) {
        labels_use(&names->labels, names->catalog, AS_SHAPE, block->label, block->size);
        labels_use(&names->labels, names->catalog, AS_MODULE, block->module, block->size);
    }
    if (block->role != ROLE_SEGMENT)
        names_use(names, block->stack, block->size);
    *vec_push(&history->spans) = 0;
    return history->spans.count - 1;
}

uint32_t block_history_add(struct block_history *history, const struct layout *layout,
                           struct names *names)
{
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        recorded_list now = history->spare;
        size_t next = 0;
        now.count = 0;
        vec_each (block, list_of(layout, i)) {
            const struct recorded_block *old = find(&history->latest[i], &next, block);
            size_t record = old ? old->record : add_record(history, block, names);
            history->spans.items[record]++;
            *vec_push(&now) = (struct recorded_block){*block, record};
        }
        history->spare = history->latest[i];
        history->latest[i] = now;
    }
    return history->moments++;
}

static void fold_sites(block_list *blocks, const site_list *sites, enum role role, size_t most)
{
    vec_each (site, sites)
        if (site->bytes > 0 && blocks->count < most)
            *vec_push(blocks) = (struct block){.size = (uint64_t)site->bytes,
                                               .born = site->oldest,
                                               .count = site->blocks,
                                               .stack = site->stack,
                                               .role = role,
                                               .flags = BLOCK_FOLDED};
}

uint32_t block_history_add_sites(struct block_history *history, const struct profile *profile,
                                 struct names *names, size_t most)
{
    CLEANUP(layout_free) struct layout layout = {0};
    if (profile->has_tensors)
        fold_sites(&layout.tensors, &profile->sites, ROLE_TENSOR, most);
    fold_sites(&layout.direct, profile->has_tensors ? &profile->other_sites : &profile->sites,
               ROLE_DIRECT, most);
    return block_history_add(history, &layout, names);
}

json_t *block_history_encode(struct block_history *history, struct buffer *data)
{
    struct column spans = {0};
    json_t *object = json_object();
    vec_each (span, &history->spans)
        column_add(&spans, *span);
    set(object, "moments", quantity(history->moments));
    set(object, "first", column_finish(&history->firsts, data));
    set(object, "span", column_finish(&spans, data));
    set(object, "kind", column_finish(&history->kinds, data));
    set(object, "address", column_finish(&history->addresses, data));
    set(object, "size", column_finish(&history->sizes, data));
    set(object, "stack", column_finish(&history->stacks, data));
    set(object, "born", column_finish(&history->births, data));
    set(object, "count", column_finish(&history->counts, data));
    set(object, "label", column_finish(&history->labels, data));
    set(object, "module", column_finish(&history->modules, data));
    for (size_t i = 0; i < LAYOUT_LISTS; i++)
        vec_free(&history->latest[i]);
    vec_free(&history->spare);
    vec_free(&history->spans);
    return object;
}

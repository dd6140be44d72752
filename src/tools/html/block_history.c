#include "tools/html/block_history.h"

#include "tools/output/json_values.h"

/* moment.js has the same list. */
enum form { FORM_TENSOR, FORM_PENDING, FORM_DIRECT, FORM_SEGMENT, FORM_PAGE, FORM_FOLDED = 8 };

void row_blocks_free(struct row_blocks *blocks)
{
    layout_free(&blocks->layout);
    free(blocks->kinds);
    blocks->kinds = NULL;
}

static inline enum form form_of(const struct block *block)
{
    if (block->role == ROLE_SEGMENT)
        return block->flags & BLOCK_PAGE ? FORM_PAGE : FORM_SEGMENT;
    enum form form = block->role == ROLE_TENSOR    ? FORM_TENSOR
                     : block->role == ROLE_PENDING ? FORM_PENDING
                                                   : FORM_DIRECT;
    return block->flags & BLOCK_FOLDED ? form | FORM_FOLDED : form;
}

static const block_list *list_of(const struct row_blocks *blocks, size_t index)
{
    const struct layout *layout = &blocks->layout;
    return index == 0 ? &layout->tensors : index == 1 ? &layout->segments : &layout->direct;
}

/* NULL if none of the list's blocks has a use. */
static const uint8_t *kinds_of(const struct row_blocks *blocks, const block_list *list)
{
    return list == row_blocks_allocated(blocks) ? blocks->kinds : NULL;
}

static inline enum kind kind_of(const uint8_t *kinds, const block_list *list,
                                const struct block *block)
{
    return kinds && block->role != ROLE_PENDING ? kinds[block - list->items] : KINDS;
}

static inline uint64_t count_of(const struct block *block)
{
    return block->flags & BLOCK_FOLDED ? block->count : 1;
}

/* The same block in the latest moment, or NULL. Blocks come in address order, so `*next` only moves
 * forward. */
static inline const struct recorded_block *find(const recorded_list *latest, size_t *next,
                                                const struct block *block, enum kind kind)
{
    while (*next < latest->count && latest->items[*next].address < block->address)
        ++*next;
    if (*next == latest->count)
        return NULL;
    const struct recorded_block *old = &latest->items[*next];
    bool same = old->address == block->address && old->size == block->size &&
                old->born == block->born && old->count == count_of(block) &&
                old->stack == block->stack && old->label == block->label &&
                old->module == block->module && old->form == form_of(block) && old->kind == kind;
    return same ? &latest->items[(*next)++] : NULL;
}

size_t block_history_cost(const struct block_history *history, const struct row_blocks *blocks)
{
    size_t cost = 0;
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        const block_list *list = list_of(blocks, i);
        const uint8_t *kinds = kinds_of(blocks, list);
        size_t next = 0;
        vec_each (block, list)
            cost += !find(&history->latest[i], &next, block, kind_of(kinds, list, block));
    }
    return cost;
}

NOINLINE static struct recorded_block add_record(struct block_history *history,
                                                 const struct block *live, enum kind kind,
                                                 struct names *names)
{
    struct recorded_block block = {.address = live->address,
                                   .size = live->size,
                                   .born = live->born,
                                   .count = count_of(live),
                                   .stack = live->stack,
                                   .label = live->label,
                                   .module = live->module,
                                   .form = form_of(live),
                                   .kind = kind,
                                   .record = (uint32_t)history->spans.count};
    bool is_placed = block.form != FORM_DIRECT && !(block.form & FORM_FOLDED);
    column_add(&history->firsts, history->moments);
    column_add(&history->kinds, block.form);
    column_add(&history->addresses, is_placed ? block.address : UNKNOWN);
    column_add(&history->sizes, block.size);
    column_add(&history->stacks, catalog_stack(names->catalog, block.stack) ? block.stack : 0);
    column_add(&history->births, block.born);
    column_add(&history->counts, block.count);
    column_add(&history->labels, is_placed ? block.label : 0);
    column_add(&history->modules, is_placed ? block.module : 0);
    column_add(&history->uses, block.kind < KINDS ? block.kind : UNKNOWN);
    if (is_placed) {
        labels_use(&names->labels, names->catalog, AS_SHAPE, block.label, block.size);
        labels_use(&names->labels, names->catalog, AS_MODULE, block.module, block.size);
    }
    if (block.form != FORM_SEGMENT && block.form != FORM_PAGE)
        names_use(names, block.stack, block.size);
    *vec_push(&history->spans) = 0;
    return block;
}

uint32_t block_history_add(struct block_history *history, const struct row_blocks *blocks,
                           struct names *names)
{
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        const block_list *list = list_of(blocks, i);
        const uint8_t *kinds = kinds_of(blocks, list);
        recorded_list now = history->spares[i];
        size_t next = 0;
        now.count = 0;
        vec_reserve(&now, list->count);
        vec_each (block, list) {
            enum kind kind = kind_of(kinds, list, block);
            const struct recorded_block *old = find(&history->latest[i], &next, block, kind);
            struct recorded_block *kept = &now.items[now.count++];
            if (old)
                *kept = *old;
            else
                *kept = add_record(history, block, kind, names);
            history->spans.items[kept->record]++;
        }
        history->spares[i] = history->latest[i];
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
    CLEANUP(row_blocks_free) struct row_blocks blocks = {0};
    if (profile->has_tensors)
        fold_sites(&blocks.layout.tensors, &profile->sites, ROLE_TENSOR, most);
    fold_sites(&blocks.layout.direct,
               profile->has_tensors ? &profile->other_sites : &profile->sites, ROLE_DIRECT, most);
    return block_history_add(history, &blocks, names);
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
    set(object, "use", column_finish(&history->uses, data));
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        vec_free(&history->latest[i]);
        vec_free(&history->spares[i]);
    }
    vec_free(&history->spans);
    return object;
}

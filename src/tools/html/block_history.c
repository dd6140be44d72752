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

static inline struct recorded_block describe(const struct row_blocks *blocks,
                                             const block_list *list, const struct block *block)
{
    bool has_use =
        blocks->kinds && list == row_blocks_allocated(blocks) && block->role != ROLE_PENDING;
    return (struct recorded_block){.address = block->address,
                                   .size = block->size,
                                   .born = block->born,
                                   .count = block->flags & BLOCK_FOLDED ? block->count : 1,
                                   .stack = block->stack,
                                   .label = block->label,
                                   .module = block->module,
                                   .form = form_of(block),
                                   .kind = has_use ? blocks->kinds[block - list->items] : KINDS};
}

/* The same block in the latest moment, or NULL. Blocks come in address order, so `*next` only moves
 * forward. */
static inline const struct recorded_block *find(const recorded_list *latest, size_t *next,
                                                const struct recorded_block *block)
{
    while (*next < latest->count && latest->items[*next].address < block->address)
        ++*next;
    if (*next == latest->count)
        return NULL;
    const struct recorded_block *old = &latest->items[*next];
    bool same =
        old->address == block->address && old->size == block->size && old->born == block->born &&
        old->count == block->count && old->stack == block->stack && old->label == block->label &&
        old->module == block->module && old->form == block->form && old->kind == block->kind;
    return same ? &latest->items[(*next)++] : NULL;
}

size_t block_history_cost(const struct block_history *history, const struct row_blocks *blocks)
{
    size_t cost = 0;
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        const block_list *list = list_of(blocks, i);
        size_t next = 0;
        vec_each (block, list) {
            struct recorded_block described = describe(blocks, list, block);
            cost += !find(&history->latest[i], &next, &described);
        }
    }
    return cost;
}

static uint32_t add_record(struct block_history *history, struct recorded_block block,
                           struct names *names)
{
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
    return (uint32_t)history->spans.count - 1;
}

uint32_t block_history_add(struct block_history *history, const struct row_blocks *blocks,
                           struct names *names)
{
    for (size_t i = 0; i < LAYOUT_LISTS; i++) {
        const block_list *list = list_of(blocks, i);
        recorded_list now = history->spares[i];
        size_t next = 0;
        now.count = 0;
        vec_each (block, list) {
            struct recorded_block described = describe(blocks, list, block);
            const struct recorded_block *old = find(&history->latest[i], &next, &described);
            described.record = old ? old->record : add_record(history, described, names);
            history->spans.items[described.record]++;
            *vec_push(&now) = described;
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

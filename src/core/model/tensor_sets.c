#include "core/model/tensor_sets.h"

static uint64_t origin_key(uint32_t stack, uint32_t label, uint32_t module)
{
    return hash_step(hash_step(0, stack), (uint64_t)label << 32 | module);
}

static int largest_first(const void *left, const void *right)
{
    const struct tensor_set *a = left, *b = right;
    const uint64_t orders[][2] = {{b->bytes, a->bytes},   {a->stack, b->stack},
                                  {a->label, b->label},   {a->module, b->module},
                                  {a->holder, b->holder}, {a->kind, b->kind}};
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i][0] != orders[i][1])
            return compare_u64(orders[i][0], orders[i][1]);
    return 0;
}

static void merge_alike(tensor_set_list *sets)
{
    CLEANUP(hash_clear) struct hash_table positions = {0};
    size_t kept = 0;
    vec_each (set, sets) {
        uint64_t key = hash_step(origin_key(set->stack, set->label, set->module),
                                 (uint64_t)set->holder << 8 | set->kind);
        uint64_t position = hash_get(&positions, key);
        if (position) {
            sets->items[position - 1].bytes += set->bytes;
            sets->items[position - 1].blocks += set->blocks;
        } else if (set->bytes) {
            sets->items[kept++] = *set;
            hash_put(&positions, key, kept);
        }
    }
    sets->count = kept;
    vec_sort(sets, largest_first);
}

void sets_normalize(tensor_set_list *sets, size_t most)
{
    merge_alike(sets);
    for (size_t i = most; i < sets->count; i++)
        sets->items[i].label = sets->items[i].module = 0;
    if (sets->count > most)
        merge_alike(sets);
    for (size_t i = 2 * most; i < sets->count; i++) {
        struct tensor_set *set = &sets->items[i];
        set->stack = set->label = set->module = 0;
        set->holder = set->holder ? HOLDER_NOT_FOUND : 0;
    }
    if (sets->count > 2 * most)
        merge_alike(sets);
}

/* Chains of the sets that share a key, by their positions from 1. */
struct set_index {
    struct hash_table firsts;
    VEC(size_t) nexts;
};

static uint64_t key_of(const struct tensor_set *set, bool by_stack_alone)
{
    return by_stack_alone ? hash_step(0, set->stack)
                          : origin_key(set->stack, set->label, set->module);
}

static struct set_index index_sets(const tensor_set_list *sets, bool by_stack_alone)
{
    struct set_index index = {0};
    for (size_t i = sets->count; i-- > 0;) {
        uint64_t key = key_of(&sets->items[i], by_stack_alone);
        *vec_reach(&index.nexts, i) = hash_get(&index.firsts, key);
        hash_put(&index.firsts, key, i + 1);
    }
    return index;
}

static void index_free(struct set_index *index)
{
    hash_clear(&index->firsts);
    vec_free(&index->nexts);
}

static struct tensor_set *search(const tensor_set_list *sets, struct set_index *index, uint64_t key,
                                 uint64_t size)
{
    enum { MOST_TRIED = 64 };
    size_t at = hash_get(&index->firsts, key);
    while (at && !sets->items[at - 1].blocks && index->nexts.items[at - 1])
        hash_put(&index->firsts, key, at = index->nexts.items[at - 1]);
    for (size_t tried = 0; at && tried < MOST_TRIED; at = index->nexts.items[at - 1], tried++)
        if (sets->items[at - 1].bytes >= size && sets->items[at - 1].blocks)
            return &sets->items[at - 1];
    return NULL;
}

/* For lack of room, the set or the tensor may have lost its shape, and the set its stack too. */
static struct tensor_set *find_set(const tensor_set_list *sets, struct set_index *exact,
                                   struct set_index *by_stack, const struct block *tensor)
{
    const uint64_t keys[] = {origin_key(tensor->stack, tensor->label, tensor->module),
                             origin_key(tensor->stack, 0, 0), origin_key(0, 0, 0)};
    struct tensor_set *set = NULL;
    for (size_t i = 0; !set && i < COUNT_OF(keys); i++)
        set = search(sets, exact, keys[i], tensor->size);
    return set || tensor->label ? set
                                : search(sets, by_stack, hash_step(0, tensor->stack), tensor->size);
}

void sets_take_holders(tensor_set_list *sets, const struct catalog *catalog,
                       const block_list *tensors)
{
    CLEANUP(index_free)
    struct set_index exact = index_sets(sets, false), by_stack = index_sets(sets, true);
    vec_each (tensor, tensors) {
        struct tensor_set *set = find_set(sets, &exact, &by_stack, tensor);
        if (!set)
            continue;
        set->bytes -= tensor->size;
        set->blocks--;
        enum kind kind = kind_by_holder(catalog, set->kind, (uint32_t)tensor->holder, true);
        *vec_push(sets) =
            (struct tensor_set){tensor->stack,
                                tensor->label,
                                tensor->module,
                                tensor->holder ? (uint32_t)tensor->holder : HOLDER_NOT_FOUND,
                                kind,
                                tensor->size,
                                1};
    }
    vec_each (set, sets) /* bytes of no known block were not seen to be freed */
        set->holder = !set->holder && !set->blocks ? HOLDER_NOT_FOUND : set->holder;
    sets_normalize(sets, SETS_KEPT);
}

uint64_t set_dtype(const struct catalog *catalog, const struct tensor_set *set)
{
    uint64_t dtype = label_number(catalog_label(catalog, set->label), LABEL_DTYPE);
    return dtype != UNKNOWN ? dtype
                            : label_number(catalog_label(catalog, set->holder), LABEL_DTYPE);
}

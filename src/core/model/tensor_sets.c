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

/* The sets of each origin, which differ only in their kinds, as chains of positions from 1. */
struct set_index {
    struct hash_table firsts;
    size_t *nexts;
};

/* A set that has lost its shape or its stack may be the one that has the tensor. */
static struct tensor_set *find_set(const tensor_set_list *sets, const struct set_index *index,
                                   const struct block *tensor)
{
    const uint64_t keys[] = {origin_key(tensor->stack, tensor->label, tensor->module),
                             origin_key(tensor->stack, 0, 0), origin_key(0, 0, 0)};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        for (size_t at = hash_get(&index->firsts, keys[i]); at; at = index->nexts[at - 1])
            if (sets->items[at - 1].bytes >= tensor->size && sets->items[at - 1].blocks)
                return &sets->items[at - 1];
    return NULL;
}

void sets_take_holders(tensor_set_list *sets, const struct catalog *catalog,
                       const block_list *tensors)
{
    struct set_index index = {.nexts = memory_zeroed((sets->count + 1) * sizeof *index.nexts)};
    for (size_t i = sets->count; i-- > 0;) {
        const struct tensor_set *set = &sets->items[i];
        uint64_t key = origin_key(set->stack, set->label, set->module);
        index.nexts[i] = hash_get(&index.firsts, key);
        hash_put(&index.firsts, key, i + 1);
    }
    vec_each (tensor, tensors) {
        struct tensor_set *set = find_set(sets, &index, tensor);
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
    hash_clear(&index.firsts);
    free(index.nexts);
}

uint64_t set_dtype(const struct catalog *catalog, const struct tensor_set *set)
{
    uint64_t dtype = label_number(catalog_label(catalog, set->label), LABEL_DTYPE);
    return dtype != UNKNOWN ? dtype
                            : label_number(catalog_label(catalog, set->holder), LABEL_DTYPE);
}

/* No leaf is empty, and the first leaf's bound is 0. */
#include "base/ordmap.h"

void ordmap_clear(struct ordmap *map)
{
    vec_each (leaf, &map->leaves)
        free(*leaf);
    vec_free(&map->leaves);
    vec_free(&map->bounds);
    free(map->spare);
    free(map->hints);
    map->spare = NULL;
    map->hints = NULL;
    map->count = 0;
}

static struct leaf *new_leaf(const struct ordmap *map)
{
    struct leaf *leaf = memory_zeroed(sizeof *leaf + LEAF_ITEMS * map->item_size);
    memset(leaf->keys, 0xff, sizeof leaf->keys);
    return leaf;
}

static struct leaf *add_leaf(struct ordmap *map, size_t at, uint64_t bound)
{
    struct leaf *leaf = map->spare ? map->spare : new_leaf(map);
    map->spare = NULL;
    if (!map->hints)
        map->hints = memory_zeroed(LEAF_HINTS * sizeof *map->hints);
    size_t later = map->leaves.count - at;
    (void)vec_push(&map->leaves);
    (void)vec_push(&map->bounds);
    memmove(map->leaves.items + at + 1, map->leaves.items + at, later * sizeof leaf);
    memmove(map->bounds.items + at + 1, map->bounds.items + at, later * sizeof bound);
    map->leaves.items[at] = leaf;
    map->bounds.items[at] = bound;
    return leaf;
}

static void split_leaf(struct ordmap *map, size_t at)
{
    enum { HALF = LEAF_ITEMS / 2 };
    struct leaf *low = map->leaves.items[at];
    struct leaf *high = add_leaf(map, at + 1, low->keys[HALF]);
    for (size_t i = 0; i < HALF; i++) {
        high->keys[i] = low->keys[HALF + i];
        high->slots[i] = (uint8_t)i;
        memcpy(leaf_item(map, high, i), leaf_item(map, low, HALF + i), map->item_size);
        low->keys[HALF + i] = UINT64_MAX;
        low->taken &= ~(1u << low->slots[HALF + i]);
    }
    high->taken = (1u << HALF) - 1;
    low->count = high->count = HALF;
}

static inline void shift(struct leaf *leaf, size_t to, size_t from)
{
    memmove(leaf->keys + to, leaf->keys + from, LEAF_ITEMS * sizeof *leaf->keys);
    memmove(leaf->slots + to, leaf->slots + from, LEAF_ITEMS);
}

void *ordmap_insert(struct ordmap *map, struct place place, uint64_t key)
{
    if (!map->leaves.count)
        add_leaf(map, 0, 0);
    if (map->leaves.items[place.leaf]->count == LEAF_ITEMS) {
        split_leaf(map, place.leaf);
        place = ordmap_seek(map, key);
    }
    struct leaf *leaf = map->leaves.items[place.leaf];
    size_t at = place.index;
    uint8_t slot = (uint8_t)__builtin_ctz(~leaf->taken);
    shift(leaf, at + 1, at);
    leaf->taken |= 1u << slot;
    leaf->count++;
    leaf->keys[at] = key;
    leaf->slots[at] = slot;
    map->count++;
    return leaf_item(map, leaf, at);
}

static void remove_leaf(struct ordmap *map, size_t at)
{
    free(map->spare);
    map->spare = map->leaves.items[at];
    size_t later = --map->leaves.count - at;
    map->bounds.count--;
    memmove(map->leaves.items + at, map->leaves.items + at + 1, later * sizeof(struct leaf *));
    memmove(map->bounds.items + at, map->bounds.items + at + 1, later * sizeof(uint64_t));
    map->bounds.items[0] = 0;
}

void ordmap_remove(struct ordmap *map, struct place place)
{
    if (!ordmap_next(map, &place))
        return;
    struct leaf *leaf = map->leaves.items[place.leaf];
    size_t at = place.index - 1;
    leaf->taken &= ~(1u << leaf->slots[at]);
    shift(leaf, at, at + 1);
    leaf->count--;
    map->count--;
    if (!leaf->count)
        remove_leaf(map, place.leaf);
}

static void *item_with_key(const struct ordmap *map, struct place place, uint64_t key)
{
    void *item = ordmap_next(map, &place);
    return item && map->leaves.items[place.leaf]->keys[place.index - 1] == key ? item : NULL;
}

void *ordmap_find(const struct ordmap *map, uint64_t key)
{
    return item_with_key(map, ordmap_seek(map, key), key);
}

void *ordmap_obtain(struct ordmap *map, uint64_t key)
{
    struct place place = ordmap_seek(map, key);
    void *item = item_with_key(map, place, key);
    return item ? item : memset(ordmap_insert(map, place, key), 0, map->item_size);
}

void ordmap_erase(struct ordmap *map, uint64_t key)
{
    struct place place = ordmap_seek(map, key);
    if (item_with_key(map, place, key))
        ordmap_remove(map, place);
}

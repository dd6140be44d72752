/* No leaf is empty, and the first leaf's bound is 0. */
#include "base/ordmap.h"

void ordmap_clear(struct ordmap *map)
{
    vec_each (leaf, &map->leaves)
        free(*leaf);
    vec_free(&map->leaves);
    vec_free(&map->bounds);
    free(map->spare);
    map->spare = NULL;
    map->count = 0;
}

static struct leaf *new_leaf(const struct ordmap *map)
{
    struct leaf *leaf = memory_zeroed(sizeof *leaf + LEAF_ITEMS * map->item_size);
    for (size_t i = 0; i < LEAF_ITEMS; i++)
        leaf->slots[i] = (uint8_t)i;
    return leaf;
}

static struct leaf *add_leaf(struct ordmap *map, size_t at, uint64_t bound)
{
    struct leaf *leaf = map->spare ? map->spare : new_leaf(map);
    map->spare = NULL;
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
        memcpy(leaf_item(map, high, i), leaf_item(map, low, HALF + i), map->item_size);
    }
    low->count = high->count = HALF;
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
    size_t at = place.index, later = leaf->count - at;
    uint8_t slot = leaf->slots[leaf->count++];
    memmove(leaf->keys + at + 1, leaf->keys + at, later * sizeof key);
    memmove(leaf->slots + at + 1, leaf->slots + at, later);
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
    size_t at = place.index - 1, later = --leaf->count - at;
    uint8_t slot = leaf->slots[at];
    memmove(leaf->keys + at, leaf->keys + at + 1, later * sizeof(uint64_t));
    memmove(leaf->slots + at, leaf->slots + at + 1, later);
    leaf->slots[leaf->count] = slot;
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

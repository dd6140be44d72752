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

static void move_leaves(struct ordmap *map, size_t to, size_t from, size_t count)
{
    if (!count)
        return;
    memmove(map->leaves.items + to, map->leaves.items + from, count * sizeof(struct leaf *));
    memmove(map->bounds.items + to, map->bounds.items + from, count * sizeof(uint64_t));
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
    move_leaves(map, at + 1, at, later);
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

struct place ordmap_make_room(struct ordmap *map, struct place place, uint64_t key)
{
    if (map->leaves.count)
        split_leaf(map, place.leaf);
    else
        add_leaf(map, 0, 0);
    return ordmap_seek(map, key);
}

void ordmap_drop_leaf(struct ordmap *map, size_t at)
{
    free(map->spare);
    map->spare = map->leaves.items[at];
    size_t later = --map->leaves.count - at;
    map->bounds.count--;
    move_leaves(map, at, at + 1, later);
    map->bounds.items[0] = 0;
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

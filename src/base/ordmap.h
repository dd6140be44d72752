/* An ordered map from 64-bit keys to fixed-size items: a sorted array of small sorted leaves.
 * Any insertion or removal invalidates places and item pointers. */
#pragma once

#include "base/memory.h"

enum { LEAF_ITEMS = 64 };

struct leaf {
    size_t count;
    uint8_t slots[LEAF_ITEMS]; /* where each key's item is; the unused slots follow */
    uint64_t keys[LEAF_ITEMS];
    uint8_t items[];
};

struct ordmap {
    size_t item_size, count;
    VEC(uint64_t) bounds; /* the least key that each leaf may hold */
    VEC(struct leaf *) leaves;
    struct leaf *spare; /* the last one to empty, since one key may come and go for ever */
};

/* The gap before an item. */
struct place {
    size_t leaf, index;
};

void ordmap_clear(struct ordmap *map);
/* `place` must come from seeking `key`. Returns the new, uninitialized item. */
void *ordmap_insert(struct ordmap *map, struct place place, uint64_t key);
/* Removes the item after `place`. */
void ordmap_remove(struct ordmap *map, struct place place);
/* The item with `key`, added zeroed if it is missing. */
void *ordmap_obtain(struct ordmap *map, uint64_t key);
void *ordmap_find(const struct ordmap *map, uint64_t key);
void ordmap_erase(struct ordmap *map, uint64_t key);

/* How many of `keys` are below `key`. Branch-free, since addresses defeat prediction. */
static inline size_t keys_below(const uint64_t *keys, size_t count, uint64_t key)
{
    if (!count)
        return 0;
    const uint64_t *base = keys;
    while (count > 1) {
        size_t half = count / 2;
        base = base[half] < key ? base + half : base;
        count -= half;
    }
    return (size_t)(base - keys) + (*base < key);
}

/* The gap before the first item whose key is `key` or more. */
static inline struct place ordmap_seek(const struct ordmap *map, uint64_t key)
{
    if (!map->leaves.count)
        return (struct place){0, 0};
    size_t leaf = keys_below(map->bounds.items, map->bounds.count, key);
    leaf -= leaf == map->bounds.count || map->bounds.items[leaf] != key;
    const struct leaf *found = map->leaves.items[leaf];
    return (struct place){leaf, keys_below(found->keys, found->count, key)};
}

static inline void *leaf_item(const struct ordmap *map, struct leaf *leaf, size_t index)
{
    return leaf->items + leaf->slots[index] * map->item_size;
}

/* The item after `place`, which moves past it; NULL at the end. */
static inline void *ordmap_next(const struct ordmap *map, struct place *place)
{
    for (; place->leaf < map->leaves.count; *place = (struct place){place->leaf + 1, 0}) {
        struct leaf *leaf = map->leaves.items[place->leaf];
        if (place->index < leaf->count)
            return leaf_item(map, leaf, place->index++);
    }
    return NULL;
}

/* The item before `place`, which moves before it; NULL at the start. */
static inline void *ordmap_previous(const struct ordmap *map, struct place *place)
{
    if (!place->index) {
        if (!place->leaf)
            return NULL;
        place->leaf--;
        place->index = map->leaves.items[place->leaf]->count;
    }
    return leaf_item(map, map->leaves.items[place->leaf], --place->index);
}

static inline void *ordmap_after(const struct ordmap *map, struct place place)
{
    return ordmap_next(map, &place);
}

static inline void *ordmap_before(const struct ordmap *map, struct place place)
{
    return ordmap_previous(map, &place);
}

/* `item` is a pointer that the caller has declared. */
#define map_each(item, map) \
    for (struct place item##_place = {0, 0}; ((item) = ordmap_next(map, &item##_place));)

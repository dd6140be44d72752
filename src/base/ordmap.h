/* An ordered map from 64-bit keys to fixed-size items: a sorted array of small sorted leaves.
 * Any insertion or removal invalidates places and item pointers. */
#pragma once

#include "base/memory.h"

enum { LEAF_ITEMS = 16, LEAF_HINTS = 4096 };

_Static_assert(LEAF_ITEMS == 16, "ordmap_seek searches four by four");

/* Searches and shifts always cover LEAF_ITEMS entries, since addresses defeat branch prediction.
 * The arrays have room for that, and unused keys are UINT64_MAX. */
struct leaf {
    uint32_t count;
    uint32_t taken; /* a bit for each slot of `items` */
    uint64_t keys[2 * LEAF_ITEMS];
    uint8_t slots[2 * LEAF_ITEMS]; /* where each key's item is */
    uint8_t items[];
};

struct ordmap {
    size_t item_size, count;
    VEC(uint64_t) bounds; /* the least key that each leaf may hold */
    VEC(struct leaf *) leaves;
    struct leaf *spare; /* the last to empty, so that a key that comes and goes costs no malloc */
    uint16_t *hints;    /* by a key's hash, a guess: the leaf that such a key was last in */
};

/* A position between two items. */
struct place {
    size_t leaf, index;
};

void ordmap_clear(struct ordmap *map);
/* For ordmap_insert and ordmap_remove. */
struct place ordmap_make_room(struct ordmap *map, struct place place, uint64_t key);
void ordmap_drop_leaf(struct ordmap *map, size_t at);
/* The item with `key`, added zeroed if it is missing. */
void *ordmap_obtain(struct ordmap *map, uint64_t key);
void *ordmap_find(const struct ordmap *map, uint64_t key);
void ordmap_erase(struct ordmap *map, uint64_t key);

/* How many of `keys` are below `key`. */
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

static inline size_t leaf_of(const struct ordmap *map, uint64_t key)
{
    const uint64_t *bounds = map->bounds.items;
    size_t count = map->bounds.count;
    uint16_t *hint = &map->hints[(key >> 9) * 0x9e3779b97f4a7c15 / (UINT64_MAX / LEAF_HINTS + 1)];
    size_t leaf = *hint;
    if (leaf + 1 < count && key - bounds[leaf] < bounds[leaf + 1] - bounds[leaf])
        return leaf;
    leaf = keys_below(bounds, count, key);
    leaf -= leaf == count || bounds[leaf] != key;
    *hint = (uint16_t)leaf;
    return leaf;
}

/* The position before the first item whose key is `key` or more. */
static inline struct place ordmap_seek(const struct ordmap *map, uint64_t key)
{
    if (!map->leaves.count)
        return (struct place){0, 0};
    size_t leaf = leaf_of(map, key);
    const uint64_t *keys = map->leaves.items[leaf]->keys;
    /* Two rounds of comparisons that run side by side, where a binary search waits five times. */
    size_t index = 4 * (size_t)((keys[3] < key) + (keys[7] < key) + (keys[11] < key));
    keys += index;
    return (struct place){leaf, index + (keys[0] < key) + (keys[1] < key) + (keys[2] < key) +
                                    (keys[3] < key)};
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

/* The last item whose key is `key` or less, or NULL. */
static inline void *ordmap_floor(const struct ordmap *map, uint64_t key)
{
    return ordmap_before(map, ordmap_seek(map, key + 1));
}

static inline void leaf_shift(struct leaf *leaf, size_t to, size_t from)
{
    /* By way of a copy, which compiles to plain loads and stores where memmove is a call. */
    uint64_t keys[LEAF_ITEMS];
    uint8_t slots[LEAF_ITEMS];
    memcpy(keys, leaf->keys + from, sizeof keys);
    memcpy(slots, leaf->slots + from, sizeof slots);
    memcpy(leaf->keys + to, keys, sizeof keys);
    memcpy(leaf->slots + to, slots, sizeof slots);
}

/* `place` must come from seeking `key`. Returns the new, uninitialized item. */
static inline void *ordmap_insert(struct ordmap *map, struct place place, uint64_t key)
{
    if (!map->leaves.count || map->leaves.items[place.leaf]->count == LEAF_ITEMS)
        place = ordmap_make_room(map, place, key);
    struct leaf *leaf = map->leaves.items[place.leaf];
    unsigned slot = (unsigned)__builtin_ctz(~leaf->taken);
    leaf_shift(leaf, place.index + 1, place.index);
    leaf->keys[place.index] = key;
    leaf->slots[place.index] = (uint8_t)slot;
    leaf->taken |= 1u << slot;
    leaf->count++;
    map->count++;
    return leaf->items + slot * map->item_size;
}

/* Removes the item after `place`. */
static inline void ordmap_remove(struct ordmap *map, struct place place)
{
    if (!ordmap_next(map, &place))
        return;
    struct leaf *leaf = map->leaves.items[place.leaf];
    leaf->taken &= ~(1u << leaf->slots[place.index - 1]);
    leaf_shift(leaf, place.index - 1, place.index);
    map->count--;
    if (!--leaf->count)
        ordmap_drop_leaf(map, place.leaf);
}

/* As ordmap_next, for a walk over the whole map. Leaves lie anywhere on the heap, so the processor
 * cannot guess which comes next. */
static inline void *ordmap_walk(const struct ordmap *map, struct place *place)
{
    enum { LEAVES_AHEAD = 4, CACHE_LINE = 64 };
    if (place->index == 1 && place->leaf + LEAVES_AHEAD < map->leaves.count) {
        const uint8_t *leaf = (const uint8_t *)map->leaves.items[place->leaf + LEAVES_AHEAD];
        size_t size = sizeof(struct leaf) + LEAF_ITEMS * map->item_size;
        __builtin_prefetch(leaf);
        for (size_t at = offsetof(struct leaf, slots); at < size; at += CACHE_LINE)
            __builtin_prefetch(leaf + at);
    }
    return ordmap_next(map, place);
}

/* `item` is a pointer that the caller has declared. */
#define map_each(item, map) \
    for (struct place item##_place = {0, 0}; ((item) = ordmap_walk(map, &item##_place));)

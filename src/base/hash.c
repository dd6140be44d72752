#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes ? bytes : "", bytes ? size : 0, seed);
}

static void grow(struct hash_table *table)
{
    struct hash_table grown = {.count = table->count, .capacity = max_u64(64, table->capacity * 2)};
    grown.slots = memory_zeroed(grown.capacity * sizeof *grown.slots);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].value)
            *hash_probe(&grown, table->slots[i].hash) = table->slots[i];
    free(table->slots);
    *table = grown;
}

void hash_put(struct hash_table *table, uint64_t hash, uint64_t value)
{
    if (table->count * 2 >= table->capacity)
        grow(table);
    struct hash_slot *slot = hash_probe(table, hash);
    table->count += !slot->value;
    *slot = (struct hash_slot){hash, value};
}

void hash_clear(struct hash_table *table)
{
    free(table->slots);
    *table = (struct hash_table){0};
}

#include "recorder/holders/storages.h"

#include "core/pytorch/dtype.h"
#include "recorder/holders/guard.h"

enum { MAX_STORAGES = 250000 };

struct storages storages;

static struct hash_table numbers;

static uint64_t bytes_of(const void *impl, uint64_t most)
{
    struct tensor_extent extent = impl ? impl_extent(impl) : (struct tensor_extent){0};
    if (!impl || extent.dtype >= DTYPES || extent.elements > most)
        return most;
    return min_u64(extent.elements * dtypes[extent.dtype].size, most);
}

void storage_see(struct device_memory memory, const void *impl, uint32_t visit)
{
    if (!memory.address)
        return;
    if (!storages.items)
        storages.items = scratch_memory(MAX_STORAGES * sizeof *storages.items);
    uint32_t number = address_get(&numbers, memory.address);
    /* The rest are objects that PyTorch keeps for its own use, such as that of a view's base. */
    if (number && visits.stage == OF_THE_REST)
        return;
    if (!number && storages.count == MAX_STORAGES) {
        visits.is_full = true;
        return;
    }
    if (!number) {
        storages.items[storages.count] = (struct storage){memory, impl, .holder = visit};
        address_put(&numbers, memory.address, number = (uint32_t)++storages.count);
    }
    struct storage *storage = &storages.items[number - 1];
    storage->covered += bytes_of(impl, storage->memory.size);
    storage->impl = storage->impl ? storage->impl : impl;
}

struct storage *storage_of(const void *impl)
{
    uint32_t number = address_get(&numbers, impl_memory(impl).address);
    return number ? &storages.items[number - 1] : NULL;
}

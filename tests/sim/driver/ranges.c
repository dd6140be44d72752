/* The live address ranges, in a tree to look them up and a list to walk them. None overlap. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

static void *tree;
static struct range *list;

/* Ranges that overlap compare equal, so a search finds the range around any address. */
static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    if (a->address < b->address)
        return b->address - a->address >= a->bytes ? -1 : 0;
    return a->address - b->address >= b->bytes ? 1 : 0;
}

struct range *range_add(enum range_kind kind, struct device *device, CUdeviceptr address,
                        uint64_t bytes)
{
    struct range *range = new_object(sizeof *range);
    *range = (struct range){
        .address = address, .bytes = bytes, .kind = kind, .device = device, .next = list};
    if (!tsearch(range, &tree, compare))
        die("tsearch", "the host is out of memory");
    if (list)
        list->previous = range;
    list = range;
    return range;
}

struct range *range_allocate(enum range_kind kind, struct device *device, uint64_t bytes)
{
    CUdeviceptr address = addresses_take(bytes);
    return address ? range_add(kind, device, address, bytes) : NULL;
}

struct range *range_overlapping(CUdeviceptr address, uint64_t bytes)
{
    struct range key = {.address = address, .bytes = bytes};
    struct range **found = tfind(&key, &tree, compare);
    return found ? *found : NULL;
}

struct range *range_starting_at(CUdeviceptr address)
{
    struct range *range = range_overlapping(address, 1);
    return range && range->address == address ? range : NULL;
}

struct range *range_first(void)
{
    return list;
}

/* Zeroes the range and returns its whole pages to the host. Neighbours may share the outer two. */
static void wipe(const struct range *range)
{
    uint64_t page = getpagesize(), end = range->address + range->bytes;
    uint64_t inner_start = round_up(range->address, page), inner_end = end / page * page;
    if (inner_start >= inner_end) {
        memset((void *)range->address, 0, range->bytes);
        return;
    }
    memset((void *)range->address, 0, inner_start - range->address);
    madvise((void *)inner_start, inner_end - inner_start, MADV_DONTNEED);
    memset((void *)inner_end, 0, end - inner_end);
}

void range_remove(struct range *range)
{
    if (range->written && range->kind != RANGE_REGISTERED)
        wipe(range);
    if (range->kind != RANGE_REGISTERED && range->kind != RANGE_MAPPING)
        addresses_give_back(range->address, range->bytes);
    tdelete(range, &tree, compare);
    *(range->previous ? &range->previous->next : &list) = range->next;
    if (range->next)
        range->next->previous = range->previous;
    free(range);
}

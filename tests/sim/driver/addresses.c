/* Device addresses. They are host addresses that cost nothing until they are written.
 *
 * They follow NVIDIA's Linux driver, which has three levels. It reserves addresses from mmap in
 * steps of 32 MiB, so from the top down, and gives a reservation back once it is empty. It cuts
 * blocks of whole 2 MiB pages out of those. Allocations of up to 1 MiB share a page.
 *
 * One arena stands in for mmap, so that the order is the same in every run. */
#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"

#define RESERVATION_BYTES (32 * MIB)
#define LARGEST_SHARED MIB

enum { SMALL_ALIGNMENT = 512, HOST_MAPPINGS = 16 };

struct hole {
    CUdeviceptr start, end;
    struct hole *next;
};

/* Addresses that one level has from the level above, and hands out in smaller parts. */
struct area {
    CUdeviceptr start, end;
    struct hole *holes; /* sorted by address; no two touch */
    struct area *next;
};

static struct area *arena, *reservations, *shared_pages;

CUdeviceptr addresses_map(uint64_t bytes, uint64_t alignment)
{
    if (bytes > UINT64_MAX - alignment)
        return 0;
    char *area = mmap(NULL, bytes + alignment, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        return 0;
    uint64_t skipped = round_up((uintptr_t)area, alignment) - (uintptr_t)area;
    char *start = area + skipped;
    if (skipped)
        munmap(area, skipped);
    munmap(start + bytes, alignment - skipped);
    madvise(start, bytes, MADV_DONTDUMP);
    madvise(start, bytes, MADV_NOHUGEPAGE); /* a copy of a few bytes must not cost 2 MiB */
    return (uintptr_t)start;
}

static void insert_hole(struct hole **link, CUdeviceptr start, CUdeviceptr end)
{
    struct hole *hole = new_object(sizeof *hole);
    *hole = (struct hole){start, end, *link};
    *link = hole;
}

static void remove_hole(struct hole **link)
{
    struct hole *hole = *link;
    *link = hole->next;
    free(hole);
}

static void merge_with_next(struct hole *hole)
{
    if (hole && hole->next && hole->end == hole->next->start) {
        hole->end = hole->next->end;
        remove_hole(&hole->next);
    }
}

static CUdeviceptr cut(struct hole **link, CUdeviceptr start, uint64_t bytes)
{
    struct hole *hole = *link;
    if (start + bytes < hole->end)
        insert_hole(&hole->next, start + bytes, hole->end);
    hole->end = start;
    if (hole->start == hole->end)
        remove_hole(link);
    return start;
}

static void mend(struct area *area, CUdeviceptr start, uint64_t bytes)
{
    struct hole *before = NULL, **link = &area->holes;
    for (; *link && (*link)->start < start; link = &(*link)->next)
        before = *link;
    insert_hole(link, start, start + bytes);
    merge_with_next(*link);
    merge_with_next(before);
}

/* Adds an area whose first `used` bytes are taken. Returns `start`, which is 0 after a failure. */
static CUdeviceptr add_area(struct area **areas, CUdeviceptr start, uint64_t bytes, uint64_t used)
{
    if (!start)
        return 0;
    struct area *area = new_object(sizeof *area);
    *area = (struct area){.start = start, .end = start + bytes, .next = *areas};
    *areas = area;
    if (used < bytes)
        insert_hole(&area->holes, start + used, start + bytes);
    return start;
}

/* Takes from the lowest hole that is enough; 0 if there is none. */
static CUdeviceptr take_from(struct area *areas, uint64_t bytes)
{
    struct hole **lowest = NULL;
    for (struct area *area = areas; area; area = area->next)
        for (struct hole **link = &area->holes; *link; link = &(*link)->next)
            if ((*link)->end - (*link)->start >= bytes &&
                (!lowest || (*link)->start < (*lowest)->start))
                lowest = link;
    return lowest ? cut(lowest, (*lowest)->start, bytes) : 0;
}

/* If that leaves its area empty, the area goes to `release`. */
static void give_to(struct area **areas, CUdeviceptr start, uint64_t bytes,
                    void (*release)(CUdeviceptr start, uint64_t bytes))
{
    while (start < (*areas)->start || start >= (*areas)->end)
        areas = &(*areas)->next;
    struct area *area = *areas;
    mend(area, start, bytes);
    if (area->holes->start != area->start || area->holes->end != area->end)
        return;
    release(area->start, area->end - area->start);
    remove_hole(&area->holes);
    *areas = area->next;
    free(area);
}

/* qemu-user keeps a record of every mapped page, so the build for it asks for less. */
#ifndef SPARE_MIB
#define SPARE_MIB 262144
#endif

/* Ample, so that the capacity runs out before the addresses do. */
static void map_arena(void)
{
    uint64_t bytes = 4 * settings()->capacity * settings()->visible_count + SPARE_MIB * MIB;
    bytes = round_up(bytes, RESERVATION_BYTES);
    if (!add_area(&arena, addresses_map(bytes, RESERVATION_BYTES), bytes, 0))
        die("mmap", "no address space for the device; see ulimit -v and vm.overcommit_memory");
}

/* The driver maps one step more than it needs, to align it, and so passes over an exact gap. */
static CUdeviceptr map_highest(uint64_t bytes)
{
    struct hole **highest = NULL;
    for (struct hole **link = &arena->holes; *link; link = &(*link)->next)
        if ((*link)->end - (*link)->start > bytes)
            highest = link;
    return highest ? cut(highest, (*highest)->end - bytes, bytes) : 0;
}

static void unreserve(CUdeviceptr start, uint64_t bytes)
{
    mend(arena, start, bytes);
}

/* In a real process, the host's own mappings come and go between the driver's, so that no replay
 * can know the order of the segments. Here one does before about every fourth reservation. */
static void map_for_host(void)
{
    static struct {
        CUdeviceptr start;
        uint64_t bytes;
    } mappings[HOST_MAPPINGS];
    static unsigned seed = 1;
    if (rand_r(&seed) % 4)
        return;
    int which = rand_r(&seed) % HOST_MAPPINGS;
    if (mappings[which].start)
        unreserve(mappings[which].start, mappings[which].bytes);
    mappings[which].bytes = (uint64_t)(1 + rand_r(&seed) % 4) * RESERVATION_BYTES;
    mappings[which].start = map_highest(mappings[which].bytes);
}

static CUdeviceptr reserve(uint64_t bytes)
{
    if (!arena)
        map_arena();
    map_for_host();
    return map_highest(bytes);
}

static CUdeviceptr take_pages(uint64_t bytes)
{
    CUdeviceptr start = take_from(reservations, bytes);
    uint64_t reserved = round_up(bytes, RESERVATION_BYTES);
    return start ? start : add_area(&reservations, reserve(reserved), reserved, bytes);
}

static void give_pages(CUdeviceptr start, uint64_t bytes)
{
    give_to(&reservations, start, bytes, unreserve);
}

CUdeviceptr addresses_take(uint64_t bytes)
{
    if (bytes > UINT64_MAX / 2)
        return 0;
    if (bytes > LARGEST_SHARED)
        return take_pages(round_up(bytes, PAGE_BYTES));
    bytes = round_up(bytes, SMALL_ALIGNMENT);
    CUdeviceptr start = take_from(shared_pages, bytes);
    return start ? start : add_area(&shared_pages, take_pages(PAGE_BYTES), PAGE_BYTES, bytes);
}

void addresses_give_back(CUdeviceptr address, uint64_t bytes)
{
    if (bytes > LARGEST_SHARED)
        give_pages(address, round_up(bytes, PAGE_BYTES));
    else
        give_to(&shared_pages, address, round_up(bytes, SMALL_ALIGNMENT), give_pages);
}

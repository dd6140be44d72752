#include "recorder/python/freed_code.h"

#include "base/hash.h"
#include "recorder/loader/libraries.h"

enum { WATCHED_BITS = 1 << 17 };

HOT_DATA struct freed_code freed_code;
static python_destructor *_Atomic pythons_own;

/* A bit for each address's hash, so that a job's passing eval() leaves the count alone. Bits are
 * shared and never cleared, which can only make the count too high. */
static _Atomic uint64_t watched[WATCHED_BITS / 64];

static size_t bit_of(const void *code)
{
    return hash_step(0, (uintptr_t)code) % WATCHED_BITS;
}

static bool is_watched(size_t bit)
{
    return watched[bit / 64] >> bit % 64 & 1;
}

void freed_code_watch(const void *code)
{
    size_t bit = bit_of(code);
    if (!is_watched(bit))
        watched[bit / 64] |= (uint64_t)1 << bit % 64;
}

void freed_code_destroy(void *code)
{
    if (is_watched(bit_of(code)))
        freed_code.count++;
    pythons_own(code);
}

void freed_code_start(const struct python_layout *layout, const void *code_type,
                      const void *function)
{
    python_destructor *_Atomic *slot =
        (void *)((char *)code_type + layout->header + TYPE_DESTRUCTOR);
    python_destructor *current = *slot;
    pythons_own = current;
    /* A profiler's wrapper may later be put around ours too, and the two would call each other. */
    if (strcmp(library_path_of(current), library_path_of(function)) == 0 &&
        atomic_compare_exchange_strong(slot, &current, freed_code_destroy))
        freed_code.slot = slot;
}

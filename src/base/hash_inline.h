/* hash_bytes for callers that hash a fixed size very often. It is slow to compile. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL
/* Read with memcpy: once inlined, a word-sized read could overtake a store to a narrower field. */
#define XXH_FORCE_MEMORY_ACCESS 0
#include <xxhash.h>

static inline uint64_t hash_bytes_inline(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

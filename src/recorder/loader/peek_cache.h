/* Peeks at many small objects that lie close together, or at the same ones many times, with few
 * system calls. What it gives may be as old as the last call of peek_cache_clear. */
#pragma once

#include "recorder/loader/peek.h"

enum { PEEK_BLOCK = 512, PEEK_BLOCKS = 509 };

struct peek_cache {
    uintptr_t starts[PEEK_BLOCKS]; /* 0 where there is no block */
    char blocks[PEEK_BLOCKS][PEEK_BLOCK];
};

static inline void peek_cache_clear(struct peek_cache *cache)
{
    memset(cache->starts, 0, sizeof cache->starts);
}

static inline bool peek_cached(struct peek_cache *cache, void *to, const void *from, size_t size)
{
    if (size > PEEK_BLOCK || (uintptr_t)from < PEEK_BLOCK)
        return peek(to, from, size);
    for (size_t done = 0, part; done < size; done += part) {
        uintptr_t at = (uintptr_t)from + done, start = at - at % PEEK_BLOCK;
        size_t slot = start / PEEK_BLOCK % PEEK_BLOCKS;
        if (cache->starts[slot] != start) {
            bool is_read = peek(cache->blocks[slot], (const void *)start, PEEK_BLOCK);
            cache->starts[slot] = is_read ? start : 0;
            if (!is_read)
                return false;
        }
        part = min_u64(size - done, start + PEEK_BLOCK - at);
        memcpy((char *)to + done, cache->blocks[slot] + (at - start), part);
    }
    return true;
}

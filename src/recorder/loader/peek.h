/* Reads memory that another thread may free meanwhile. The kernel does the copying, so a page that
 * has gone gives a short read and no fault. */
#pragma once

#include "base/memory.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Reads `count` places one after the other, and returns how many bytes that gave. */
static inline size_t peek_scattered(void *to, size_t room, const struct iovec *places, size_t count)
{
    /* A worker peeks at every allocation. Only a recording process does, and never its children. */
    static _Atomic pid_t self;
    if (!self)
        self = getpid();
    struct iovec local = {to, room};
    long size = syscall(SYS_process_vm_readv, (pid_t)self, &local, 1UL, places, count, 0UL);
    return size > 0 ? (size_t)size : 0;
}

/* False for a short read, and where a sandbox forbids the call. */
static inline bool peek(void *to, const void *from, size_t size)
{
    return peek_scattered(to, size, &(struct iovec){(void *)from, size}, 1) == size;
}

/* NULL if it cannot be read. */
static inline const char *peek_pointer(const void *object, ptrdiff_t offset)
{
    const char *pointer;
    return peek(&pointer, (const char *)object + offset, sizeof pointer) ? pointer : NULL;
}

enum { PEEK_BLOCK = 512, PEEK_BLOCKS = 509 };

/* Saves system calls on many small objects that lie close together, or on the same ones read many
 * times. What it gives may be as old as the last call of peek_cache_clear. */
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

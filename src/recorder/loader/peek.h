/* Reads memory that another thread may free meanwhile. The kernel does the copying, so a page that
 * has gone gives a short read and no fault. */
#pragma once

#include "base/memory.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* False for a short read, and where a sandbox forbids the call. */
static inline bool peek(void *to, const void *from, size_t size)
{
    /* A worker peeks at every allocation. Only a recording process does, and never its children. */
    static _Atomic pid_t self;
    if (!self)
        self = getpid();
    struct iovec local = {to, size}, remote = {(void *)from, size};
    return syscall(SYS_process_vm_readv, (pid_t)self, &local, 1UL, &remote, 1UL, 0UL) == (long)size;
}

/* NULL if it cannot be read. */
static inline const char *peek_pointer(const void *object, ptrdiff_t offset)
{
    const char *pointer;
    return peek(&pointer, (const char *)object + offset, sizeof pointer) ? pointer : NULL;
}

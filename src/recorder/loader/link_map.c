#include "recorder/loader/link_map.h"

#include "recorder/loader/arch.h"
#include "recorder/loader/dynamic.h"

#include <fcntl.h>
#include <sys/syscall.h>

static long call(long number, long first, const void *second, long third)
{
    return arch_system_call(number, (const long[6]){first, (long)second, third});
}

/* A loader that was run as the program has no AT_BASE, and AT_PHDR is then in its first page. */
static const ElfW(Ehdr) * find_loader(void)
{
    uintptr_t base = 0, segments = 0;
    long fd = call(SYS_openat, AT_FDCWD, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
    for (ElfW(auxv_t) entry = {0}; call(SYS_read, fd, &entry, sizeof entry) == sizeof entry;) {
        base = entry.a_type == AT_BASE ? entry.a_un.a_val : base;
        segments = entry.a_type == AT_PHDR ? entry.a_un.a_val : segments;
    }
    call(SYS_close, fd, NULL, 0);
    return (const void *)(base ? base : segments & ~(uintptr_t)4095);
}

const struct link_map *unrelocated_first_library(void)
{
    static struct link_map loader;
    const ElfW(Ehdr) *header = loader.l_ld ? NULL : find_loader();
    for (size_t i = 0; header && i < header->e_phnum; i++) {
        const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
        loader.l_addr = (uintptr_t)header;
        if (segments[i].p_type == PT_DYNAMIC)
            loader.l_ld = (void *)(loader.l_addr + segments[i].p_vaddr);
    }
    const struct r_debug *debug = dynamic_definition(&loader, "_r_debug").address;
    return debug ? debug->r_map : NULL;
}

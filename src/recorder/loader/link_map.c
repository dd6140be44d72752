#include "recorder/loader/link_map.h"

#include "recorder/loader/arch.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* Finds the list with no import, through /proc. */
static const struct link_map *unrelocated_first_library(void)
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

/* musl's way to the list. It has no _r_debug. */
extern const struct r_debug *_dl_debug_addr __attribute__((weak));

const struct link_map *libraries_first(void)
{
    if (!is_relocated())
        return unrelocated_first_library();
    return &_dl_debug_addr ? _dl_debug_addr->r_map : _r_debug.r_map;
}

const struct link_map *libraries_ours(void)
{
    /* As link.h declares it, its address would need a relocation. */
    extern const ElfW(Dyn) dynamic[] __asm__("_DYNAMIC") __attribute__((visibility("hidden")));
    const struct link_map *library = libraries_first();
    while (library && library->l_ld != dynamic)
        library = library->l_next;
    return library;
}

static _Atomic bool is_put_first;

const struct link_map *libraries_our_place(void)
{
    return is_put_first ? libraries_first() : libraries_ours();
}

void *library_next(const struct link_map *library, const char *name)
{
    for (const struct link_map *at = library;;) {
        at = at->l_next ? at->l_next : libraries_first();
        void *address = at == library ? NULL : dynamic_definition(at, name).address;
        if (address || at == library)
            return address;
    }
}

void *libraries_next_once(void *_Atomic *known, const char *name)
{
    if (!*known)
        *known = library_next(libraries_our_place(), name);
    return *known;
}

/* No public call tells a library's segments, or the global scope, without a lock. These members of
 * a link map do. Their place there varies by release; their order does not. */
struct private_members {
    const ElfW(Phdr) * segments;
    ElfW(Addr) entry;
    ElfW(Half) segment_count, dynamic_count;
    const struct link_map *const volatile *_Atomic scope; /* the program's is the global one */
    _Atomic unsigned scope_count;
};

/* Stays 0 under a glibc whose link map is not recognized. */
static _Atomic size_t members_offset;

static const struct private_members *members_of(const struct link_map *library)
{
    return (const void *)((const char *)library + members_offset);
}

static int find_private_members(struct dl_phdr_info *program, size_t size, void *unused)
{
    enum { WORDS_IN_ANY_LINK_MAP = 128 };
    (void)size, (void)unused;
    const uintptr_t *words = (const void *)libraries_first();
    for (size_t i = 0; i < WORDS_IN_ANY_LINK_MAP && !members_offset; i++) {
        const struct private_members *members = (const void *)&words[i];
        if (members->segments == program->dlpi_phdr &&
            members->segment_count == program->dlpi_phnum && members->scope_count &&
            (uintptr_t)members->scope > UINT16_MAX)
            members_offset = i * sizeof *words;
    }
    return 1;
}

bool link_map_learn_layout(void)
{
    dl_iterate_phdr(find_private_members, NULL);
    return members_offset;
}

bool link_map_layout_is_known(void)
{
    return members_offset;
}

/* dlopen may replace the list meanwhile, and dlclose may shift it down. Hence the search from the
 * end, and the second look. Entries are only compared. */
UNSANITIZED size_t link_map_scope_rank(const struct link_map *library)
{
    ASSERT(members_offset);
    const struct private_members *members = members_of(libraries_first());
    for (;;) {
        size_t rank = members->scope_count;
        const struct link_map *const volatile *scope = members->scope;
        while (rank && scope[rank - 1] != library)
            rank--;
        if (scope == members->scope)
            return rank ? rank - 1 : NOT_GLOBAL;
    }
}

struct segments library_segments(const struct link_map *library)
{
    if (members_offset)
        return (struct segments){members_of(library)->segments, members_of(library)->segment_count};
    const ElfW(Ehdr) *header = (const void *)library->l_addr; /* linkers put it first */
    return (struct segments){(const void *)(library->l_addr + header->e_phoff), header->e_phnum};
}

bool segments_hold(struct segments segments, uintptr_t base, const void *address)
{
    for (const ElfW(Phdr) *at = segments.items; at < segments.items + segments.count; at++)
        if (at->p_type == PT_LOAD && (uintptr_t)address - base - at->p_vaddr < at->p_memsz)
            return true;
    return false;
}

bool library_is_named(const struct link_map *library, const char *soname, const char *name)
{
    if (*soname && strcmp(soname, name) == 0)
        return true;
    return strcmp(strchr(name, '/') ? library->l_name : path_leaf(library->l_name), name) == 0;
}

const struct link_map *library_named(const char *name)
{
    const struct link_map *library = libraries_first();
    while (library && !library_is_named(library, dynamic_soname(library), name))
        library = library->l_next;
    return library;
}

struct pages {
    uintptr_t start, end;
    int protection;
};

/* The pages under a part of one segment, and how the loader left them. */
static struct pages pages_under(const struct link_map *library, const void *address, size_t size)
{
    uintptr_t mask = -getauxval(AT_PAGESZ), first = (uintptr_t)address;
    struct pages pages = {first & mask, (first + size + ~mask) & mask, PROT_READ};
    struct segments segments = library_segments(library);
    bool is_sealed = false;
    for (const ElfW(Phdr) *at = segments.items; at < segments.items + segments.count; at++) {
        uintptr_t start = library->l_addr + at->p_vaddr, end = start + at->p_memsz;
        if (at->p_type == PT_LOAD && first >= start && first < end)
            pages.protection |=
                (at->p_flags & PF_W ? PROT_WRITE : 0) | (at->p_flags & PF_X ? PROT_EXEC : 0);
        is_sealed |= at->p_type == PT_GNU_RELRO && first >= (start & mask) && first < (end & mask);
    }
    if (is_sealed)
        pages.protection = PROT_READ;
    return pages;
}

/* A sanitizer that is still starting cannot take a call of mprotect. */
static bool protect(struct pages pages, int more)
{
    return pages.protection & PROT_WRITE ||
           syscall(SYS_mprotect, pages.start, pages.end - pages.start, pages.protection | more) ==
               0;
}

/* Lazy binding reads the scope with no lock, from its start. Entries only move towards the end, and
 * each is copied before it is overwritten, so such a reader misses none but ours. */
void patch_put_us_first(void)
{
    const struct link_map *ours = libraries_ours();
    const struct link_map *_Atomic *scope = (void *)members_of(libraries_first())->scope;
    size_t rank = link_map_scope_rank(ours);
    ASSERT(rank && rank != NOT_GLOBAL);
    is_put_first = true;
    for (; rank > 1; rank--)
        scope[rank] = scope[rank - 1];
    scope[1] = ours;
}

void patch_import(const struct import *import, void *function)
{
    struct pages pages = pages_under(import->library, import->slot, sizeof *import->slot);
    if (!protect(pages, PROT_WRITE))
        return;
    *import->slot = function;
    protect(pages, 0);
}

void patch_hide_exports(const struct link_map *library)
{
    struct export_index index = dynamic_export_index(library);
    struct pages pages = pages_under(library, index.words, index.count * sizeof *index.words);
    if (!index.count || !protect(pages, PROT_WRITE))
        return;
    volatile uint32_t *words = index.words; /* or the compiler would call memset */
    for (size_t i = 0; i < index.count; i++)
        words[i] = 0;
    protect(pages, 0);
}

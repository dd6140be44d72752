#include "recorder/loader/patch.h"

#include "recorder/loader/libraries.h"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

#include "recorder/loader/libraries.h"

#include "recorder/loader/mode.h"
#include "recorder/loader/patch.h"
#include "recorder/loader/link_map.h"

#include <stdatomic.h>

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
        *known = library_next(libraries_ours(), name);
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
    if (library_mode() == MODE_OTHER_LIBC)
        return 1;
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

struct walk {
    library_visitor *visit;
    void *context;
    int result;
};

static void walk_list(void *argument)
{
    struct walk *walk = argument;
    if (!members_offset) {
        walk->result = dl_iterate_phdr(walk->visit, walk->context);
        return;
    }
    for (const struct link_map *at = libraries_first(); at && !walk->result; at = at->l_next) {
        struct dl_phdr_info info = {.dlpi_addr = at->l_addr,
                                    .dlpi_name = at->l_name,
                                    .dlpi_phdr = members_of(at)->segments,
                                    .dlpi_phnum = members_of(at)->segment_count};
        walk->result = walk->visit(&info, offsetof(struct dl_phdr_info, dlpi_adds), walk->context);
    }
}

int libraries_each(library_visitor *visit, void *context)
{
    struct walk walk = {visit, context, 0};
    libraries_hold(walk_list, &walk);
    return walk.result;
}

static void point_at_our_walk(const struct import *import, const void *unused)
{
    (void)unused;
    if (strcmp(import->name, "dl_iterate_phdr") == 0)
        patch_import(import, (void *)libraries_each);
}

void library_use_our_walk(const struct link_map *library)
{
    if (members_offset)
        dynamic_each_import(library, point_at_our_walk, NULL);
}

struct segments library_segments(const struct link_map *library)
{
    if (members_offset)
        return (struct segments){members_of(library)->segments, members_of(library)->segment_count};
    const ElfW(Ehdr) *header = (const void *)library->l_addr; /* linkers put it first */
    return (struct segments){(const void *)(library->l_addr + header->e_phoff), header->e_phnum};
}

static bool holds(struct segments segments, uintptr_t base, const void *address)
{
    for (const ElfW(Phdr) *at = segments.items; at < segments.items + segments.count; at++)
        if (at->p_type == PT_LOAD && (uintptr_t)address - base - at->p_vaddr < at->p_memsz)
            return true;
    return false;
}

bool library_holds(const struct link_map *library, const void *address)
{
    return holds(library_segments(library), library->l_addr, address);
}

struct path_search {
    const void *address;
    const char *path;
};

static int find_path(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct path_search *search = context;
    if (holds((struct segments){info->dlpi_phdr, info->dlpi_phnum}, info->dlpi_addr,
              search->address))
        search->path = info->dlpi_name;
    return search->path != NULL;
}

const char *library_path_of(const void *address)
{
    struct path_search search = {address, NULL};
    libraries_each(find_path, &search);
    return search.path ? search.path : "";
}

const struct link_map *library_at(const void *address)
{
    struct path_search search = {address, NULL};
    walk_list(&(struct walk){find_path, &search, 0});
    const struct link_map *library = libraries_first();
    while (library && library->l_name != search.path)
        library = library->l_next;
    return library;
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

/* Stands in for the global scope under a glibc whose link map is not recognized. */
static _Atomic size_t libraries_at_start = SIZE_MAX;

static size_t rank_at_start(const struct link_map *library)
{
    size_t rank = 0;
    for (; library->l_prev; library = library->l_prev)
        rank++;
    return rank < libraries_at_start ? rank : NOT_GLOBAL;
}

/* dlopen may replace the list meanwhile, and dlclose may shift it down. Hence the search from the
 * end, and the second look. Entries are only compared. */
__attribute__((no_sanitize("address", "thread"))) size_t
library_global_rank(const struct link_map *library)
{
    if (!members_offset)
        dl_iterate_phdr(find_private_members, NULL);
    if (!members_offset)
        return rank_at_start(library);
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

struct global_search {
    const char *name;
    void *address;
};

static void find_global(void *argument)
{
    struct global_search *search = argument;
    size_t best = NOT_GLOBAL;
    for (const struct link_map *library = libraries_first(); library; library = library->l_next) {
        void *address = dynamic_definition(library, search->name).address;
        size_t rank = address ? library_global_rank(library) : NOT_GLOBAL;
        if (rank < best) {
            best = rank;
            search->address = address;
        }
    }
}

void *libraries_global_symbol(const char *name)
{
    struct global_search search = {name, NULL};
    libraries_hold(find_global, &search);
    return search.address;
}

static void count_libraries(void *unused)
{
    (void)unused;
    size_t count = 0;
    for (const struct link_map *library = libraries_first(); library; library = library->l_next)
        count++;
    libraries_at_start = count;
}

__attribute__((constructor(102))) static void learn_link_map(void)
{
    dl_iterate_phdr(find_private_members, NULL);
    libraries_hold(count_libraries, NULL);
}

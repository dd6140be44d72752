#include "recorder/loader/libraries.h"

#include "recorder/loader/link_map.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/mode.h"

struct walk {
    library_visitor *visit;
    void *context;
    int result;
};

static void walk_list(void *argument)
{
    struct walk *walk = argument;
    if (!link_map_layout_is_known()) {
        walk->result = dl_iterate_phdr(walk->visit, walk->context);
        return;
    }
    for (const struct link_map *at = libraries_first(); at && !walk->result; at = at->l_next) {
        struct segments segments = library_segments(at);
        struct dl_phdr_info info = {.dlpi_addr = at->l_addr,
                                    .dlpi_name = at->l_name,
                                    .dlpi_phdr = segments.items,
                                    .dlpi_phnum = (ElfW(Half))segments.count};
        walk->result = walk->visit(&info, offsetof(struct dl_phdr_info, dlpi_adds), walk->context);
    }
}

int libraries_each(library_visitor *visit, void *context)
{
    struct walk walk = {visit, context, 0};
    libraries_hold(walk_list, &walk);
    return walk.result;
}

static void point_at_our_walk(const struct import *import, const void *context UNUSED)
{
    if (strcmp(import->name, "dl_iterate_phdr") == 0)
        patch_import(import, (void *)libraries_each);
}

void library_use_our_walk(const struct link_map *library)
{
    if (link_map_layout_is_known())
        dynamic_each_import(library, point_at_our_walk, NULL);
}

struct path_search {
    const void *address;
    const char *path;
};

static int find_path(struct dl_phdr_info *info, size_t size UNUSED, void *context)
{
    struct path_search *search = context;
    if (segments_hold((struct segments){info->dlpi_phdr, info->dlpi_phnum}, info->dlpi_addr,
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

/* Stands in for the global scope under a glibc whose link map is not recognized. */
static _Atomic size_t libraries_at_start = SIZE_MAX;

static size_t rank_at_start(const struct link_map *library)
{
    size_t rank = 0;
    for (; library->l_prev; library = library->l_prev)
        rank++;
    return rank < libraries_at_start ? rank : NOT_GLOBAL;
}

/* A library's constructor may call a hook before ours has run. */
static bool learn_layout(void)
{
    return link_map_layout_is_known() ||
           (library_mode() != MODE_OTHER_LIBC && link_map_learn_layout());
}

size_t library_global_rank(const struct link_map *library)
{
    return learn_layout() ? link_map_scope_rank(library) : rank_at_start(library);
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

static void count_libraries(void *context UNUSED)
{
    size_t count = 0;
    for (const struct link_map *library = libraries_first(); library; library = library->l_next)
        count++;
    libraries_at_start = count;
}

__attribute__((constructor(102))) static void learn_link_map(void)
{
    learn_layout();
    libraries_hold(count_libraries, NULL);
}

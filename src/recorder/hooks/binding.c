/* A name is searched for in the global scope first: the program, the preloads in order, their
 * dependencies and what was loaded RTLD_GLOBAL. Then come the local scopes of the caller: for each
 * library that dlopen was asked for and that needs the caller, all which that library needs. */
#include "recorder/hooks/binding.h"

#include "recorder/loader/libraries.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/mode.h"

#define RUNTIME "libcudart"

struct search {
    const char *name;
    const void *return_address;
    const struct link_map *ours, *place, *caller;
    /* A library is tied to its own release of the runtime by a version such as "libcudart.so.12".
     * With NULL, any will do. */
    const char *runtime_version;
    void *found;
};

static void begin(struct search *search)
{
    search->ours = libraries_ours();
    search->place = libraries_our_place();
    search->caller = library_at(search->return_address);
}

/* The program and earlier preloads. They come to us, so going on to them would never end. */
static bool precedes_us(const struct search *search, const struct link_map *library)
{
    for (const struct link_map *earlier = search->place; earlier; earlier = earlier->l_prev)
        if (earlier == library)
            return library != search->ours;
    return false;
}

static const struct link_map *next_but_ours(const struct search *search,
                                            const struct link_map *library)
{
    return library->l_next == search->ours ? search->ours->l_next : library->l_next;
}

#define each_after_us(library, search)                                                         \
    for (const struct link_map *(library) = next_but_ours(search, (search)->place); (library); \
         (library) = next_but_ours(search, library))

/* Another preload has no versions, and so serves the callers of every runtime. */
static void *find_in(const struct search *search, const struct link_map *library)
{
    struct definition definition = dynamic_definition(library, search->name);
    bool is_other_runtime = search->runtime_version && starts_with(definition.version, RUNTIME) &&
                            strcmp(definition.version, search->runtime_version) != 0;
    return is_other_runtime ? NULL : definition.address;
}

static void *find_globally(const struct search *search)
{
    void *found = NULL;
    size_t best = NOT_GLOBAL;
    each_after_us (later, search) {
        void *address = find_in(search, later);
        size_t rank = address ? library_global_rank(later) : NOT_GLOBAL;
        if (rank < best) {
            best = rank;
            found = address;
        }
    }
    return found;
}

/* The libraries that a search has reached. Far more than any real tree of dependencies has. */
struct tree {
    const struct link_map *libraries[256];
    size_t count;
};

static bool tree_has(const struct tree *tree, const struct link_map *library)
{
    for (size_t i = 0; i < tree->count; i++)
        if (tree->libraries[i] == library)
            return true;
    return false;
}

static void tree_add(struct tree *tree, const struct link_map *library)
{
    if (library && !tree_has(tree, library) && tree->count < COUNT_OF(tree->libraries))
        tree->libraries[tree->count++] = library;
}

/* Breadth first, as the loader goes. */
static void *find_under(const struct search *search, const struct link_map *root)
{
    struct tree tree = {{root}, 1};
    for (size_t i = 0; i < tree.count; i++) {
        const struct link_map *library = tree.libraries[i];
        void *found = find_in(search, library);
        if (found && library != search->ours && !precedes_us(search, library))
            return found;
        struct needed_names names = {.library = library};
        for (const char *name; (name = dynamic_next_needed(&names));)
            tree_add(&tree, library_named(name));
    }
    return NULL;
}

static void add_dependents(struct tree *tree, const struct link_map *needed)
{
    const char *soname = dynamic_soname(needed);
    for (const struct link_map *library = libraries_first(); library; library = library->l_next) {
        struct needed_names names = {.library = library};
        for (const char *name; (name = dynamic_next_needed(&names));)
            if (library_is_named(needed, soname, name))
                tree_add(tree, library);
    }
}

/* Of the libraries that need the caller, the first loaded is the one that dlopen was asked for. */
static void *find_locally(const struct search *search)
{
    if (!search->caller || precedes_us(search, search->caller))
        return NULL;
    struct tree dependents = {{search->caller}, 1};
    for (size_t i = 0; i < dependents.count; i++)
        add_dependents(&dependents, dependents.libraries[i]);
    each_after_us (root, search) {
        void *found = tree_has(&dependents, root) ? find_under(search, root) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

/* Counts the definitions past ours, and notes the first that was loaded. */
static size_t count_definitions(struct search *search)
{
    size_t count = 0;
    each_after_us (later, search) {
        void *address = find_in(search, later);
        if (address && !count++)
            search->found = address;
    }
    return count;
}

/* After a tail call, or a call through a pointer, the return address is another library's. So a
 * definition of the wrong version, or in none of the caller's scopes, is better than none. */
static void bind(void *argument)
{
    struct search *search = argument;
    begin(search);
    search->runtime_version =
        search->caller ? dynamic_version_needed(search->caller, RUNTIME) : NULL;
    size_t count = count_definitions(search);
    if (!count && search->runtime_version) {
        search->runtime_version = NULL;
        count = count_definitions(search);
    }
    if (count < 2)
        return;
    void *in_scope = find_globally(search);
    if (!in_scope)
        in_scope = find_locally(search);
    if (in_scope)
        search->found = in_scope;
}

void *binding_for_call(const char *name, const void *caller)
{
    struct search search = {.name = name, .return_address = caller};
    library_mode(); /* which hides the later copies */
    libraries_hold(bind, &search);
    return search.found;
}

static void place_caller(void *argument)
{
    struct search *search = argument;
    begin(search);
    if (search->caller != libraries_first() && precedes_us(search, search->caller))
        search->found = (void *)search->caller;
}

bool binding_is_earlier_preload(const void *address)
{
    struct search search = {.return_address = address};
    libraries_hold(place_caller, &search);
    return search.found;
}

/* Whether a search that starts after `start`, or with NULL at the program, gets as far as us. */
static bool reaches_us(const struct search *search, const struct link_map *start)
{
    const struct link_map *library = start ? start->l_next : libraries_first();
    for (; precedes_us(search, library); library = library->l_next)
        if (find_in(search, library))
            return false;
    return find_in(search, search->ours);
}

struct probe {
    struct search search;
    void *handle;
    bool is_only_ours;
};

static void probe_scope(void *argument)
{
    struct probe *probe = argument;
    struct search *search = &probe->search;
    begin(search);
    if (find_globally(search))
        return;
    if (probe->handle == RTLD_NEXT)
        probe->is_only_ours =
            precedes_us(search, search->caller) && reaches_us(search, search->caller);
    else if (probe->handle == RTLD_DEFAULT)
        probe->is_only_ours =
            reaches_us(search, NULL) && !(count_definitions(search) && find_locally(search));
    else
        probe->is_only_ours = true;
}

bool binding_is_only_ours(void *handle, const char *name, const void *caller)
{
    bool by_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    if (!by_scope && !loader_is_ours(loader_symbol(handle, name)))
        return false;
    struct probe probe = {{.name = name, .return_address = caller}, handle, false};
    libraries_hold(probe_scope, &probe);
    return probe.is_only_ours;
}

/* A name is searched for in the global scope first: the program, the preloads in order, their
 * dependencies and what was loaded RTLD_GLOBAL. Then come the local scopes of the caller: for each
 * library that dlopen was asked for and that needs the caller, all which that library needs. */
#include "intercept/binding.h"

#include "capture/loader.h"

#include <link.h>

static struct link_map *library_of(const void *address)
{
    Dl_info info;
    struct link_map *library = NULL;
    return dladdr1(address, &info, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

static struct link_map *our_library(void)
{
    return library_of((const void *)our_library);
}

/* The program and earlier preloads. They come to us, so going on to them would never end. */
static bool precedes_us(const struct link_map *library)
{
    for (const struct link_map *earlier = our_library()->l_prev; earlier; earlier = earlier->l_prev)
        if (earlier == library)
            return true;
    return false;
}

/* In glibc a handle is the library's link map. The empty path is the program's. */
static struct link_map *open_loaded(const char *path)
{
    return dlopen(*path ? path : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

/* With a NULL version, any will do. */
static void *find_under(const char *path, const char *name, const char *version)
{
    void *library = open_loaded(path);
    if (!library)
        return NULL;
    void *found = version ? dlvsym(library, name, version) : loader_symbol(library, name);
    loader_close(library);
    return found;
}

static bool follows_us(const void *function)
{
    return function && !loader_is_ours(function) && !precedes_us(library_of(function));
}

/* The loader relocates some entries of the dynamic section, and not others. */
static const char *dynamic_table(const struct link_map *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const char *)(address < library->l_addr ? address + library->l_addr : address);
    }
    return NULL;
}

/* A library is tied to its own release of the runtime by a version such as "libcudart.so.12". */
static const char *runtime_version_needed(const struct link_map *library)
{
    const char *strings = dynamic_table(library, DT_STRTAB);
    for (const char *at = dynamic_table(library, DT_VERNEED); at && strings;) {
        const ElfW(Verneed) *file = (const void *)at;
        const ElfW(Vernaux) *version = (const void *)(at + file->vn_aux);
        if (starts_with(strings + version->vna_name, "libcudart"))
            return strings + version->vna_name;
        at = file->vn_next ? at + file->vn_next : NULL;
    }
    return NULL;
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

static void tree_add(struct tree *tree, const char *path)
{
    struct link_map *library = open_loaded(path);
    if (!library)
        return;
    if (!tree_has(tree, library) && tree->count < COUNT_OF(tree->libraries))
        tree->libraries[tree->count++] = library;
    loader_close(library);
}

static bool needs(const char *path, const struct link_map *wanted)
{
    void *root = open_loaded(path); /* keeps the whole tree loaded */
    if (!root)
        return false;
    struct tree tree = {{root}, 1};
    for (size_t i = 0; i < tree.count && !tree_has(&tree, wanted); i++) {
        const char *strings = dynamic_table(tree.libraries[i], DT_STRTAB);
        for (const ElfW(Dyn) *entry = tree.libraries[i]->l_ld; strings && entry->d_tag; entry++)
            if (entry->d_tag == DT_NEEDED)
                tree_add(&tree, strings + entry->d_un.d_val);
    }
    loader_close(root);
    return tree_has(&tree, wanted);
}

struct library_choice {
    size_t skip;
    char *path;
};

static int choose_library(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct library_choice *choice = context;
    if (choice->skip--)
        return 0;
    choice->path = strdup(info->dlpi_name);
    return 1;
}

/* Looks under every library that needs `member`, or with NULL under all. */
static void *find_in_groups(const char *name, const struct link_map *member)
{
    for (size_t i = 1;; i++) {
        struct library_choice choice = {.skip = i};
        dl_iterate_phdr(choose_library, &choice); /* dlopen may not run inside it */
        if (!choice.path)
            return NULL;
        void *found = find_under(choice.path, name, NULL);
        bool fits = follows_us(found) && (!member || needs(choice.path, member));
        free(choice.path);
        if (fits)
            return found;
    }
}

static void *find_locally(const char *name, const struct link_map *caller)
{
    if (!caller || precedes_us(caller))
        return NULL;
    void *found = find_under(caller->l_name, name, NULL);
    return follows_us(found) ? found : find_in_groups(name, caller);
}

static void *find_in_own_runtime(const char *name, const struct link_map *caller)
{
    const char *version = caller ? runtime_version_needed(caller) : NULL;
    void *volatile found = version ? dlvsym(RTLD_NEXT, name, version) : NULL;
    return found || !version ? found : find_under(caller->l_name, name, version);
}

void *binding_for_call(const char *name, const void *caller)
{
    const struct link_map *library = library_of(caller);
    void *found = loader_symbol(RTLD_NEXT, name);
    /* Another preload has no versions, and so comes before every runtime. */
    if (!found || starts_with(path_leaf(loader_path_of(found)), "libcudart")) {
        void *own = find_in_own_runtime(name, library);
        found = own ? own : found;
    }
    if (!found)
        found = find_locally(name, library);
    /* After a tail call, or a call through a pointer, the return address is another library's. */
    if (!found)
        found = find_in_groups(name, NULL);
    dlerror(); /* our failed look-ups are not the job's */
    return found;
}

static bool defines(const struct link_map *library, const char *name)
{
    void *found = find_under(library->l_name, name, NULL);
    return found && library_of(found) == library;
}

/* Whether a search that starts after `caller` gets as far as us. */
static bool is_next(const char *name, const struct link_map *caller)
{
    if (!precedes_us(caller))
        return false;
    for (const struct link_map *later = caller->l_next; later != our_library();
         later = later->l_next)
        if (defines(later, name))
            return false;
    return true;
}

bool binding_is_only_ours(void *handle, const char *name, const void *caller)
{
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT)
        return loader_is_ours(loader_symbol(handle, name)) && !loader_symbol(RTLD_NEXT, name);
    if (loader_symbol(RTLD_NEXT, name))
        return false;
    const struct link_map *library = library_of(caller);
    if (handle == RTLD_NEXT)
        return is_next(name, library);
    return loader_is_ours(find_under("", name, NULL)) && !find_locally(name, library);
}

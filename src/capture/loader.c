#include "capture/loader.h"

#include <link.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

_Atomic uint64_t loader_unloads;

dlsym_function *loader_real_dlsym(void)
{
    /* glibc 2.34 moved dlsym into libc; the others are its first versions by architecture. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static dlsym_function *_Atomic real;
    for (size_t i = 0; !real && i < COUNT_OF(versions); i++)
        real = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return real;
}

void *loader_symbol(void *handle, const char *name)
{
    /* Volatile forbids a tail call: dlsym takes its scope from the return address. */
    void *volatile found = loader_real_dlsym()(handle, name);
    return found;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(uint64_t *)unloads = info->dlpi_subs;
    return 1;
}

int loader_close(void *handle)
{
    static int (*_Atomic real)(void *);
    if (!real)
        real = (int (*)(void *))loader_symbol(RTLD_NEXT, "dlclose");
    int result = real(handle);
    uint64_t unloads = 0;
    dl_iterate_phdr(read_unloads, &unloads);
    loader_unloads = unloads;
    return result;
}

bool loader_is_ours(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_etext;
}

const char *loader_path_of(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

static void *find_in_library(const char *path, const char *name)
{
    void *library = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return NULL;
    void *found = loader_symbol(library, name);
    loader_close(library);
    return loader_is_ours(found) ? NULL : found;
}

static bool is_in_runtime(const void *function)
{
    return starts_with(path_leaf(loader_path_of(function)), "libcudart");
}

void *loader_find_for(const char *name, const void *caller)
{
    void *next = loader_symbol(RTLD_NEXT, name);
    /* A library loaded RTLD_LOCAL has its own dependencies, and symbol versions tie each library
     * to its own cudart. Another preload, though, comes before both. */
    if (!next || is_in_runtime(next)) {
        void *own = find_in_library(loader_path_of(caller), name);
        next = own && (!next || is_in_runtime(own)) ? own : next;
    }
    dlerror(); /* our failed look-ups are not the job's */
    return next;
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

void *loader_find_anywhere(const char *name, const void *caller)
{
    void *found = loader_find_for(name, caller);
    for (size_t i = 0; !found; i++) {
        struct library_choice choice = {.skip = i};
        dl_iterate_phdr(choose_library, &choice); /* dlopen may not run inside it */
        if (!choice.path)
            break;
        found = find_in_library(choice.path, name);
        free(choice.path);
    }
    dlerror();
    return found;
}

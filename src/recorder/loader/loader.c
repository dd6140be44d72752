#include "recorder/loader/loader.h"

#include "recorder/loader/libraries.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader_locks.h"

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

HOT_DATA _Atomic uint64_t loader_unloads;

static dlsym_function *real_dlsym(void)
{
    /* glibc 2.34 moved dlsym into libc; the others are its first versions by architecture. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"};
    static dlsym_function *_Atomic real;
    for (size_t i = 0; !real && i < COUNT_OF(versions); i++)
        real = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return real;
}

dlsym_function *loader_next_dlsym(void)
{
    static void *_Atomic next;
    return libraries_next_once(&next, "dlsym");
}

void *loader_symbol(void *handle, const char *name)
{
    /* Volatile forbids a tail call: dlsym takes its scope from the return address. */
    void *volatile found = real_dlsym()(handle, name);
    return found;
}

/* The driver and the interpreter, and room to spare. */
static const void *_Atomic kept[8];

void loader_keep(const void *address)
{
    for (size_t i = 0; address && i < COUNT_OF(kept); i++) {
        const void *found = NULL;
        if (atomic_compare_exchange_strong(&kept[i], &found, address) || found == address)
            return;
    }
}

/* A hook cannot open a library, and until something is closed there is no need to. */
static void open_kept(void)
{
    static _Atomic bool opened[COUNT_OF(kept)];
    for (size_t i = 0; i < COUNT_OF(kept) && kept[i]; i++) {
        const char *path = opened[i] ? "" : library_path_of(kept[i]);
        if (*path)
            dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        opened[i] = true;
    }
}

static int read_unloads(struct dl_phdr_info *info, size_t size UNUSED, void *unloads)
{
    *(uint64_t *)unloads = info->dlpi_subs;
    return 1;
}

static void count_unloads(void *unloads)
{
    dl_iterate_phdr(read_unloads, unloads);
}

int loader_close(void *handle)
{
    static void *_Atomic next;
    static _Atomic uint64_t unloaded;
    int (*real)(void *) = libraries_next_once(&next, "dlclose");
    open_kept();
    int result = real(handle);
    uint64_t now = 0;
    if (!libraries_try_hold(count_unloads, &now) || unloaded != now) {
        loader_unloads++;
        unloaded = now;
    }
    return result;
}

bool loader_is_ours(const void *address)
{
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_etext;
}

bool loader_comes_first(void)
{
    return loader_is_ours(libraries_global_symbol("dlsym"));
}

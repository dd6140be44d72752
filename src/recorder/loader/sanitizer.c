#include "recorder/loader/sanitizer.h"

#include "recorder/loader/link_map.h"

/* The program itself, if its runtime is static. */
static const struct link_map *_Atomic runtime, *_Atomic shared_asan;

static bool defines(const struct link_map *library, const char *name)
{
    return dynamic_definition(library, name).address;
}

/* GCC's static runtimes export none of their own names, so a runtime is known by what it takes
 * over. An allocator such as jemalloc has no use for pthread_join. */
static const struct link_map *find_runtime(void)
{
    const struct link_map *at = libraries_first();
    for (; at && !defines(at, "gnu_get_libc_version"); at = at->l_next)
        if (defines(at, "malloc") && defines(at, "pthread_create") && defines(at, "pthread_join"))
            return at;
    return NULL;
}

/* `kept` has the names that stay with the runtime, and ends with NULL. */
static void bypass(const struct import *import, const void *kept)
{
    for (const char *const *name = kept; *name; name++)
        if (dynamic_same_name(*name, import->name))
            return;
    void *next = defines(runtime, import->name) ? library_next(runtime, import->name) : NULL;
    if (next)
        patch_import(import, next);
}

/* The C library calls the runtime's malloc whatever we do. TSan's crashes on a thread that it has
 * not seen start, and takes the loader's use of it for a race outside of dlopen. */
void sanitizer_bypass_in_recorder(void)
{
    static const char *const kept[] = {"pthread_create", "dlopen", NULL};
    runtime = LIBRARY_IS_SANITIZED ? NULL : find_runtime();
    if (!runtime)
        return;
    dynamic_each_import(libraries_ours(), bypass, kept);
    if (runtime != libraries_first() && defines(runtime, "__asan_init"))
        shared_asan = runtime;
}

/* It is not ours, and may free what the C library allocated. */
void sanitizer_bypass_in_unwinder(const struct link_map *unwinder)
{
    static const char *const kept[] = {"malloc", "calloc", "realloc", "free", NULL};
    if (runtime)
        dynamic_each_import(unwinder, bypass, kept);
}

void sanitizer_ignore_leaks_of_thread(void)
{
    void (*disable)(void) = runtime ? dynamic_definition(runtime, "__lsan_disable").address : NULL;
    if (disable)
        disable();
}

bool sanitizer_is_shared_asan(const void *address)
{
    return shared_asan &&
           segments_hold(library_segments(shared_asan), shared_asan->l_addr, address);
}

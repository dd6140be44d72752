/* RTLD_GLOBAL alone is not enough. It puts us last in the global scope, behind the C library, so no
 * call of dlsym would come to us, and that is how most libraries reach the driver. So we move to
 * the front, for the libraries that are loaded later, and rebind those that are loaded already. */
#include "recorder/hooks/late_start.h"

#include "recorder/capture/driver.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/loader_locks.h"
#include "recorder/loader/mode.h"

#include <gnu/lib-names.h>

static bool is_preloaded(const struct link_map *library)
{
    const struct link_map *c_library = library_named(LIBC_SO);
    while (library && library != c_library)
        library = library->l_next;
    return library;
}

static bool is_needed(const struct link_map *needed)
{
    const char *soname = dynamic_soname(needed);
    for (const struct link_map *library = libraries_first(); library; library = library->l_next) {
        struct needed_names names = {.library = library};
        for (const char *name; (name = dynamic_next_needed(&names));)
            if (library_is_named(needed, soname, name))
                return true;
    }
    return false;
}

/* Whoever has opened the driver by hand did so to look up its functions, which needs no cuInit.
 * Unlike an import, such an address cannot be rebound. */
static bool driver_was_opened(void)
{
    const struct link_map *driver = library_named(DRIVER_LIBRARY);
    return driver && !is_preloaded(driver) && !is_needed(driver);
}

/* A weak import that found nothing must stay so. dl_iterate_phdr is ours only for ASan's start, and
 * the unwinder's is bound to a walk of our own. */
static void rebind(const struct import *import, const void *ours)
{
    void *hook = dynamic_definition(ours, import->name).address;
    if (hook && *import->slot && strcmp(import->name, "dl_iterate_phdr") != 0)
        patch_import(import, hook);
}

static enum late_start take_place(void)
{
    const struct link_map *ours = libraries_ours();
    if (is_preloaded(ours) || libraries_our_place() != ours)
        return LATE_START_DONE;
    /* PyTorch's libraries bind to their own functions, and keep the addresses in their tables. A
     * library that has started the driver has its entry points, and perhaps memory. */
    if (library_named("libc10.so"))
        return LATE_START_AFTER_TORCH;
    if (driver_was_opened() || driver_is_initialized())
        return LATE_START_AFTER_CUDA;
    if (!link_map_layout_is_known() || !dlopen(ours->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL))
        return LATE_START_UNSUPPORTED;
    patch_put_us_first();
    for (const struct link_map *library = libraries_first(); library; library = library->l_next)
        if (library != ours)
            dynamic_each_import(library, rebind, ours);
    return LATE_START_DONE;
}

static void run_held(void *result)
{
    *(enum late_start *)result = take_place();
}

enum late_start late_start(void)
{
    enum late_start result = LATE_START_UNSUPPORTED;
    if (library_mode() == MODE_RECORDER && !loader_try_hold(run_held, &result) &&
        loader_comes_first())
        return LATE_START_DONE;
    return result;
}

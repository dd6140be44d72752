/* The job's dlsym. It gives a wrapper for a hooked function that is asked of a library by its
 * handle, and keeps our exports from standing in for a CUDA or a PyTorch that is not there. */
#include "recorder/hooks/binding.h"
#include "recorder/hooks/dispatch/dispatch.h"
#include "recorder/loader/arch.h"
#include "recorder/loader/link_map.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/mode.h"
#include "recorder/stacks/native.h"

#include <errno.h>
#include <gnu/lib-names.h>

/* Covers all that we export under PyTorch's names. */
static bool is_torch_name(const char *name)
{
    return name && starts_with_any(name, "_ZN3c10 _ZN5torch _ZN2at");
}

static void *dlsym_wrapping(void *handle, const char *name)
{
    return hook_wrap(hook_by_name(name), loader_next_dlsym()(handle, name));
}

/* Finds nothing, and leaves dlerror to say so. An old glibc leaves no message for RTLD_NEXT, and
 * callers such as ctypes crash without one, so the other scopes fail by asking libc. */
static void *dlsym_failing(void *handle, const char *name)
{
    void *scope = handle == RTLD_NEXT ? RTLD_NEXT : dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return loader_symbol(scope, name);
}

static dlsym_function *choose_for_hook(void *handle, const char *name, const void *caller)
{
    /* Our export must not make a program believe in a CUDA or a PyTorch that is not there. */
    if (binding_is_only_ours(handle, name, caller))
        return dlsym_failing;
    bool by_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    return by_scope || is_torch_name(name) ? loader_next_dlsym() : dlsym_wrapping;
}

static bool may_exit(const char *name)
{
    return name && (dynamic_same_name(name, "syscall") || dynamic_same_name(name, "_exit"));
}

/* ctypes asks the C library itself. Ours stands in only for the very function that it calls, or a
 * later preload that looks for the real one would be sent round in a circle. */
static void *dlsym_exit(void *handle, const char *name)
{
    void *found = loader_next_dlsym()(handle, name);
    bool is_next = found == library_next(libraries_our_place(), name);
    void *hook = is_next ? dynamic_definition(libraries_ours(), name).address : NULL;
    return hook ? hook : found;
}

__attribute__((used)) static dlsym_function *choose_dlsym(void *handle, const char *name,
                                                          const void *caller)
{
    if (!is_relocated() || library_mode() != MODE_RECORDER)
        return loader_next_dlsym();
    if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && may_exit(name))
        return dlsym_exit;
    if (!hook_by_name(name) && !is_torch_name(name))
        return loader_next_dlsym();
    int job_errno = errno;
    unwinder_load_early();
    dlsym_function *chosen = choose_for_hook(handle, name, caller);
    errno = job_errno;
    return chosen;
}

/* glibc takes the scope of RTLD_DEFAULT and RTLD_NEXT from the return address. */
__asm__(FORWARDING_FUNCTION(dlsym, choose_dlsym));

#include "capture/loader.h"

#include <errno.h>
#include <link.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

HOT_DATA _Atomic uint64_t loader_unloads;

dlsym_function *loader_real_dlsym(void)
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
    static dlsym_function *_Atomic next;
    if (!next)
        next = (dlsym_function *)loader_symbol(RTLD_NEXT, "dlsym");
    return next;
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

/* glibc 2.34 and later keep a thread's error behind one pointer, which no public call saves. Its
 * distance from errno, another of libc's thread-local variables, is the same in every thread. */
static uintptr_t error_distance;

__attribute__((constructor)) static void locate_error(void)
{
    void *error = dlvsym(RTLD_NEXT, "__libc_dlerror_result", "GLIBC_PRIVATE");
    if (error)
        error_distance = (uintptr_t)error - (uintptr_t)&errno;
    else
        dlerror();
}

static void **error_of_this_thread(void)
{
    uintptr_t from = (uintptr_t)&errno;
    __asm__("" : "+r"(from)); /* the sum is not a pointer into errno */
    return error_distance ? (void **)(from + error_distance) : NULL;
}

void *loader_take_error(void)
{
    void **slot = error_of_this_thread(), *error = slot ? *slot : NULL;
    if (error)
        *slot = NULL;
    return error;
}

void loader_restore_error(void *error)
{
    void **slot = error_of_this_thread();
    /* The first call delivers an error of ours, and the second frees it. */
    for (int i = 0; i < 2 && slot && *slot; i++)
        dlerror();
    if (slot && error)
        *slot = error;
}

bool loader_comes_first(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    return !program || loader_is_ours(loader_symbol(program, "dlsym"));
}

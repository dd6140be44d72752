/* Another interposer, such as a memory limiter. It prints each allocation that it sees.
 *
 * With DLSYM_GOES_TO it wraps dlsym too, and passes calls on to the next dlsym or to libc's. */
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../c/probe.h"
#include "cuda_api.h"

#define NEXT 1
#define LIBC 2

static __typeof__(cuMemAlloc_v2) *driver_function;

static int see_driver_call(CUdeviceptr *address, size_t bytes)
{
    int result = driver_function ? driver_function(address, bytes) : CUDA_ERROR_NOT_FOUND;
    printf("other preload: cuMemAlloc %zu gave %d\n", bytes, result);
    return result;
}

/* Its call of RTLD_NEXT is no tail call, so that the search starts after this library. */
static void *find_next(const char *name)
{
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    if (!driver_function)
        driver_function = find_next("cuMemAlloc_v2");
    return see_driver_call(address, bytes);
}

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
    __typeof__(cudaMalloc) *next = find_next("cudaMalloc");
    int result = next ? next(pointer, bytes) : CUDA_ERROR_NOT_FOUND;
    printf("other preload: cudaMalloc %zu gave %d\n", bytes, result);
    return result;
}

void _exit(int status)
{
    printf("other preload: _exit %d\n", status);
    fflush(stdout);
    syscall(SYS_exit_group, status);
    __builtin_unreachable();
}

void probe_from_preload(const char *name)
{
    probe_scopes(name);
}

#ifdef DLSYM_GOES_TO
void *dlsym(void *handle, const char *name)
{
    static void *(*onward)(void *, const char *);
    if (!onward) {
        onward = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
        onward = onward ? onward : dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17"); /* on aarch64 */
        if (DLSYM_GOES_TO == NEXT)
            onward = onward(RTLD_NEXT, "dlsym");
    }
    void *volatile found = onward(handle, name);
    bool by_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    if (!found || by_scope || strcmp(name, "cuMemAlloc_v2") != 0)
        return found;
    driver_function = found;
    return see_driver_call;
}
#endif

/* Callers that ask for a function by name: dlsym, cuGetProcAddress and cudaGetDriverEntryPoint. */
#include "intercept/hooks.h"

#include "capture/cuda_abi.h"
#include "capture/driver.h"
#include "capture/loader.h"

#include <errno.h>

static void wrap_entry_point(const char *name, void **function, int version, uint64_t flags)
{
    struct hook *hook = hook_by_lookup_name(name, version);
    if (!hook || !function)
        return;
    /* A newer driver may have changed what the arguments mean. */
    if (version <= CUDA_NEWEST_KNOWN ||
        *function == driver_entry_point(name, CUDA_NEWEST_KNOWN, flags))
        *function = hook_wrap(hook, *function);
}

/* (name, function, version, flags, ...) */
int on_proc_address_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result = call_real(call);
    if (result == CUDA_OK)
        wrap_entry_point((const char *)in[0], (void **)in[1], (int)in[2], in[3]);
    return result;
}

/* (name, function, flags, ...), at the runtime's own version, which we cannot ask for safely. */
int on_entry_point_call(struct call *call)
{
    const uintptr_t *in = call->arguments;
    int result = call_real(call);
    if (result == CUDA_OK)
        wrap_entry_point((const char *)in[0], (void **)in[1], CUDA_NEWEST_KNOWN, in[2]);
    return result;
}

static void *dlsym_wrapping(void *handle, const char *name)
{
    return hook_wrap(hook_by_name(name), loader_symbol(handle, name));
}

/* Finds nothing, and leaves dlerror to say so. */
static void *dlsym_failing(void *handle, const char *name)
{
    (void)handle;
    return loader_symbol(RTLD_NEXT, name);
}

static dlsym_function *choose_for_hook(void *handle, const char *name, const void *caller)
{
    bool by_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
    if (!by_scope && !loader_is_ours(loader_symbol(handle, name)))
        return dlsym_wrapping;
    /* Our export must not make a program believe in a CUDA that is not there. */
    bool exists = by_scope ? loader_find_for(name, caller) : loader_symbol(RTLD_NEXT, name);
    return exists ? loader_real_dlsym() : dlsym_failing;
}

__attribute__((used)) static dlsym_function *choose_dlsym(void *handle, const char *name,
                                                          const void *caller)
{
    if (!hook_by_name(name))
        return loader_real_dlsym();
    int job_errno = errno;
    dlsym_function *chosen = choose_for_hook(handle, name, caller);
    errno = job_errno;
    return chosen;
}

/* glibc takes the scope of RTLD_DEFAULT and RTLD_NEXT from the return address, so the real dlsym
 * must be jumped to, which C cannot promise. */
__asm__(".text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    mov (%rsp), %rdx\n"
        "    sub $24, %rsp\n"
        "    .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    call choose_dlsym\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    jmp *%rax\n"
        "    .cfi_endproc\n"
        ".size dlsym, . - dlsym\n");

/* Hooks that only look at a call's result. A job launches millions of kernels, so one that
 * succeeds passes through with nothing saved, looked up or recorded. */
#include "recorder/hooks/cuda/failures.h"

#include "recorder/capture/cuda_abi.h"
#include "recorder/loader/loader.h"
#include "recorder/hooks/call_sites.h"
#include "recorder/shared/state.h"

#include <errno.h>

/* cuLaunchKernel has the most. */
#define PARAMETERS                                                                             \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
        uintptr_t h, uintptr_t i, uintptr_t j, uintptr_t k
#define ARGUMENT_LIST a, b, c, d, e, f, g, h, i, j, k

typedef int checked_function(PARAMETERS);
/* (error, text) from the driver, and (error) from the runtime, which returns the text. */
typedef uintptr_t text_function(uintptr_t, uintptr_t);

NOINLINE static void *find_real(const char *name, const struct call_site *_Atomic *last_site,
                                const void *caller)
{
    struct call_site spare;
    int job_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    const struct call_site *site = call_site_find(name, caller, true, &spare);
    if (call_site_is_lasting(site))
        *last_site = site;
    this_thread.busy = was_busy;
    errno = job_errno;
    return site->real;
}

/* For a call that came in by the exported name; NULL in a process that has no CUDA. */
static inline void *real_behind(const char *name, const struct call_site *_Atomic *last_site,
                                const void *caller)
{
    const struct call_site *site = *last_site;
    if (site && site->caller == caller && site->valid_for == loader_unloads + 1)
        return site->real;
    return find_real(name, last_site, caller);
}

NOINLINE static void see_result(int result, enum attempt attempt, uint32_t key)
{
    if (this_thread.busy)
        return;
    int job_errno = errno;
    this_thread.busy = true;
    failure_see_result(result, attempt, CURRENT_DEVICE, key);
    this_thread.busy = false;
    errno = job_errno;
}

/* A launch names its kernel in the first argument, or in the second after a configuration. */
static inline int check(checked_function *real, enum attempt attempt, PARAMETERS)
{
    uint32_t records = nesting.records;
    int result = real(ARGUMENT_LIST);
    if (__builtin_expect(result == CUDA_OUT_OF_MEMORY || last_failure.key, 0) &&
        nesting.records == records)
        see_result(result, attempt,
                   key_of_call(real, attempt == ATTEMPT_LAUNCH ? a + (uint32_t)b : a));
    return result;
}

static uintptr_t give_text(text_function *real, const void *caller, uintptr_t error, uintptr_t text)
{
    if ((int)error == CUDA_OUT_OF_MEMORY && !this_thread.busy) {
        int job_errno = errno;
        this_thread.busy = true;
        failure_see_error_text(caller);
        this_thread.busy = false;
        errno = job_errno;
    }
    return real(error, text);
}

static uintptr_t without_cuda(const char *name)
{
    return starts_with(name, "cuda") ? (uintptr_t) "CUDA is not loaded" : CUDA_NOT_INITIALIZED;
}

/* clang-format off */
#define RESULT_WRAPPER(symbol, attempt, slot)                                                      \
    static int wrapper##slot##_##symbol(PARAMETERS)                                                \
    {                                                                                              \
        return check((void *)hook_##symbol.wrapped[slot], attempt, ARGUMENT_LIST);                 \
    }

#define RESULT_EXPORT(symbol, attempt)                                                             \
    EXPORTED int symbol(PARAMETERS)                                                                \
    {                                                                                              \
        static const struct call_site *_Atomic last_site;                                          \
        void *real = real_behind(#symbol, &last_site, __builtin_return_address(0));                \
        return real ? check(real, attempt, ARGUMENT_LIST) : CUDA_NOT_INITIALIZED;                  \
    }

#define TEXT_WRAPPER(symbol, attempt, slot)                                                        \
    static uintptr_t wrapper##slot##_##symbol(uintptr_t error, uintptr_t text)                     \
    {                                                                                              \
        return give_text((void *)hook_##symbol.wrapped[slot], __builtin_return_address(0), error,  \
                         text);                                                                    \
    }

#define TEXT_EXPORT(symbol, attempt)                                                               \
    EXPORTED uintptr_t symbol(uintptr_t error, uintptr_t text)                                     \
    {                                                                                              \
        static const struct call_site *_Atomic last_site;                                          \
        const void *caller = __builtin_return_address(0);                                          \
        void *real = real_behind(#symbol, &last_site, caller);                                     \
        return real ? give_text(real, caller, error, text) : without_cuda(#symbol);                \
    }

#define DEFINE_HOOK(EXPORT, WRAPPER, symbol, lookup_name, version, attempt)                        \
    static struct hook hook_##symbol;                                                              \
    EXPORT(symbol, attempt)                                                                        \
    WRAPPER(symbol, attempt, 0) WRAPPER(symbol, attempt, 1) WRAPPER(symbol, attempt, 2)            \
    WRAPPER(symbol, attempt, 3) WRAPPER(symbol, attempt, 4) WRAPPER(symbol, attempt, 5)            \
    static struct hook hook_##symbol = {                                                           \
        #symbol, lookup_name, version,                                                             \
        .wrappers = {(void *)wrapper0_##symbol, (void *)wrapper1_##symbol,                         \
                     (void *)wrapper2_##symbol, (void *)wrapper3_##symbol,                         \
                     (void *)wrapper4_##symbol, (void *)wrapper5_##symbol}};

#define DEFINE_RESULT_HOOK(...) DEFINE_HOOK(RESULT_EXPORT, RESULT_WRAPPER, __VA_ARGS__)
#define DEFINE_TEXT_HOOK(...) DEFINE_HOOK(TEXT_EXPORT, TEXT_WRAPPER, __VA_ARGS__)
#define LIST_HOOK(symbol, lookup_name, version, attempt) &hook_##symbol,

RESULT_HOOKS(DEFINE_RESULT_HOOK)
ERROR_TEXT_HOOKS(DEFINE_TEXT_HOOK)

struct hook *const result_hooks[] = {RESULT_HOOKS(LIST_HOOK) ERROR_TEXT_HOOKS(LIST_HOOK) NULL};
/* clang-format on */

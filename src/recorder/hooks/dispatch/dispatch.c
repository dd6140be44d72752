#include "recorder/hooks/dispatch/dispatch.h"

#include "recorder/capture/driver.h"
#include "recorder/hooks/cuda/failures.h"
#include "recorder/hooks/torch/allocator.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/mode.h"
#include "recorder/shared/state.h"

#include <errno.h>
#include <limits.h>

/* A looked-up function gets a wrapper of its own, since the stream variants, the ABI versions and
 * other interposers each have another real function behind one name. */
enum { WRAPPERS = 6 };

struct hook {
    const char *name, *lookup_name;
    int version;
    hook_handler *handler;
    void *wrappers[WRAPPERS];
    hooked_function *_Atomic wrapped[WRAPPERS];
};

static PER_THREAD int *own_errno; /* naming errno is a call into libc */

/* Another preload that forwards a call hides its caller. Unwinding past it is worth the time only
 * for the calls by which PyTorch's allocator takes memory and gives it back. */
static const void *find_torch_caller(const struct hook *hook, const struct call_site *site)
{
    static hook_handler *const allocators[] = {
        on_alloc_call,         on_free_call, on_alloc_async_call, on_free_async_call,
        on_handle_create_call, on_map_call,  on_unmap_call,       on_memory_query_call};
    if (site->in_torch)
        return site->caller;
    if (nesting.torch_caller || !site->in_earlier_preload)
        return nesting.torch_caller;
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (hook->handler == allocators[i])
            return torch_find_caller();
    return NULL;
}

/* `real` is NULL for a call that came in by an exported name. */
static int dispatch(struct hook *hook, hooked_function *real, const void *caller, struct call *call)
{
    struct call_site spare;
    bool was_busy = this_thread.busy, passes_through = library_mode() != MODE_RECORDER || was_busy;
    call->job_errno = errno;
    this_thread.busy = true;
    call->site = call_site_find(hook->name, caller, !real, &spare);
    call->real = real ? real : (hooked_function *)call->site->real;
    int result = CUDA_NOT_INITIALIZED; /* for a caller that found our export, and has no CUDA */
    if (call->real && !passes_through) {
        call->torch_caller = find_torch_caller(hook, call->site);
        result = hook->handler(call);
    }
    this_thread.busy = was_busy;
    errno = call->job_errno;
    if (call->real && passes_through)
        result = call_directly(call);
    return result;
}

NOINLINE static void dispatch_and_remember(struct hook *hook,
                                           const struct call_site *_Atomic *last_site,
                                           const void *caller, const uintptr_t in[5])
{
    struct call call = {.arguments = {in[0], in[1], in[2], in[3], in[4]}};
    own_errno = &errno;
    dispatch(hook, NULL, caller, &call);
    if (call_site_is_in_table(call.site))
        *last_site = call.site;
}

/* This runs twice for every tensor. Once the function behind it is known, and nothing needs the
 * loader, most of dispatch can go. A process has one libc10, whoever the caller is. */
static inline void dispatch_tensor(struct hook *hook, const struct call_site *_Atomic *last_site,
                                   const void *caller, const uintptr_t in[5])
{
    typedef void report(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
    const struct call_site *site = *last_site;
    if (site && site->valid_for == loader_unloads + 1 && !this_thread.busy && own_errno &&
        torch_tensor_has_fast_path(in)) {
        int job_errno = *own_errno;
        this_thread.busy = true;
        torch_record_tensor(in, caller);
        this_thread.busy = false;
        *own_errno = job_errno;
        ((report *)site->real)(in[0], in[1], in[2], in[3], in[4]);
        return;
    }
    dispatch_and_remember(hook, last_site, caller, in);
}

#define PARAMETERS                                                                             \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
        uintptr_t h, uintptr_t i
#define ENTER(hook, real)                                \
    dispatch(&(hook), real, __builtin_return_address(0), \
             &(struct call){.arguments = {a, b, c, d, e, f, g, h, i}})

/* clang-format off */
#define CALL_EXPORT(symbol, handler)                                                               \
    EXPORTED int symbol(PARAMETERS)                                                                \
    {                                                                                              \
        return ENTER(hook_##symbol, NULL);                                                         \
    }

#define CALL_WRAPPER(symbol, handler, slot)                                                        \
    static int wrapper##slot##_##symbol(PARAMETERS)                                                \
    {                                                                                              \
        return ENTER(hook_##symbol, hook_##symbol.wrapped[slot]);                                  \
    }

#define DEFINE_TORCH_HOOK(symbol, lookup_name, version, handler)                                   \
    static struct hook hook_##symbol = {#symbol, lookup_name, version, handler, .wrappers = {0}};  \
    CALL_EXPORT(symbol, handler)

#define DEFINE_TENSOR_HOOK(symbol, lookup_name, version, handler)                                  \
    static struct hook hook_##symbol = {#symbol, lookup_name, version, handler, .wrappers = {0}};  \
    HOT FLATTEN EXPORTED void symbol(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
    {                                                                                              \
        HOT_DATA static const struct call_site *_Atomic last_site;                                 \
        dispatch_tensor(&hook_##symbol, &last_site, __builtin_return_address(0),                   \
                        (uintptr_t[]){a, b, c, d, e});                                             \
    }
/* clang-format on */

/* The rest of the hooks only look at a call's result. A job launches millions of kernels, so one
 * that succeeds passes through with nothing saved, looked up or recorded. cuLaunchKernel has the
 * most arguments. */
#define RESULT_PARAMETERS PARAMETERS, uintptr_t j, uintptr_t k
#define ARGUMENT_LIST a, b, c, d, e, f, g, h, i, j, k

typedef int checked_function(RESULT_PARAMETERS);
/* (error, text) from the driver, and (error) from the runtime, which returns the text. */
typedef uintptr_t text_function(uintptr_t, uintptr_t);

/* For a call that came in by the exported name; NULL in a process that has no CUDA. */
static inline void *real_behind(const char *name, const struct call_site *_Atomic *last_site,
                                const void *caller)
{
    const struct call_site *site = *last_site;
    if (site && site->caller == caller && site->valid_for == loader_unloads + 1)
        return site->real;
    return call_site_find_real(name, last_site, caller);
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
static inline int check(checked_function *real, enum attempt attempt, RESULT_PARAMETERS)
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
    static int wrapper##slot##_##symbol(RESULT_PARAMETERS)                                                \
    {                                                                                              \
        return check((void *)hook_##symbol.wrapped[slot], attempt, ARGUMENT_LIST);                 \
    }

#define RESULT_EXPORT(symbol, attempt)                                                             \
    EXPORTED int symbol(RESULT_PARAMETERS)                                                                \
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

/* KIND is CALL, RESULT or TEXT. `detail` is the last column of the hook's row. */
#define DEFINE_HOOK(KIND, handler, symbol, lookup_name, version, detail)                           \
    static struct hook hook_##symbol;                                                              \
    KIND##_EXPORT(symbol, detail)                                                                  \
    KIND##_WRAPPER(symbol, detail, 0) KIND##_WRAPPER(symbol, detail, 1)                            \
    KIND##_WRAPPER(symbol, detail, 2) KIND##_WRAPPER(symbol, detail, 3)                            \
    KIND##_WRAPPER(symbol, detail, 4) KIND##_WRAPPER(symbol, detail, 5)                            \
    static struct hook hook_##symbol = {                                                           \
        #symbol, lookup_name, version, handler,                                                    \
        .wrappers = {wrapper0_##symbol, wrapper1_##symbol, wrapper2_##symbol,                      \
                     wrapper3_##symbol, wrapper4_##symbol, wrapper5_##symbol}};

#define DEFINE_CUDA_HOOK(symbol, lookup_name, version, handler)                                    \
    DEFINE_HOOK(CALL, handler, symbol, lookup_name, version, handler)
#define DEFINE_RESULT_HOOK(...) DEFINE_HOOK(RESULT, NULL, __VA_ARGS__)
#define DEFINE_TEXT_HOOK(...) DEFINE_HOOK(TEXT, NULL, __VA_ARGS__)
#define LIST_HOOK(symbol, ...) &hook_##symbol,

CUDA_HOOKS(DEFINE_CUDA_HOOK)
RESULT_HOOKS(DEFINE_RESULT_HOOK)
ERROR_TEXT_HOOKS(DEFINE_TEXT_HOOK)
TENSOR_HOOKS(DEFINE_TENSOR_HOOK)
OTHER_TORCH_HOOKS(DEFINE_TORCH_HOOK)

static struct hook *const cuda_hooks[] = {
    CUDA_HOOKS(LIST_HOOK) RESULT_HOOKS(LIST_HOOK) ERROR_TEXT_HOOKS(LIST_HOOK)};
/* clang-format on */

static bool may_be_cuda(const char *name)
{
    return name && name[0] == 'c' && name[1] == 'u';
}

struct hook *hook_by_name(const char *name)
{
    for (size_t i = 0; may_be_cuda(name) && i < COUNT_OF(cuda_hooks); i++)
        if (strcmp(cuda_hooks[i]->name, name) == 0)
            return cuda_hooks[i];
    return NULL;
}

/* The newest ABI up to `version`; NULL if there is none. */
static struct hook *hook_by_lookup_name(const char *name, int version)
{
    for (size_t i = COUNT_OF(cuda_hooks); may_be_cuda(name) && i-- > 0;) {
        struct hook *hook = cuda_hooks[i];
        if (hook->lookup_name && hook->version <= version && strcmp(hook->lookup_name, name) == 0)
            return hook;
    }
    return NULL;
}

void *hook_wrap(struct hook *hook, void *real)
{
    for (size_t slot = 0; real && !loader_is_ours(real) && slot < WRAPPERS; slot++) {
        hooked_function *wrapped = NULL;
        if (atomic_compare_exchange_strong(&hook->wrapped[slot], &wrapped, real) || wrapped == real)
            return hook->wrappers[slot];
    }
    return real;
}

/* Tells the ABI of `function` by asking the driver for each one that we know. */
static struct hook *identify(const char *name, const void *function)
{
    enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };
    struct hook *hook;
    for (int version = INT_MAX; (hook = hook_by_lookup_name(name, version));
         version = hook->version - 1) {
        /* A row may be newer than the headers. A driver refuses versions newer than itself. */
        uint64_t vouched = max_u64(hook->version, min_u64(version, CUDA_NEWEST_KNOWN));
        int newest = (int)min_u64(vouched, driver_version());
        if (newest < hook->version)
            continue;
        if (function == driver_entry_point(name, newest, LEGACY_STREAM) ||
            function == driver_entry_point(name, newest, PER_THREAD_STREAM))
            return hook;
    }
    return NULL;
}

/* (name, function, ...). In a version newer than we know, the arguments may mean something else. */
static int look_up(struct call *call, bool version_is_known, int version)
{
    const char *name = (const char *)call->arguments[0];
    void **function = (void **)call->arguments[1];
    int result = call_real(call);
    if (result != CUDA_OK || !function || !*function || loader_is_ours(*function))
        return result;
    struct hook *hook =
        version_is_known ? hook_by_lookup_name(name, version) : identify(name, *function);
    if (hook)
        *function = hook_wrap(hook, *function);
    return result;
}

/* (name, function, version, flags, ...) */
int on_proc_address_call(struct call *call)
{
    int version = (int)call->arguments[2];
    return look_up(call, version <= CUDA_NEWEST_KNOWN, version);
}

/* (name, function, flags, ...), at the runtime's own version. */
int on_entry_point_call(struct call *call)
{
    return look_up(call, false, 0);
}

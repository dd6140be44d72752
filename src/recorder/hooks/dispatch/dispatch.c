#include "recorder/hooks/call.h"

#include "recorder/capture/cuda_abi.h"
#include "recorder/loader/loader.h"
#include "recorder/loader/mode.h"
#include "recorder/hooks/call_sites.h"
#include "recorder/hooks/cuda/memory.h"
#include "recorder/shared/state.h"

#include <errno.h>

PER_THREAD struct nesting nesting;
static PER_THREAD int *own_errno; /* naming errno is a call into libc */

static int invoke(const struct call *call)
{
    const uintptr_t *in = call->arguments;
    return call->real(in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8]);
}

int call_real(struct call *call)
{
    const void *outer_caller = nesting.torch_caller;
    nesting.torch_caller = call->torch_caller;
    this_thread.busy = false;
    errno = call->job_errno;
    int result = invoke(call);
    call->job_errno = errno;
    this_thread.busy = true;
    nesting.torch_caller = outer_caller;
    return result;
}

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
        result = invoke(call);
    return result;
}

NOINLINE static void dispatch_and_remember(struct hook *hook,
                                           const struct call_site *_Atomic *last_site,
                                           const void *caller, const uintptr_t in[5])
{
    struct call call = {.arguments = {in[0], in[1], in[2], in[3], in[4]}};
    own_errno = &errno;
    dispatch(hook, NULL, caller, &call);
    if (call_site_is_lasting(call.site))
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
        torch_tensor_is_routine(in)) {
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

#define DEFINE_EXPORT(symbol)              \
    EXPORTED int symbol(PARAMETERS)        \
    {                                      \
        return ENTER(hook_##symbol, NULL); \
    }

#define DEFINE_WRAPPER(symbol, slot)                              \
    static int wrapper##slot##_##symbol(PARAMETERS)               \
    {                                                             \
        return ENTER(hook_##symbol, hook_##symbol.wrapped[slot]); \
    }

/* clang-format off */
#define DEFINE_CUDA_HOOK(symbol, lookup_name, version, handler)                                    \
    static struct hook hook_##symbol;                                                              \
    DEFINE_EXPORT(symbol)                                                                          \
    DEFINE_WRAPPER(symbol, 0) DEFINE_WRAPPER(symbol, 1) DEFINE_WRAPPER(symbol, 2)                  \
    DEFINE_WRAPPER(symbol, 3) DEFINE_WRAPPER(symbol, 4) DEFINE_WRAPPER(symbol, 5)                  \
    static struct hook hook_##symbol = {                                                           \
        #symbol, lookup_name, version, handler,                                                    \
        .wrappers = {wrapper0_##symbol, wrapper1_##symbol, wrapper2_##symbol,                      \
                     wrapper3_##symbol, wrapper4_##symbol, wrapper5_##symbol}};

#define DEFINE_TORCH_HOOK(symbol, lookup_name, version, handler)                                   \
    static struct hook hook_##symbol = {#symbol, lookup_name, version, handler, .wrappers = {0}};  \
    DEFINE_EXPORT(symbol)

#define DEFINE_TENSOR_HOOK(symbol, lookup_name, version, handler)                                  \
    static struct hook hook_##symbol = {#symbol, lookup_name, version, handler, .wrappers = {0}};  \
    HOT FLATTEN EXPORTED void symbol(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e) \
    {                                                                                              \
        HOT_DATA static const struct call_site *_Atomic last_site;                                 \
        dispatch_tensor(&hook_##symbol, &last_site, __builtin_return_address(0),                   \
                        (uintptr_t[]){a, b, c, d, e});                                             \
    }
/* clang-format on */

CUDA_HOOKS(DEFINE_CUDA_HOOK)
TENSOR_HOOKS(DEFINE_TENSOR_HOOK)
OTHER_TORCH_HOOKS(DEFINE_TORCH_HOOK)

#define LIST_HOOK(symbol, lookup_name, version, handler) &hook_##symbol,
static struct hook *const cuda_hooks[] = {CUDA_HOOKS(LIST_HOOK) NULL};
static struct hook *const *const hook_lists[] = {cuda_hooks, result_hooks};

static bool may_be_cuda(const char *name)
{
    return name && name[0] == 'c' && name[1] == 'u';
}

struct hook *hook_by_name(const char *name)
{
    for (size_t i = 0; may_be_cuda(name) && i < COUNT_OF(hook_lists); i++)
        for (struct hook *const *hook = hook_lists[i]; *hook; hook++)
            if (strcmp((*hook)->name, name) == 0)
                return *hook;
    return NULL;
}

struct hook *hook_by_lookup_name(const char *name, int version)
{
    struct hook *newest = NULL;
    for (size_t i = 0; may_be_cuda(name) && i < COUNT_OF(hook_lists); i++)
        for (struct hook *const *hook = hook_lists[i]; *hook; hook++)
            if ((*hook)->lookup_name && (*hook)->version <= version &&
                strcmp((*hook)->lookup_name, name) == 0)
                newest = *hook;
    return newest;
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

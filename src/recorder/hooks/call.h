/* The path that every hooked call takes.
 *
 * All hooked functions take at most nine words of integers or pointers, and return an int or
 * nothing. One signature thus serves them all, and a hook is one row of hook_table.h. Those of
 * which only the result matters, such as launches, take a shorter path: result_hooks.c. */
#pragma once

#include "base/memory.h"
#include "recorder/loader/arch.h"
#include "recorder/hooks/hook_table.h"

#include <stdatomic.h>

#define EXPORTED __attribute__((visibility("default")))

/* The last three hold a cudaExtent that is passed by value; see call_take_extent. */
enum { FIRST_OF_EXTENT = 6, ARGUMENTS = 9 };

typedef int hooked_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                            uintptr_t, uintptr_t, uintptr_t);

struct call {
    hooked_function *real;
    uintptr_t arguments[ARGUMENTS];
    struct call_site *site;
    const void *torch_caller; /* in PyTorch's CUDA library, if that led to this call */
    int job_errno;
};

/* x86-64 passes an extent on the stack, where FIRST_OF_EXTENT finds it. aarch64 passes the address
 * of a copy that the real function may overwrite, so call this before that runs. */
static inline void call_take_extent(struct call *call, size_t position)
{
    if (STRUCT_REGISTERS)
        memcpy(call->arguments + FIRST_OF_EXTENT, (const void *)call->arguments[position],
               (ARGUMENTS - FIRST_OF_EXTENT) * sizeof(uintptr_t));
}

typedef int hook_handler(struct call *call);

#define DECLARE_HANDLER(name, lookup_name, version, handler) hook_handler handler;
CUDA_HOOKS(DECLARE_HANDLER)
TORCH_HOOKS(DECLARE_HANDLER)

/* A looked-up function gets a wrapper of its own, since the stream variants, the ABI versions and
 * other interposers each have another real function behind one name. */
enum { WRAPPERS = 6 };

struct hook {
    const char *name, *lookup_name;
    int version;
    hook_handler *handler;
    hooked_function *wrappers[WRAPPERS];
    hooked_function *_Atomic wrapped[WRAPPERS];
};

/* result_hooks.c; ends with NULL. */
extern struct hook *const result_hooks[];

/* Each gives NULL for a name that is not a CUDA hook's, or a version older than any hook's. */
struct hook *hook_by_name(const char *name);
struct hook *hook_by_lookup_name(const char *name, int version);

/* Returns a function that records, and calls `real`; or `real` itself if there is none to spare. */
void *hook_wrap(struct hook *hook, void *real);

/* Calls the real function. The job's errno goes in, and what comes out is what the job will see. */
int call_real(struct call *call);

/* Whether PyTorch's CUDA library made this call, or the outer one that led to it. */
static inline bool call_is_from_torch(const struct call *call)
{
    return call->torch_caller;
}

/* What the runtime's and the driver's hooks share when one call passes through both. */
struct nesting {
    uint64_t freeing; /* what an outer hook has recorded as freed */
    const void *torch_caller;
    uint32_t records; /* counts up, so that an outer hook sees whether an inner one recorded */
};

extern PER_THREAD struct nesting nesting;

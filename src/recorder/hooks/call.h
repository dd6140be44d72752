/* A hooked call, as its handler sees it.
 *
 * All hooked functions take at most nine words of integers or pointers, and return an int or
 * nothing. One signature thus serves them all, and a hook is one row of hook_table.h and a handler.
 * A comment above each handler lists the arguments that it reads. */
#pragma once

#include "recorder/capture/cuda_abi.h"
#include "recorder/hooks/call_sites.h"
#include "recorder/hooks/hook_table.h"
#include "recorder/loader/arch.h"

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

/* Only calls the real function, for a hook that passes through. */
static inline int call_directly(const struct call *call)
{
    const uintptr_t *in = call->arguments;
    return call->real(in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7], in[8]);
}

/* Calls the real function. The job's errno goes in, and what comes out is what the job will see. */
int call_real(struct call *call);
/* The same, and returns whether this hook is to record the call: not if one further in has. */
bool call_once(struct call *call, int *result);

/* What a call that succeeded left behind its first argument; 0 if it failed. */
static inline uint64_t new_address(const struct call *call, int result)
{
    return result == CUDA_OK ? *(const uint64_t *)call->arguments[0] : 0;
}

/* What the runtime's and the driver's hooks share when one call passes through both. */
struct nesting {
    uint64_t freeing; /* what an outer hook has recorded as freed */
    const void *torch_caller;
    uint32_t records; /* counts up, so that an outer hook sees whether an inner one recorded */
};

extern PER_THREAD struct nesting nesting;

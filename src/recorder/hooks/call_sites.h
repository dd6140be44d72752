/* What is known of each place that calls a hook, worked out at its first call. Lock-free. */
#pragma once

#include "base/memory.h"

#include <stdatomic.h>

enum answer { ANSWER_UNKNOWN, ANSWER_YES, ANSWER_NO };

struct call_site {
    _Atomic uint64_t key;
    _Atomic uint64_t valid_for; /* one more than the loader's count of unloads */
    const void *_Atomic caller;
    void *_Atomic real; /* what the caller would have reached without us; NULL if nothing */
    _Atomic bool in_torch, in_earlier_preload;
    _Atomic bool in_cuda_operators;   /* libtorch_cuda, or a part that it was split into */
    _Atomic enum answer in_allocator; /* left to the hooks that need it */
};

/* `name` is a string constant. `spare` is used when the table is full. */
struct call_site *call_site_find(const char *name, const void *caller, bool needs_real,
                                 struct call_site *spare);

/* What a call of `name` from `caller` would reach without us, or NULL. */
void *function_seen_from(const char *name, const void *caller);
/* The same, for a hook with a fast path, which keeps its site in `last_site`. It leaves
 * errno alone. */
void *call_site_find_real(const char *name, const struct call_site *_Atomic *last_site,
                          const void *caller);

/* Whether it is in the table, and no spare. */
bool call_site_is_in_table(const struct call_site *site);

/* PyTorch's CUDA library, which has its allocator. */
bool is_in_torch_library(const void *address);

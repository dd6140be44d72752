#include "recorder/hooks/call_sites.h"

#include "base/hash.h"
#include "core/pytorch/conf.h"
#include "recorder/hooks/binding.h"
#include "recorder/loader/libraries.h"
#include "recorder/loader/loader.h"
#include "recorder/shared/state.h"

#include <errno.h>

enum { SITES = 8192, PROBES = 64 };

static struct call_site sites[SITES];

bool is_in_torch_library(const void *address)
{
    return is_allocator_library(library_path_of(address));
}

bool call_site_is_in_table(const struct call_site *site)
{
    return (uintptr_t)site - (uintptr_t)sites < sizeof sites;
}

static struct call_site *claim(uint64_t key)
{
    for (size_t i = 0; i < PROBES; i++) {
        struct call_site *site = &sites[(key / 2 + i) % SITES];
        uint64_t found = site->key;
        if (found == key ||
            (!found && (atomic_compare_exchange_strong(&site->key, &found, key) || found == key)))
            return site;
    }
    return NULL;
}

struct call_site *call_site_find(const char *name, const void *caller, bool needs_real,
                                 struct call_site *spare)
{
    struct call_site *site =
        claim(hash_step(hash_step(needs_real, (uintptr_t)name), (uintptr_t)caller) | 1);
    uint64_t current = loader_unloads + 1;
    if (site && site->valid_for == current)
        return site;
    /* Threads that race here all store the same answers. */
    site = site ? site : spare;
    site->caller = caller;
    site->real = needs_real ? binding_for_call(name, caller) : NULL;
    const char *library = library_path_of(caller);
    site->in_torch = is_allocator_library(library);
    site->in_cuda_operators = starts_with(path_leaf(library), "libtorch_cuda");
    site->in_earlier_preload = binding_is_earlier_preload(caller);
    site->in_allocator = ANSWER_UNKNOWN;
    site->valid_for = site->real || !needs_real ? current : 0;
    return site;
}

void *call_site_find_real(const char *name, const struct call_site *_Atomic *last_site,
                          const void *caller)
{
    struct call_site spare;
    int job_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    const struct call_site *site = call_site_find(name, caller, true, &spare);
    if (call_site_is_in_table(site))
        *last_site = site;
    this_thread.busy = was_busy;
    errno = job_errno;
    return site->real;
}

void *function_seen_from(const char *name, const void *caller)
{
    struct call_site spare;
    return call_site_find(name, caller, true, &spare)->real;
}

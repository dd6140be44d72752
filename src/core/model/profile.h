/* A heap profile: one device at one moment, summed by site. It is what a report shows, and what is
 * kept of an OOM. */
#pragma once

#include "core/model/layout.h"

/* Stack 0 holds whatever has no known stack, including any difference from PyTorch's total.
 * Only that site can be negative: after frees that were not seen. */
struct site {
    uint32_t stack;
    int64_t bytes;
    uint64_t blocks;
    uint64_t smallest, largest; /* block sizes; 0 if unknown */
    uint64_t oldest, newest;    /* birth times */
};

typedef VEC(struct site) site_list;

/* A segment that holds stranded memory. */
struct pinned_segment {
    uint64_t address, size, stranded;
    bool is_page;
    site_list sites;
};

struct profile {
    uint16_t device;
    bool has_tensors;
    uint64_t time;
    struct totals totals;
    uint64_t largest_hole;
    site_list sites, other_sites;      /* largest first; they sum to allocated and to other */
    VEC(struct pinned_segment) pinned; /* the worst few */
    uint64_t pinned_count;
    struct coverage coverage;
    /* The rest is zero for a past moment, of which only the device is kept. */
    uint64_t step;
    char *ranges;
    uint64_t managed, pinned_host;
    uint64_t rounding; /* may be UNKNOWN */
    struct host_state host;
};

struct evidence;

/* A context with PyTorch's kernels loaded. No job is blamed for this much. */
#define USUAL_CONTEXT (768 * MIB)

struct failure {
    struct profile profile;
    struct evidence *evidence; /* NULL in a trace that has no steps */
    uint64_t ordinal; /* from 1; while it is open, how many identical ones it also stands for */
    uint8_t attempt;
    uint64_t requested; /* of an allocation */
    uint32_t stack, label, module, thread;
    uint8_t walk;  /* an enum walk_state */
    uint8_t flags; /* the event's */
    /* From the driver and NVML; each may be UNKNOWN. */
    uint64_t capacity, free, this_process, other_processes;
    /* While it is open. */
    uint64_t deadline;
    struct failure *next_open;
};

#define open_failures_each(name, model) \
    for (struct failure * (name) = (model)->open_failures; (name); (name) = (name)->next_open)

enum { MAX_OPEN_FAILURES = 64 };

/* Whether PyTorch's allocator made the request, as seen by either layer. */
static inline bool failure_is_pytorchs(const struct failure *failure)
{
    return failure->flags & (FLAG_TORCH | FLAG_TENSOR);
}

/* UNKNOWN for an attempt that has no size. */
static inline uint64_t failure_request(const struct failure *failure)
{
    return failure->attempt == ATTEMPT_ALLOCATION ? min_u64(failure->requested, UNKNOWN - 1)
                                                  : UNKNOWN;
}

/* What the driver said was in use, by all processes; may be UNKNOWN. */
static inline uint64_t failure_used_by_all(const struct failure *failure)
{
    bool is_read = failure->capacity != UNKNOWN && failure->free != UNKNOWN;
    return is_read ? minus_or_zero(failure->capacity, failure->free) : UNKNOWN;
}

/* `watermark` is one of the device's, or NULL for now. */
void profile_take(struct profile *profile, const struct model *model, const struct device *device,
                  const struct watermark *watermark);
void profile_free(struct profile *profile);

void site_merge(struct site *into, const struct site *site);
/* Merges the sites that share a stack, and puts the largest first. */
void sites_normalize(site_list *sites);

/* Takes the open failures as final, for a trace that ends before the answer. */
void failures_settle(struct model *model);
/* The newest open failure that would be final if the process ended now, or NULL; and the ordinal
 * that it would get. */
const struct failure *failure_in_doubt(const struct model *model, uint64_t *ordinal);
/* Whether the latest walk after a failure is also that of an earlier, first one. */
bool walk_follows_first_failure(const struct model *model);

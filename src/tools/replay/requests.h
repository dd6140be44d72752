/* The sizes that a program asked for. Some traces hold only the block that each request got, which
 * may be larger. The request is then known only to a range, and where it lies in that range decides
 * where its block goes under other settings. */
#pragma once

#include "base/hash.h"
#include "tools/replay/allocator.h"

struct request {
    uint64_t least, most;
    /* The part of that range shared with a request just before or after; or 0. */
    uint64_t hint_least, hint_most;
    uint32_t stream, stack;
};

/* Each distinct request once, since a job repeats a few thousand of them. */
struct requests {
    VEC(struct request) list;
    struct hash_table by_hash; /* each index, plus 1 */
};

/* Returns its index in the list. */
uint32_t requests_add(struct requests *requests, struct request request);
void requests_free(struct requests *requests);

static inline struct request request_exactly(uint32_t stream, uint64_t size)
{
    return (struct request){.least = size, .most = size, .stream = stream};
}

/* The range of requests that `allocator`, in its present state, would answer with a block of this
 * size. */
struct request request_for_block(struct allocator *allocator, uint32_t stream, uint64_t block,
                                 bool is_new_segment);
/* The same for a block from before the log, when the state is unknown. */
struct request request_for_old_block(const struct conf *conf, uint32_t stream, uint64_t block);
/* The requests that round up to `size`. */
struct request request_rounded_to(const struct conf *conf, uint32_t stream, uint64_t size);

/* What the program asked for. Some traces hold only the block that it got, which may be larger,
 * and the difference decides where the block goes under other settings. */
#pragma once

#include "base/ordmap.h"
#include "tools/whatif/allocator.h"

struct request {
    uint64_t least, most;
    /* The part of that range shared with a request just before or after; or 0. */
    uint64_t hint_least, hint_most;
    uint32_t stream, stack;
};

/* Each distinct request once, since a job repeats a few thousand of them. */
struct requests {
    VEC(struct request) list;
    struct ordmap by_hash;
};

void requests_init(struct requests *requests);
uint32_t requests_add(struct requests *requests, struct request request);
void requests_free(struct requests *requests);

static inline struct request request_exactly(uint32_t stream, uint64_t size)
{
    return (struct request){.least = size, .most = size, .stream = stream};
}

/* The requests that `allocator`, as it stands, would answer with a block of this size. The largest
 * is one that it need not round. */
struct request request_behind(struct allocator *allocator, uint32_t stream, uint64_t block,
                              bool is_new_segment);
/* The same for a block whose history is gone. */
struct request request_unseen(const struct conf *conf, uint32_t stream, uint64_t block);
/* The requests that round up to `size`. */
struct request request_rounded_to(const struct conf *conf, uint32_t stream, uint64_t size);

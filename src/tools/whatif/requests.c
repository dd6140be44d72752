#include "tools/whatif/requests.h"

void requests_init(struct requests *requests)
{
    *requests = (struct requests){.by_hash.item_size = sizeof(uint32_t)};
}

uint32_t requests_add(struct requests *requests, struct request request)
{
    if (request.most <= SMALL_REQUEST)
        request.stack = 0; /* no guess needs it */
    uint64_t hash =
        scramble(scramble(scramble(request.least + 3 * request.hint_least + 5 * request.hint_most) +
                          request.most) +
                 ((uint64_t)request.stream << 32 | request.stack));
    uint32_t *known = ordmap_obtain(&requests->by_hash, hash);
    if (*known && !memcmp(&requests->list.items[*known - 1], &request, sizeof request))
        return *known - 1;
    *vec_push(&requests->list) = request;
    *known = (uint32_t)requests->list.count;
    return (uint32_t)requests->list.count - 1;
}

void requests_free(struct requests *requests)
{
    vec_free(&requests->list);
    ordmap_clear(&requests->by_hash);
}

/* From the sizes that the allocator may have looked for, to those that round to them. */
static struct request before_rounding(const struct conf *conf, uint32_t stream, uint64_t least,
                                      uint64_t most)
{
    most = conf_round_down(conf, most);
    least = conf_round_down(conf, least - BLOCK_GRAIN) + BLOCK_GRAIN;
    return (struct request){.least = min_u64(least, most), .most = most, .stream = stream};
}

struct request request_rounded_to(const struct conf *conf, uint32_t stream, uint64_t size)
{
    return before_rounding(conf, stream, size, size);
}

static bool is_always_cut_to_size(const struct conf *conf, uint64_t block)
{
    return conf->expandable || block <= SMALL_REQUEST;
}

/* The least request that takes all of a piece; `slack` is what an unsplittable one may leave. */
static uint64_t least_to_take_whole(const struct conf *conf, uint64_t block, uint64_t slack)
{
    uint64_t least = max_u64(block - SMALL_REQUEST, SMALL_REQUEST + BLOCK_GRAIN);
    if (block < conf->max_split)
        return least;
    return min_u64(least, max_u64(block - min_u64(block, slack) + BLOCK_GRAIN, conf->max_split));
}

struct request request_unseen(const struct conf *conf, uint32_t stream, uint64_t block)
{
    if (is_always_cut_to_size(conf, block))
        return request_rounded_to(conf, stream, block);
    return before_rounding(conf, stream, least_to_take_whole(conf, block, conf->max_rounding),
                           block);
}

struct request request_behind(struct allocator *allocator, uint32_t stream, uint64_t block,
                              bool is_new_segment)
{
    const struct conf *conf = &allocator->conf;
    if (is_always_cut_to_size(conf, block))
        return request_rounded_to(conf, stream, block);
    const struct piece *cached = allocator_find(allocator, stream, block);
    uint64_t source = is_new_segment ? allocator_segment_size(allocator, block)
                      : cached       ? cached->size
                                     : block;
    if (source > block)
        return request_rounded_to(conf, stream, block);

    uint64_t least =
        least_to_take_whole(conf, block, is_new_segment ? 2 * MIB : conf->max_rounding);
    uint64_t most = block;
    if (block >= conf->max_split && !is_new_segment)
        least = max_u64(least, conf->max_split);
    /* Only a request just under the limit passes over a cached piece that is just above it. */
    if (block >= conf->max_split && is_new_segment && cached)
        most = conf->max_split - BLOCK_GRAIN;
    /* A smaller hole would have been the better fit. */
    least = max_u64(least, allocator_hole_below(allocator, stream, most) + BLOCK_GRAIN);
    return before_rounding(conf, stream, least, most);
}

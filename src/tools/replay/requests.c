#include "tools/replay/requests.h"

uint32_t requests_add(struct requests *requests, struct request request)
{
    if (request.most <= SMALL_REQUEST)
        request.stack = 0; /* a small block is never larger than its request, so needs no guess */
    uint64_t hash = hash_bytes(&request, sizeof request, 0);
    uint64_t known = hash_get(&requests->by_hash, hash);
    if (known && !memcmp(&requests->list.items[known - 1], &request, sizeof request))
        return (uint32_t)known - 1;
    *vec_push(&requests->list) = request;
    hash_put(&requests->by_hash, hash, requests->list.count);
    return (uint32_t)requests->list.count - 1;
}

void requests_free(struct requests *requests)
{
    vec_free(&requests->list);
    hash_clear(&requests->by_hash);
}

/* The range of requests that round up to a size from `least` to `most`. */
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

static bool is_always_cut_to_size(const struct conf *conf, uint64_t block_size)
{
    return conf->expandable || block_size <= SMALL_REQUEST;
}

/* The least request for which a free block is not split. Under max_split_size_mb an oversize block
 * may exceed its request by up to `slack`. */
static uint64_t least_to_take_whole(const struct conf *conf, uint64_t block_size, uint64_t slack)
{
    uint64_t least = max_u64(block_size - SMALL_REQUEST, SMALL_REQUEST + BLOCK_GRAIN);
    if (block_size < conf->max_split)
        return least;
    return min_u64(least,
                   max_u64(block_size - min_u64(block_size, slack) + BLOCK_GRAIN, conf->max_split));
}

struct request request_for_old_block(const struct conf *conf, uint32_t stream, uint64_t block_size)
{
    if (is_always_cut_to_size(conf, block_size))
        return request_rounded_to(conf, stream, block_size);
    return before_rounding(conf, stream, least_to_take_whole(conf, block_size, conf->max_rounding),
                           block_size);
}

struct request request_for_block(struct allocator *allocator, uint32_t stream, uint64_t block_size,
                                 bool is_new_segment)
{
    const struct conf *conf = &allocator->conf;
    if (is_always_cut_to_size(conf, block_size))
        return request_rounded_to(conf, stream, block_size);
    const struct pool_block *cached = allocator_find_free(allocator, stream, block_size);
    uint64_t source = is_new_segment ? conf_segment_size(conf, block_size)
                      : cached       ? cached->size
                                     : block_size;
    if (source > block_size)
        return request_rounded_to(conf, stream, block_size);

    uint64_t least =
        least_to_take_whole(conf, block_size, is_new_segment ? 2 * MIB : conf->max_rounding);
    uint64_t most = block_size;
    if (block_size >= conf->max_split && !is_new_segment)
        least = max_u64(least, conf->max_split);
    /* Only a request just under the limit passes over a cached block that is just above it. */
    if (block_size >= conf->max_split && is_new_segment && cached)
        most = conf->max_split - BLOCK_GRAIN;
    /* A smaller hole would have been the better fit. */
    least = max_u64(least, allocator_largest_free_below(allocator, stream, most) + BLOCK_GRAIN);
    return before_rounding(conf, stream, least, most);
}

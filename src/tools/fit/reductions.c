#include "tools/fit/reductions.h"

#include "core/labels/shape.h"
#include "core/pytorch/dtype.h"

/* The tensor that is summed was made shortly before. */
enum { BLOCKS_SEARCHED = 32 };

/* A convolution's bias is summed along the last dimensions, which takes next to nothing. */
static bool is_sum(const struct catalog *catalog, uint32_t stack)
{
    return catalog_stack_calls(catalog, stack, "::sum_dim_IntList") &&
           !catalog_stack_calls(catalog, stack, "convolution");
}

static bool ends_in(const struct shape *shape, uint64_t columns)
{
    uint64_t product = 1;
    for (size_t i = shape->rank; i > 1 && product < columns; i--)
        product *= shape->most[i - 1];
    return shape->state == SHAPE_KNOWN && product == columns && dtype_size(shape->dtype);
}

/* A trace does not name a sum's input. It is taken to be the latest tensor that grows with the size
 * and whose last dimensions make up the result's. */
static struct reduction find_reduction(const struct scaling *scaling, size_t output)
{
    const struct trial *trial = scaling->trial;
    struct shape result = shape_of(&trial->trace.catalog, trial->blocks.items[output].label);
    uint64_t item = dtype_size(result.dtype);
    uint64_t columns = item ? trial->blocks.items[output].bytes / item : 0;
    for (size_t at = output; columns > 1 && at-- > minus_or_zero(output, BLOCKS_SEARCHED);) {
        struct shape shape = shape_of(&trial->trace.catalog, trial->blocks.items[at].label);
        if (request_grows(request_of(scaling, at)) && ends_in(&shape, columns))
            return (struct reduction){columns, (uint32_t)dtype_size(shape.dtype),
                                      scaling->request_of.items[at]};
    }
    return (struct reduction){0};
}

static void replace_request(struct scaling *scaling, struct hash_table *made, size_t block,
                            struct scaled_request request)
{
    uint64_t key = hash_bytes(&request.sum, sizeof request.sum, scaling->request_of.items[block]);
    if (!hash_get(made, key)) {
        *vec_push(&scaling->requests) = request;
        hash_put(made, key, scaling->requests.count);
    }
    scaling->request_of.items[block] = (uint32_t)hash_get(made, key) - 1;
}

void add_reduction_scratch(struct scaling *scaling)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE bool *sums = memory_zeroed(trial->sites.count);
    CLEANUP(hash_clear) struct hash_table made = {0};
    vec_each (site, &trial->sites)
        sums[site - trial->sites.items] = is_sum(&trial->trace.catalog, site->stack);
    bool follows_result = false;
    vec_each (block, &trial->blocks) {
        size_t index = (size_t)(block - trial->blocks.items);
        struct scaled_request request = *request_of(scaling, index);
        follows_result &= sums[block->site] && !block->label;
        if (follows_result) {
            request = (struct scaled_request){{{BLOCK_GRAIN}}, .site = block->site};
            replace_request(scaling, &made, index, request);
        } else if (sums[block->site] && !block->is_rounded && !request_grows(&request)) {
            request.sum = find_reduction(scaling, index);
            follows_result = request.sum.columns;
            if (follows_result)
                replace_request(scaling, &made, index, request);
        }
    }
}

#include "tools/fit/scaling.h"

#include "core/model/uses.h"
#include "core/pytorch/reduce.h"

#include <math.h>

void scaling_find_workspaces(struct scaling *scaling)
{
    const struct trial *trial = scaling->trial;
    vec_each (request, &scaling->requests) {
        const struct trial_site *site = &trial->sites.items[request->site];
        request->is_workspace = trial->blocks.items[*site->blocks.items].is_rounded &&
                                is_cudnn_workspace(&trial->trace.catalog, site->stack);
    }
}

void scaling_free(struct scaling *scaling)
{
    vec_free(&scaling->requests);
    vec_free(&scaling->request_of);
}

double scratch_bytes(const struct scaling *scaling, const struct scaled_request *request,
                     uint64_t size)
{
    const struct reduction *sum = &request->sum;
    if (!sum->columns)
        return 0;
    uint64_t input = (uint64_t)(request_bytes(&scaling->requests.items[sum->input], size) + 0.5);
    return (double)reduce_scratch_bytes(input / sum->item_size / sum->columns, sum->columns,
                                        sum->item_size);
}

struct peak scaling_peak(const struct scaling *scaling, uint64_t size, enum counted counted)
{
    AUTO_FREE struct {
        double own, scratch;
    } *bytes = memory_zeroed(scaling->requests.count * sizeof *bytes);
    for (size_t i = 0; i < scaling->requests.count; i++) {
        const struct scaled_request *request = &scaling->requests.items[i];
        double part = counted == ALL_REQUESTS ? 1 : 1 - request->guessed;
        bytes[i].own = request->is_workspace ? 0 : round(part * request_bytes(request, size));
        bytes[i].scratch = scratch_bytes(scaling, request, size);
    }
    struct peak peak = {0};
    double alive = 0;
    vec_each (change, &scaling->trial->changes) {
        uint32_t request = scaling->request_of.items[change->block];
        alive += change->is_free ? -bytes[request].own : bytes[request].own;
        if (alive + bytes[request].scratch > peak.bytes && !change->is_free)
            peak = (struct peak){alive + bytes[request].scratch,
                                 (size_t)(change - scaling->trial->changes.items),
                                 bytes[request].scratch};
    }
    return peak;
}

bool size_is_length(const struct scaling *scaling)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE bool *is_counted = memory_zeroed(scaling->requests.count);
    double balance = 0;
    vec_each (block, &trial->blocks) {
        uint32_t request = scaling->request_of.items[block - trial->blocks.items];
        if (is_counted[request] || block->is_rounded ||
            !request_grows(&scaling->requests.items[request]))
            continue;
        is_counted[request] = true;
        /* A matrix may have the batch and the length together in its rows. */
        struct shape shape = shape_of(&trial->trace.catalog, block->label);
        if (shape.rank > 2)
            balance += (double)block->bytes * (*shape.most % trial->size ? 1 : -1);
    }
    return balance > 0;
}

index_list scaling_alive(const struct scaling *scaling, size_t change)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE bool *is_alive = memory_zeroed(trial->blocks.count);
    for (size_t i = 0; i <= change; i++)
        is_alive[trial->changes.items[i].block] = !trial->changes.items[i].is_free;
    index_list alive = {0};
    for (uint32_t block = 0; block < trial->blocks.count; block++)
        if (is_alive[block])
            *vec_push(&alive) = block;
    return alive;
}

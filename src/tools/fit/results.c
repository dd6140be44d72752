#include "tools/fit/results.h"

#include <math.h>

/* Or the whole could be one batch's. A job that drops its last, short batch keeps a little less. */
enum { FEWEST_BLOCKS = 4 };

static bool keeps_results(const struct scaling *scaling, const struct trial_site *site,
                          const struct trial *trials, size_t count)
{
    const struct scaled_request *first = request_of(scaling, *site->blocks.items);
    uint64_t size = scaling->trial->size, batch = (uint64_t)request_bytes(first, size);
    if (first->doubt || request_bytes(first, 2 * size) != 2 * request_bytes(first, size) ||
        site->most_bytes < FEWEST_BLOCKS * batch)
        return false;
    for (const struct trial *other = trials; other < trials + count - 1; other++) {
        const struct trial_site *same = trial_site(other, site->key);
        if (!same || same->blocks.count <= site->blocks.count ||
            fabs((double)same->most_bytes - (double)site->most_bytes) >
                (double)min_u64(batch, site->most_bytes / 10))
            return false;
    }
    return true;
}

void find_kept_results(struct scaling *scaling, const struct trial *trials, size_t count)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE struct {
        bool keeps_results;
        uint64_t alive;
    } *sites = memory_zeroed(trial->sites.count * sizeof *sites);
    vec_each (site, &trial->sites)
        sites[site - trial->sites.items].keeps_results =
            site->blocks.count && keeps_results(scaling, site, trials, count);
    vec_each (change, &trial->changes) {
        const struct trial_block *block = &trial->blocks.items[change->block];
        uint64_t *alive = &sites[block->site].alive;
        if (!sites[block->site].keeps_results)
            continue;
        if (!change->is_free) {
            *vec_push(&scaling->requests) =
                (struct scaled_request){{{0, (double)block->bytes / (double)trial->size}},
                                        block->site,
                                        .whole = (double)trial->sites.items[block->site].most_bytes,
                                        .before = (double)*alive / (double)trial->size};
            scaling->request_of.items[change->block] = (uint32_t)scaling->requests.count - 1;
        }
        *alive = change->is_free ? *alive - block->bytes : *alive + block->bytes;
    }
}

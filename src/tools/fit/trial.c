#include "tools/fit/trial.h"

void trial_clear(struct trial *trial)
{
    request_log_free(&trial->log);
    vec_each (site, &trial->sites)
        vec_free(&site->blocks);
    vec_free(&trial->sites);
    vec_free(&trial->blocks);
    vec_free(&trial->changes);
    vec_free(&trial->step_starts);
    hash_clear(&trial->sites_by_key);
    trial->has_more_later = false;
    trial->later_stack = 0;
}

const struct trial_site *trial_site(const struct trial *trial, uint64_t key)
{
    uint64_t position = hash_get(&trial->sites_by_key, key);
    const struct trial_site *site = position ? &trial->sites.items[position - 1] : NULL;
    return site && site->blocks.count ? site : NULL;
}

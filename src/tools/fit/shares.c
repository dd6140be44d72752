#include "tools/fit/shares.h"

#include "core/analysis/groups.h"
#include "core/labels/module.h"
#include "core/model/uses.h"

enum { DOUBTFUL_SHOWN = 8 };

/* Uses are inferred from the blocks as the trial had them. The caller frees the result. */
static struct block_use *infer_uses(const struct scaling *scaling, const index_list *alive)
{
    const struct trial *trial = scaling->trial;
    const struct steps *steps = &trial_device(trial)->steps;
    AUTO_FREE block_list blocks = {0};
    vec_each (index, alive) {
        const struct trial_block *block = &trial->blocks.items[*index];
        const struct trial_site *site = &trial->sites.items[block->site];
        *vec_push(&blocks) = (struct block){.size = round_up_to(block->bytes, BLOCK_GRAIN),
                                            .born = block->born,
                                            .stack = site->stack,
                                            .label = block->label,
                                            .module = site->module};
    }
    struct block newest = blocks.count ? blocks.items[blocks.count - 1] : (struct block){0};
    const struct series *outer = &steps->series[SERIES_OUTER];
    struct use_moment moment = {
        .catalog = &trial->trace.catalog,
        .steps = steps,
        .outer = outer,
        .time = newest.born,
        .working_since = outer->count ? 0 : steps->first_forward_time - 1,
        .in_backward = stack_meaning(&trial->trace.catalog, newest.stack).phase == PHASE_BACKWARD};
    return uses_infer(&moment, &blocks);
}

static void add_share(share_list *shares, struct hash_table *positions, const char *use,
                      const char *module, const struct curve *bytes)
{
    uint64_t key = hash_text(hash_text(0, use), module ? module : "");
    if (!hash_get(positions, key)) {
        *vec_push(shares) = (struct share){use, .module = module ? memory_strdup(module) : NULL};
        hash_put(positions, key, shares->count);
    }
    curve_add(&shares->items[hash_get(positions, key) - 1].bytes, bytes);
}

static int largest_first(const void *left, const void *right, void *size)
{
    double a = curve_at(&((const struct share *)left)->bytes, *(double *)size);
    double b = curve_at(&((const struct share *)right)->bytes, *(double *)size);
    return (a < b) - (a > b);
}

static void sort_shares(share_list *shares, double size)
{
    if (shares->count)
        qsort_r(shares->items, shares->count, sizeof *shares->items, largest_first, &size);
}

void find_shares(struct forecast *forecast, const struct scaling *scaling, uint64_t size)
{
    const struct trial *trial = scaling->trial;
    struct peak peak = scaling_peak(scaling, size, ALL_REQUESTS);
    AUTO_FREE index_list alive = scaling_alive(scaling, peak.change);
    AUTO_FREE struct block_use *uses = infer_uses(scaling, &alive);
    CLEANUP(hash_clear) struct hash_table use_rows = {0}, module_rows = {0};
    for (size_t i = 0; i < alive.count; i++) {
        const struct scaled_request *request = request_of(scaling, alive.items[i]);
        if (request->is_workspace)
            continue;
        const char *use = kind_rows[uses[i].kind].words;
        CLEANUP(module_free)
        struct module_name module =
            module_of(&trial->trace.catalog, trial->sites.items[request->site].module);
        AUTO_FREE char *name = module_spelled(&module, MODULE_PART);
        struct curve bytes =
            request->whole > 0 ? (struct curve){{request_bytes(request, size)}} : request->curve;
        add_share(&forecast->uses, &use_rows, use, NULL, &bytes);
        if (name && uses[i].kind != KIND_WORKSPACES)
            add_share(&forecast->modules, &module_rows, use, name, &bytes);
    }
    if (peak.scratch > 0)
        add_share(&forecast->uses, &use_rows, "scratch of a sum", NULL,
                  &(struct curve){{peak.scratch}});
    forecast->shares_at = size;
    sort_shares(&forecast->uses, (double)size);
    sort_shares(&forecast->modules, (double)size);
}

static enum doubt commonest(const double bytes[DOUBTS])
{
    enum doubt most = DOUBT_NONE;
    for (enum doubt doubt = 0; doubt < DOUBTS; doubt++)
        most = bytes[doubt] > bytes[most] ? doubt : most;
    return most;
}

enum doubt find_doubtful_sites(struct forecast *forecast, const struct scaling *scaling,
                               uint64_t size)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE index_list alive =
        scaling_alive(scaling, scaling_peak(scaling, size, ALL_REQUESTS).change);
    AUTO_FREE site_list sites = {0};
    double by_doubt[DOUBTS] = {0};
    vec_each (index, &alive) {
        const struct scaled_request *request = request_of(scaling, *index);
        if (!request->doubt || request->is_workspace)
            continue;
        double bytes = request->guessed * request_bytes(request, size);
        by_doubt[request->doubt] += bytes;
        *vec_push(&sites) = (struct site){
            .stack = trial->sites.items[request->site].stack, .bytes = (int64_t)bytes, .blocks = 1};
    }
    sites_normalize(&sites);
    CLEANUP(groups_free) group_list groups = groups_of(&trial->trace.catalog, &sites);
    for (size_t i = 0; i < groups.count && i < DOUBTFUL_SHOWN; i++) {
        struct doubtful_site *site = vec_push(&forecast->doubtful);
        *site = (struct doubtful_site){.bytes = (uint64_t)groups.items[i].total.bytes};
        text_group_name(&site->name, &groups.items[i]);
    }
    forecast->doubtful_at = size;
    return commonest(by_doubt);
}

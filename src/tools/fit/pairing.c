/* The same block has the same site, and the same number among that site's blocks of its step. Runs
 * fall out of line, as when an epoch ends sooner at a larger size, and PyTorch may choose another
 * kernel. A block then takes the curve of an earlier one like it, or one that its line bears out.
 */
#include "tools/fit/pairing.h"

struct pairing {
    struct scaling *scaling;
    const struct trial *trials;
    size_t last;                 /* the largest trial */
    struct hash_table by_curve;  /* by site and curve: a request's index, plus 1 */
    struct hash_table by_points; /* likewise, by site and all its points, to save the fitting */
    struct hash_table by_bytes;  /* likewise, by site, shape and bytes; none that is in doubt */
    struct hash_table lines[MAX_TRIALS]; /* each line key and bytes that the trial has; or empty */
};

/* A block's counterparts; NULL where a trial has none. The last is the block itself. */
struct counterparts {
    const struct trial_block *blocks[MAX_TRIALS];
    bool is_uneven; /* the site has more blocks in this step in some trials than in others */
};

static struct points points_of(const struct pairing *pairing, const struct counterparts *found,
                               bool with_special)
{
    struct points points = {0};
    for (size_t i = 0; i <= pairing->last; i++) {
        const struct trial *trial = &pairing->trials[i];
        if (!found->blocks[i] || (trial_is_special(trial) && !with_special))
            continue;
        points.sizes[points.count] = (double)trial->size;
        points.bytes[points.count++] = (double)found->blocks[i]->bytes;
        points.are_rounded |= found->blocks[i]->is_rounded;
    }
    return points;
}

static bool fit_counterparts(const struct pairing *pairing, const struct counterparts *found,
                             struct curve *curve)
{
    struct points all = points_of(pairing, found, true), usual = points_of(pairing, found, false);
    return curve_fit(curve, &all) || (usual.count < all.count && curve_fit(curve, &usual));
}

static uint64_t line_and_bytes(uint64_t line_key, double bytes)
{
    return hash_step(line_key, round_up_to((uint64_t)(bytes + 0.5), BLOCK_GRAIN));
}

static bool all_have_at_line(struct pairing *pairing, uint64_t line_key, const struct curve *curve)
{
    for (size_t i = 0; i < pairing->last; i++) {
        const struct trial *trial = &pairing->trials[i];
        for (size_t at = pairing->lines[i].count ? SIZE_MAX : 0; at < trial->blocks.count; at++) {
            const struct trial_block *block = &trial->blocks.items[at];
            uint64_t key = trial->sites.items[block->site].line_key;
            hash_put(&pairing->lines[i], line_and_bytes(key, (double)block->bytes), true);
        }
        double bytes = curve_at(curve, (double)trial->size);
        if (!trial_is_special(trial) &&
            !hash_get(&pairing->lines[i], line_and_bytes(line_key, bytes)))
            return false;
    }
    return true;
}

/* Whether the same Python line has, in every trial, a block of the same size or of one in
 * proportion. */
static bool fit_by_line(struct pairing *pairing, const struct trial_block *block,
                        struct curve *curve)
{
    const struct trial *trial = pairing->scaling->trial;
    uint64_t line_key = trial->sites.items[block->site].line_key;
    *curve = (struct curve){{0, (double)block->bytes / (double)trial->size}};
    if (block->bytes % trial->size == 0 && all_have_at_line(pairing, line_key, curve))
        return true;
    *curve = (struct curve){{(double)block->bytes}};
    return all_have_at_line(pairing, line_key, curve);
}

static uint64_t add_request(struct pairing *pairing, struct scaled_request request)
{
    uint64_t key = hash_bytes(&request.curve, sizeof request.curve,
                              (uint64_t)request.site * DOUBTS + request.doubt);
    uint64_t position = hash_get(&pairing->by_curve, key);
    if (!position) {
        *vec_push(&pairing->scaling->requests) = request;
        hash_put(&pairing->by_curve, key, position = pairing->scaling->requests.count);
    }
    return position;
}

static uint64_t find_request(struct pairing *pairing, const struct counterparts *found)
{
    const struct trial_block *block = found->blocks[pairing->last];
    struct scaled_request request = {.site = block->site};
    uint64_t bytes_key =
        hash_step(hash_step(0, (uint64_t)block->site << 32 | block->label), block->bytes);
    uint64_t earlier = hash_get(&pairing->by_bytes, bytes_key);
    bool is_fitted =
        !(found->is_uneven && earlier) && fit_counterparts(pairing, found, &request.curve);
    if (!is_fitted && earlier)
        return earlier;
    if (!is_fitted && !fit_by_line(pairing, block, &request.curve)) {
        struct points points = points_of(pairing, found, true);
        request.curve = curve_above(&points);
        request.doubt = DOUBT_NO_CURVE;
    }
    uint64_t position = add_request(pairing, request);
    if (!request.doubt && !earlier)
        hash_put(&pairing->by_bytes, bytes_key, position);
    return position;
}

/* Some of a site's blocks in one trial. */
struct stretch {
    const uint32_t *blocks;
    size_t count;
};

/* Splits off those that are in the same step as the first. */
static struct stretch take_step(struct stretch *rest, const struct trial *trial)
{
    struct stretch step = {rest->blocks, 0};
    while (step.count < rest->count && trial->blocks.items[step.blocks[step.count]].step ==
                                           trial->blocks.items[*step.blocks].step)
        step.count++;
    if (step.count)
        *rest = (struct stretch){rest->blocks + step.count, rest->count - step.count};
    return step;
}

static void pair_step(struct pairing *pairing, uint64_t site_key, const struct stretch *steps)
{
    const struct stretch *own = &steps[pairing->last];
    struct counterparts found = {0};
    for (size_t i = 0; i < pairing->last; i++)
        found.is_uneven |= steps[i].count != own->count && !trial_is_special(&pairing->trials[i]);
    for (size_t number = 0; number < own->count; number++) {
        uint64_t key = hash_step(site_key, found.is_uneven);
        for (size_t i = 0; i <= pairing->last; i++) {
            const struct trial_block *blocks = pairing->trials[i].blocks.items;
            found.blocks[i] = number < steps[i].count ? &blocks[steps[i].blocks[number]] : NULL;
            key = hash_step(key, found.blocks[i] ? found.blocks[i]->bytes : 0);
        }
        uint64_t position = hash_get(&pairing->by_points, key);
        if (!position)
            hash_put(&pairing->by_points, key, position = find_request(pairing, &found));
        pairing->scaling->request_of.items[own->blocks[number]] = (uint32_t)position - 1;
    }
}

/* Only the steps in which the site allocates are counted, so that an evaluation after the last step
 * is paired however many came before. */
static void pair_site(struct pairing *pairing, const struct trial_site *site)
{
    struct stretch rests[MAX_TRIALS] = {0}, steps[MAX_TRIALS];
    for (size_t i = 0; i <= pairing->last; i++) {
        const struct trial_site *same = trial_site(&pairing->trials[i], site->key);
        if (same)
            rests[i] = (struct stretch){same->blocks.items, same->blocks.count};
    }
    while (rests[pairing->last].count) {
        for (size_t i = 0; i <= pairing->last; i++)
            steps[i] = take_step(&rests[i], &pairing->trials[i]);
        pair_step(pairing, site->key, steps);
    }
}

void pair_blocks(struct scaling *scaling, const struct trial *trials, size_t count)
{
    struct pairing pairing = {scaling, trials, .last = count - 1};
    (void)vec_reach(&scaling->request_of, scaling->trial->blocks.count - 1);
    vec_each (site, &scaling->trial->sites)
        pair_site(&pairing, site);
    hash_clear(&pairing.by_curve);
    hash_clear(&pairing.by_points);
    hash_clear(&pairing.by_bytes);
    for (size_t i = 0; i < count; i++)
        hash_clear(&pairing.lines[i]);
}

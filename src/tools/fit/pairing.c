/* The same block has the same site, and the same number among that site's blocks of its step. Runs
 * fall out of line, as when an epoch ends sooner at a larger size, and PyTorch may choose another
 * kernel. A block then takes the curve of an earlier one like it, or one that its line bears out.
 */
#include "tools/fit/pairing.h"

#include "tools/fit/lines.h"

struct pairing {
    struct scaling *scaling;
    const struct trial *trials;
    size_t last;                   /* the largest trial */
    struct hash_table by_curve;    /* by site and curve: a request's index, plus 1 */
    struct hash_table by_points;   /* likewise, by site and all its points, to save the fitting */
    struct hash_table by_likeness; /* likewise, by block_likeness; none that is in doubt */
    struct line_index lines;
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

static uint64_t find_request(struct pairing *pairing, const struct trial_block *block,
                             const struct counterparts *found)
{
    struct scaled_request request = {.site = block->site};
    uint64_t earlier = hash_get(&pairing->by_likeness, block_likeness(block));
    bool is_fitted = !found->is_uneven && fit_counterparts(pairing, found, &request.curve);
    if (!is_fitted && earlier)
        return earlier;
    if (!is_fitted && !fit_by_line(&pairing->lines, block, &request.curve) &&
        !fit_counterparts(pairing, found, &request.curve)) {
        struct points points = points_of(pairing, found, true);
        request.curve = curve_above(&points);
        request.doubt = DOUBT_NO_CURVE;
        request.guessed = 1;
    }
    uint64_t position = add_request(pairing, request);
    if (!request.doubt && !earlier)
        hash_put(&pairing->by_likeness, block_likeness(block), position);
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

static void pair_step(struct pairing *pairing, const struct stretch *steps)
{
    const struct stretch *own = &steps[pairing->last];
    struct counterparts found = {0};
    for (size_t i = 0; i < pairing->last; i++)
        found.is_uneven |= steps[i].count != own->count && !trial_is_special(&pairing->trials[i]);
    for (size_t number = 0; number < own->count; number++) {
        const struct trial_block *block =
            &pairing->scaling->trial->blocks.items[own->blocks[number]];
        uint64_t key = block_likeness(block) + found.is_uneven;
        for (size_t i = 0; i <= pairing->last; i++) {
            const struct trial_block *blocks = pairing->trials[i].blocks.items;
            found.blocks[i] = number < steps[i].count ? &blocks[steps[i].blocks[number]] : NULL;
            key = hash_step(key, found.blocks[i] ? found.blocks[i]->bytes : 0);
        }
        uint64_t position = hash_get(&pairing->by_points, key);
        if (!position)
            hash_put(&pairing->by_points, key, position = find_request(pairing, block, &found));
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
        pair_step(pairing, steps);
    }
}

void pair_blocks(struct scaling *scaling, const struct trial *trials, size_t count)
{
    struct pairing pairing = {scaling, trials, .last = count - 1,
                              .lines = {trials, .last = count - 1}};
    (void)vec_reach(&scaling->request_of, scaling->trial->blocks.count - 1);
    vec_each (site, &scaling->trial->sites)
        pair_site(&pairing, site);
    hash_clear(&pairing.by_curve);
    hash_clear(&pairing.by_points);
    hash_clear(&pairing.by_likeness);
    line_index_free(&pairing.lines);
}

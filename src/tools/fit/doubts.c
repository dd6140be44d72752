#include "tools/fit/doubts.h"

#include <math.h>

struct site_review {
    bool varies;
    size_t compared, with_fewer; /* trials that have it, and those with less than its curves give */
    double excess; /* the most that a trial has beyond its curves, as a part of them */
    /* Its blocks scaled to another trial's size: all of them, and those that are not in doubt. */
    double alive, most, certain_alive, certain_most;
};

static bool exceeds(double bytes, double other)
{
    return bytes > other * 1.01 + 2 * BLOCK_GRAIN;
}

/* A chunk has the same size in every trial, and only the number of chunks tells. So the curves must
 * also give the most that each site had alive in the other trials. */
static void compare_with(const struct scaling *scaling, struct site_review *reviews,
                         const struct trial *other)
{
    const struct trial *trial = scaling->trial;
    vec_each (change, &trial->changes) {
        const struct scaled_request *request = request_of(scaling, change->block);
        struct site_review *review = &reviews[request->site];
        double bytes = request_bytes(request, other->size) * (change->is_free ? -1 : 1);
        review->most = fmax(review->most, review->alive += bytes);
        if (!request->doubt)
            review->certain_most = fmax(review->certain_most, review->certain_alive += bytes);
    }
    vec_each (site, &trial->sites) {
        struct site_review *review = &reviews[site - trial->sites.items];
        const struct trial_site *same = trial_site(other, site->key);
        double most = same ? (double)same->most_bytes : 0;
        review->compared += same != NULL;
        review->with_fewer += same && exceeds(review->certain_most, most);
        if (review->most > 0 && exceeds(most, review->most))
            review->excess = fmax(review->excess, most / review->most - 1);
        review->alive = review->most = review->certain_alive = review->certain_most = 0;
    }
}

/* A size that most steps reach is taken for a limit, as when inputs are truncated, and one that the
 * last few reach for a new stage. Any other may be passed by a later step. The first step has the
 * set-up in it. */
static bool varies_by_step(const struct trial *trial, const struct trial_site *site)
{
    enum { SETTLED_STEPS = 3 };
    uint64_t largest = 0;
    size_t counted = 0, reached = 0, steps = 0, steps_at_largest = 0, in_a_row = 0;
    vec_each (index, &site->blocks)
        largest = max_u64(largest, trial->blocks.items[*index].bytes);
    vec_each (index, &site->blocks) {
        size_t step = trial->blocks.items[*index].step + 1;
        if (step != counted) {
            in_a_row = reached == counted ? in_a_row : 0;
            counted = step;
            steps++;
        }
        if (step != reached && trial->blocks.items[*index].bytes >= largest - largest / 100) {
            reached = step;
            steps_at_largest++;
            in_a_row++;
        }
    }
    bool has_settled = reached == counted && in_a_row >= SETTLED_STEPS;
    return 2 * steps_at_largest < steps && reached > 1 && !has_settled;
}

/* Gradient accumulation keeps blocks for less than half of the steps that are read. */
static void find_leak(struct scaling *scaling)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE index_list alive = scaling_alive(scaling, trial->changes.count - 1);
    AUTO_FREE struct survivors {
        size_t last_step, steps;
        struct curve bytes;
    } *sites = memory_zeroed(trial->sites.count * sizeof *sites);
    vec_each (index, &alive) {
        struct survivors *site = &sites[trial->blocks.items[*index].site];
        size_t step = trial->blocks.items[*index].step;
        site->steps += step != site->last_step;
        site->last_step = step;
        if (step && request_of(scaling, *index)->whole == 0)
            curve_add(&site->bytes, &request_of(scaling, *index)->curve);
    }
    double most = 0;
    for (size_t i = 0; i < trial->sites.count; i++) {
        if (sites[i].steps <= max_u64(trial->step_starts.count / 2, 1))
            continue;
        for (size_t power = 0; power < POWERS; power++)
            sites[i].bytes.terms[power] /= (double)sites[i].steps;
        curve_add(&scaling->leak, &sites[i].bytes);
        double bytes = curve_at(&sites[i].bytes, (double)trial->size);
        scaling->leak_stack = bytes > most ? trial->sites.items[i].stack : scaling->leak_stack;
        most = fmax(most, bytes);
    }
}

/* One trial alone may have fewer blocks by chance: compiled code reuses a buffer for another tensor
 * that happens to be as large. */
static void apply_review(struct scaled_request *request, const struct site_review *review,
                         uint64_t size)
{
    bool multiplies = 2 * review->with_fewer > review->compared;
    double bytes = request_bytes(request, size);
    if (multiplies && request_bytes(request, 2 * size) == bytes)
        request->curve = (struct curve){{0, bytes / (double)size}};
    for (size_t power = 0; power < POWERS; power++)
        request->curve.terms[power] *= 1 + review->excess;
    if (review->varies || multiplies || review->excess > 0)
        request->doubt = review->varies ? DOUBT_VARIES : DOUBT_COUNT;
    request->guessed = review->varies || multiplies
                           ? 1
                           : fmax(request->guessed, review->excess / (1 + review->excess));
}

void find_doubts(struct scaling *scaling, const struct trial *trials, size_t count)
{
    const struct trial *trial = scaling->trial;
    AUTO_FREE struct site_review *reviews = memory_zeroed(trial->sites.count * sizeof *reviews);
    for (const struct trial *other = trials; other < trials + count - 1; other++)
        if (!trial_is_special(other))
            compare_with(scaling, reviews, other);
    /* Training is run for longer than any trial, while a KV cache may grow to a known end. */
    if (trial->was_stopped || trial_device(trial)->steps.last_backward) {
        vec_each (site, &trial->sites)
            reviews[site - trial->sites.items].varies = varies_by_step(trial, site);
        find_leak(scaling);
    }
    vec_each (request, &scaling->requests)
        if (request->whole == 0)
            apply_review(request, &reviews[request->site], trial->size);
}

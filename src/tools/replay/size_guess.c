#include "tools/replay/size_guess.h"

#include "trace/event.h"

enum { ANY_STACK = MAX_DEFINITIONS, SIZE_BITS = 42, SIZES_FOR_A_UNIT = 4 };

/* Most ranges are 1 MiB wide, so a heuristic is tested only on sizes that are this near. */
#define NEAR (SMALL_REQUEST / 2)

struct hit_rate {
    uint64_t tests, hits;
};

struct site_stats {
    uint64_t unit, distinct;    /* its sizes are mostly multiples of one row of a tensor */
    struct hit_rate neighbours; /* operators that follow each other mostly work on one shape */
    struct hit_rate repeats;    /* a site mostly asks for what it has asked before */
};

void size_stats_free(struct size_stats *stats)
{
    ordmap_clear(&stats->sites);
    ordmap_clear(&stats->sizes);
}

static uint64_t size_key(uint32_t stack, uint64_t size)
{
    return (uint64_t)stack << SIZE_BITS | size / BLOCK_GRAIN;
}

/* The stack's exact size from `size` up to `most`, or else down to `least`; or 0. */
static uint64_t seen_near(const struct size_stats *stats, uint32_t stack, uint64_t size,
                          uint64_t least, uint64_t most)
{
    struct place place = ordmap_seek(&stats->sizes, size_key(stack, size));
    const uint64_t *sides[] = {ordmap_after(&stats->sizes, place),
                               ordmap_before(&stats->sizes, place)};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i] && *sides[i] >= size_key(stack, least) && *sides[i] <= size_key(stack, most))
            return (*sides[i] - size_key(stack, 0)) * BLOCK_GRAIN;
    return 0;
}

static void count_test(struct hit_rate *hit_rate, bool is_hit)
{
    hit_rate->tests++;
    hit_rate->hits += is_hit;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void learn_size(struct size_stats *stats, uint32_t stack, uint64_t size)
{
    struct site_stats *site = ordmap_obtain(&stats->sites, stack);
    uint64_t seen = seen_near(stats, stack, size, size - NEAR, size + NEAR);
    if (seen)
        count_test(&site->repeats, seen == size);
    if (seen == size)
        return;
    site->distinct++;
    site->unit = common_divisor(site->unit, size);
    uint64_t own = size_key(stack, size), any = size_key(ANY_STACK, size);
    *(uint64_t *)ordmap_obtain(&stats->sizes, own) = own;
    *(uint64_t *)ordmap_obtain(&stats->sizes, any) = any;
}

static bool is_exact(const struct request *request)
{
    return request->least == request->most;
}

/* Narrows the hint of `request` to the range that it shares with `recent`, if that is narrower than
 * its present one, and returns whether it did. */
static bool take_hint(struct request *request, const struct request *recent)
{
    uint64_t least = max_u64(request->least, recent->least);
    uint64_t most = min_u64(request->most, recent->most);
    if (is_exact(request) || least > most ||
        (request->hint_most && request->hint_most - request->hint_least <= most - least))
        return false;
    request->hint_least = least;
    request->hint_most = most;
    return true;
}

static void test_neighbours(struct size_stats *stats, const struct request *a,
                            const struct request *b)
{
    if (!is_exact(a) || !is_exact(b) || a->most + NEAR < b->most || b->most + NEAR < a->most)
        return;
    const uint32_t stacks[] = {a->stack, b->stack};
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        count_test(&((struct site_stats *)ordmap_obtain(&stats->sites, stacks[i]))->neighbours,
                   a->most == b->most);
}

size_t size_stats_add(struct size_stats *stats, struct request *request, size_t entry,
                      struct recent_request hinted[RECENT_REQUESTS])
{
    size_t count = 0;
    if (request->most <= SMALL_REQUEST)
        return 0;
    stats->sites.item_size = sizeof(struct site_stats);
    stats->sizes.item_size = sizeof(uint64_t);
    if (is_exact(request))
        learn_size(stats, request->stack, request->most);
    for (size_t age = 1; age <= min_u64(stats->count, RECENT_REQUESTS); age++) {
        struct recent_request *recent = &stats->latest[(stats->count - age) % RECENT_REQUESTS];
        test_neighbours(stats, request, &recent->request);
        take_hint(request, &recent->request);
        if (take_hint(&recent->request, request))
            hinted[count++] = *recent;
    }
    stats->latest[stats->count++ % RECENT_REQUESTS] = (struct recent_request){*request, entry};
    return count;
}

static uint64_t draw(uint64_t *state, uint64_t choices)
{
    *state = scramble(*state + 1);
    return *state % choices;
}

/* A heuristic that was never tested is trusted half of the time. */
static bool is_trusted(const struct hit_rate *hit_rate, uint64_t *state)
{
    return draw(state, hit_rate->tests + 2) <= hit_rate->hits;
}

static uint64_t guess(const struct size_stats *stats, const struct request *request, uint64_t seed)
{
    static const struct site_stats none;
    const struct site_stats *site = ordmap_find(&stats->sites, request->stack);
    site = site ? site : &none;
    uint64_t state = scramble(seed) + request->hint_least + request->hint_most;
    bool is_hinted = request->hint_most && is_trusted(&site->neighbours, &state);
    uint64_t least = is_hinted ? request->hint_least : request->least;
    uint64_t most = is_hinted ? request->hint_most : request->most;

    /* Requests that got equal blocks are mostly equal, so they get equal draws. */
    state = scramble(seed) + most;
    bool has_unit = site->distinct >= SIZES_FOR_A_UNIT;
    uint64_t step = has_unit && most % site->unit <= most - least ? site->unit : BLOCK_GRAIN;
    uint64_t top = most / step * step;
    uint64_t size = top - draw(&state, (top - least) / step + 1) * step;
    uint64_t seen = seen_near(stats, request->stack, size, least, most);
    if (is_trusted(&site->repeats, &state) && seen)
        return seen;
    if (has_unit || draw(&state, 2))
        return size;
    seen = seen_near(stats, ANY_STACK, size, least, most);
    return seen ? seen : most;
}

uint64_t *guess_sizes(const struct size_stats *stats, const struct requests *requests,
                      const struct conf *conf, uint64_t seed)
{
    uint64_t *sizes = memory_zeroed((requests->list.count + 1) * sizeof *sizes);
    for (size_t i = 0; i < requests->list.count; i++) {
        const struct request *request = &requests->list.items[i];
        sizes[i] =
            conf_round_up(conf, is_exact(request) ? request->most : guess(stats, request, seed));
    }
    return sizes;
}

#include "tools/whatif/size_guess.h"

#include "trace/event.h"

enum { ANY_STACK = MAX_DEFINITIONS, SIZE_BITS = 42, SIZES_FOR_A_UNIT = 4 };

/* Most ranges are 1 MiB wide, so a clue is put to the test when it is this near. */
#define NEAR (SMALL_REQUEST / 2)

struct clue {
    uint64_t tests, successes;
};

struct site_habits {
    uint64_t unit, distinct; /* its sizes are mostly multiples of one row of a tensor */
    struct clue neighbours;  /* operators that follow each other mostly work on one shape */
    struct clue repeats;     /* a site mostly asks for what it has asked before */
};

void habits_init(struct habits *habits)
{
    *habits = (struct habits){.sites.item_size = sizeof(struct site_habits),
                              .sizes.item_size = sizeof(uint64_t)};
}

void habits_free(struct habits *habits)
{
    ordmap_clear(&habits->sites);
    ordmap_clear(&habits->sizes);
}

static uint64_t size_key(uint32_t stack, uint64_t size)
{
    return (uint64_t)stack << SIZE_BITS | size / BLOCK_GRAIN;
}

/* The stack's exact size from `size` up to `most`, or else down to `least`; or 0. */
static uint64_t seen_near(const struct habits *habits, uint32_t stack, uint64_t size,
                          uint64_t least, uint64_t most)
{
    struct place place = ordmap_seek(&habits->sizes, size_key(stack, size));
    const uint64_t *sides[] = {ordmap_after(&habits->sizes, place),
                               ordmap_before(&habits->sizes, place)};
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        if (sides[i] && *sides[i] >= size_key(stack, least) && *sides[i] <= size_key(stack, most))
            return (*sides[i] - size_key(stack, 0)) * BLOCK_GRAIN;
    return 0;
}

static void score(struct clue *clue, bool came_true)
{
    clue->tests++;
    clue->successes += came_true;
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

static void learn_size(struct habits *habits, uint32_t stack, uint64_t size)
{
    struct site_habits *site = ordmap_obtain(&habits->sites, stack);
    uint64_t seen = seen_near(habits, stack, size, size - NEAR, size + NEAR);
    if (seen)
        score(&site->repeats, seen == size);
    if (seen == size)
        return;
    site->distinct++;
    site->unit = common_divisor(site->unit, size);
    uint64_t own = size_key(stack, size), any = size_key(ANY_STACK, size);
    *(uint64_t *)ordmap_obtain(&habits->sizes, own) = own;
    *(uint64_t *)ordmap_obtain(&habits->sizes, any) = any;
}

static bool is_exact(const struct request *request)
{
    return request->least == request->most;
}

/* Returns whether the range that they share is the narrowest that `request` has been offered. */
static bool take_hint(struct request *request, const struct request *neighbour)
{
    uint64_t least = max_u64(request->least, neighbour->least);
    uint64_t most = min_u64(request->most, neighbour->most);
    if (is_exact(request) || least > most ||
        (request->hint_most && request->hint_most - request->hint_least <= most - least))
        return false;
    request->hint_least = least;
    request->hint_most = most;
    return true;
}

static void test_neighbours(struct habits *habits, const struct request *a, const struct request *b)
{
    if (!is_exact(a) || !is_exact(b) || a->most + NEAR < b->most || b->most + NEAR < a->most)
        return;
    const uint32_t stacks[] = {a->stack, b->stack};
    for (size_t i = 0; i < COUNT_OF(stacks); i++)
        score(&((struct site_habits *)ordmap_obtain(&habits->sites, stacks[i]))->neighbours,
              a->most == b->most);
}

size_t habits_learn(struct habits *habits, struct request *request, size_t move,
                    struct neighbour hinted[NEIGHBOURS])
{
    size_t count = 0;
    if (request->most <= SMALL_REQUEST)
        return 0;
    if (is_exact(request))
        learn_size(habits, request->stack, request->most);
    for (size_t age = 1; age <= min_u64(habits->count, NEIGHBOURS); age++) {
        struct neighbour *neighbour = &habits->latest[(habits->count - age) % NEIGHBOURS];
        test_neighbours(habits, request, &neighbour->request);
        take_hint(request, &neighbour->request);
        if (take_hint(&neighbour->request, request))
            hinted[count++] = *neighbour;
    }
    habits->latest[habits->count++ % NEIGHBOURS] = (struct neighbour){*request, move};
    return count;
}

static uint64_t draw(uint64_t *chance, uint64_t choices)
{
    *chance = scramble(*chance + 1);
    return *chance % choices;
}

/* An untested clue is followed half of the time. */
static bool follows(const struct clue *clue, uint64_t *chance)
{
    return draw(chance, clue->tests + 2) <= clue->successes;
}

static uint64_t guess(const struct habits *habits, const struct request *request, uint64_t seed)
{
    static const struct site_habits none;
    const struct site_habits *site = ordmap_find(&habits->sites, request->stack);
    site = site ? site : &none;
    uint64_t chance = scramble(seed) + request->hint_least + request->hint_most;
    bool is_hinted = request->hint_most && follows(&site->neighbours, &chance);
    uint64_t least = is_hinted ? request->hint_least : request->least;
    uint64_t most = is_hinted ? request->hint_most : request->most;

    /* Requests that got equal blocks are mostly equal, so they get equal draws. */
    chance = scramble(seed) + most;
    bool has_unit = site->distinct >= SIZES_FOR_A_UNIT;
    uint64_t step = has_unit && most % site->unit <= most - least ? site->unit : BLOCK_GRAIN;
    uint64_t top = most / step * step;
    uint64_t size = top - draw(&chance, (top - least) / step + 1) * step;
    uint64_t seen = seen_near(habits, request->stack, size, least, most);
    if (follows(&site->repeats, &chance) && seen)
        return seen;
    if (has_unit || draw(&chance, 2))
        return size;
    seen = seen_near(habits, ANY_STACK, size, least, most);
    return seen ? seen : most;
}

uint64_t *habits_guess(const struct habits *habits, const struct requests *requests,
                       const struct conf *conf, uint64_t seed)
{
    uint64_t *sizes = memory_zeroed((requests->list.count + 1) * sizeof *sizes);
    for (size_t i = 0; i < requests->list.count; i++) {
        const struct request *request = &requests->list.items[i];
        sizes[i] =
            conf_round_up(conf, is_exact(request) ? request->most : guess(habits, request, seed));
    }
    return sizes;
}

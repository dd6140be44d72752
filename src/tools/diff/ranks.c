/* Pairs the processes of two jobs, by rank. */
#include "tools/diff/process.h"

static uint64_t rank_of(const struct member *member)
{
    return known_or_zero(member->identity.rank);
}

static bool is_fuller(const struct member *member, const struct member *than)
{
    /* Adding one puts UNKNOWN lowest. */
    return !than || member->summary.peak_allocated + 1 > than->summary.peak_allocated + 1;
}

/* Nothing names the processes that share a rank, and they may start in any order, so they pair by
 * the order of their peaks. */
static int by_rank_and_peak(const void *left, const void *right)
{
    const struct member *a = *(const struct member *const *)left;
    const struct member *b = *(const struct member *const *)right;
    int order = compare_u64(rank_of(a), rank_of(b));
    order = order ? order : is_fuller(b, a) - is_fuller(a, b);
    return order ? order : (a > b) - (a < b);
}

struct rank_pairs ranks_pair(const struct job jobs[SIDES])
{
    struct rank_pairs ranks = {0};
    VEC(const struct member *) sorted[SIDES] = {0};
    const struct member *fullest = NULL;
    for (enum side side = BEFORE; side < SIDES; side++) {
        vec_each (member, &jobs[side].members)
            *vec_push(&sorted[side]) = member;
        vec_sort(&sorted[side], by_rank_and_peak);
    }
    vec_each (member, &sorted[BEFORE])
        fullest = is_fuller(*member, fullest) ? *member : fullest;

    bool are_single = sorted[BEFORE].count == 1 && sorted[AFTER].count == 1;
    size_t next = 0, count = sorted[BEFORE].count;
    const struct member **before = sorted[BEFORE].items;
    vec_each (after, &sorted[AFTER]) {
        while (!are_single && next < count && rank_of(before[next]) < rank_of(*after))
            *vec_push(&ranks.dropped) = before[next++];
        bool has_own = next < count && (are_single || rank_of(before[next]) == rank_of(*after));
        *vec_push(&ranks.pairs) =
            (struct member_pair){{has_own ? before[next++] : fullest, *after}, !has_own};
    }
    while (next < count)
        *vec_push(&ranks.dropped) = before[next++];
    for (enum side side = BEFORE; side < SIDES; side++)
        vec_free(&sorted[side]);
    return ranks;
}

void rank_pairs_free(struct rank_pairs *ranks)
{
    vec_free(&ranks->pairs);
    vec_free(&ranks->dropped);
}

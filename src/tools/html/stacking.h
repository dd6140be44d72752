/* One way to stack a timeline: the bytes of each key, such as a line or a module, in every row.
 * Which keys get a band shows only at the end, so all are kept until then, as changes. */
#pragma once

#include "base/bytes.h"

struct share {
    uint64_t now, last, peak; /* in the row at hand, in the one before, and in any */
};

struct stacking {
    VEC(struct share) shares; /* by key */
    VEC(uint32_t) present;    /* the keys with bytes in either of those two rows */
    struct buffer changes;    /* for each row, varints: (key + 1, bytes) for each change, then 0 */
};

static inline void stacking_add(struct stacking *stacking, uint32_t key, uint64_t bytes)
{
    struct share *share = vec_reach(&stacking->shares, key);
    if (!share->now && !share->last && bytes)
        *vec_push(&stacking->present) = key;
    share->now += bytes;
}

void stacking_end_row(struct stacking *stacking);

enum { BANDS = 10 };

/* The keys with the highest peaks, highest first. */
struct bands {
    size_t count;
    uint32_t keys[BANDS];
    uint64_t (*bytes)[BANDS + 1]; /* by row and band; the last is the sum of all other keys */
    bool has_others;
};

/* Frees the stacking. The caller frees `bytes`. */
struct bands stacking_finish(struct stacking *stacking, size_t rows);

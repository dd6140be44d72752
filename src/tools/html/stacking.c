#include "tools/html/stacking.h"

void stacking_end_row(struct stacking *stacking)
{
    size_t kept = 0;
    vec_each (key, &stacking->present) {
        struct share *share = &stacking->shares.items[*key];
        if (share->now != share->last) {
            buffer_varint(&stacking->changes, *key + (uint64_t)1);
            buffer_varint(&stacking->changes, share->now);
        }
        *share = (struct share){0, share->now, max_u64(share->peak, share->now)};
        if (share->last)
            stacking->present.items[kept++] = *key;
    }
    stacking->present.count = kept;
    buffer_varint(&stacking->changes, 0);
}

/* Clears the highest peak of any key, and returns that key; UNKNOWN if none is left. */
static uint64_t take_largest(struct stacking *stacking)
{
    struct share *largest = NULL;
    vec_each (share, &stacking->shares)
        if (share->peak > (largest ? largest->peak : 0))
            largest = share;
    if (!largest)
        return UNKNOWN;
    largest->peak = 0;
    return (uint64_t)(largest - stacking->shares.items);
}

struct bands stacking_finish(struct stacking *stacking, size_t rows)
{
    struct bands bands = {.bytes = memory_zeroed((rows + 1) * sizeof *bands.bytes)};
    AUTO_FREE struct {
        uint64_t bytes;
        size_t band;
    } *keys = memory_zeroed((stacking->shares.count + 1) * sizeof *keys);
    for (size_t key = 0; key < stacking->shares.count; key++)
        keys[key].band = BANDS;
    for (uint64_t key; bands.count < BANDS && (key = take_largest(stacking)) != UNKNOWN;) {
        keys[key].band = bands.count;
        bands.keys[bands.count++] = (uint32_t)key;
    }
    bands.has_others = take_largest(stacking) != UNKNOWN;

    uint64_t sums[BANDS + 1] = {0};
    struct cursor in = cursor_over(stacking->changes.items, stacking->changes.count);
    for (size_t row = 0; row < rows; row++) {
        for (uint64_t key; (key = cursor_varint(&in));) {
            uint64_t bytes = cursor_varint(&in);
            sums[keys[key - 1].band] += bytes - keys[key - 1].bytes;
            keys[key - 1].bytes = bytes;
        }
        memcpy(bands.bytes[row], sums, sizeof sums);
    }
    vec_free(&stacking->shares);
    vec_free(&stacking->present);
    vec_free(&stacking->changes);
    return bands;
}

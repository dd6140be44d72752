#include "tools/replay/repeats.h"

enum { SHORTEST_RUN = 4096, LONGEST_PERIOD = 1 << 20, TRIES_PER_ENTRY = 8 };

struct slot_set {
    VEC(uint64_t) words;
    size_t first_open; /* every word before this one is full */
};

static uint32_t take_lowest(struct slot_set *taken)
{
    while (*vec_reach(&taken->words, taken->first_open) == UINT64_MAX)
        taken->first_open++;
    uint64_t *word = &taken->words.items[taken->first_open];
    unsigned bit = (unsigned)__builtin_ctzll(~*word);
    *word |= (uint64_t)1 << bit;
    return (uint32_t)(taken->first_open * 64 + bit);
}

static void give_back(struct slot_set *taken, uint32_t slot)
{
    *vec_reach(&taken->words, slot / 64) &= ~((uint64_t)1 << slot % 64);
    taken->first_open = min_u64(taken->first_open, slot / 64);
}

/* With the lowest free slot for each block, equal steps get equal entries. */
static void renumber_slots(struct request_log *log)
{
    struct slot_set taken = {0};
    uint32_t *renamed = memory_zeroed((log->slot_count + 1) * sizeof *renamed);
    for (size_t slot = 0; slot < log->initial.blocks.count; slot++)
        renamed[slot] = take_lowest(&taken);
    vec_each (entry, &log->entries) {
        if (entry->kind == LOG_ALLOC || entry->kind == LOG_OPTIONAL_ALLOC)
            renamed[entry->slot] = take_lowest(&taken);
        else if (entry->kind == LOG_FREE)
            give_back(&taken, renamed[entry->slot]);
        else if (entry->kind != LOG_DEFER_FREE)
            continue;
        entry->slot = renamed[entry->slot] % MOST_SLOTS;
    }
    free(renamed);
    vec_free(&taken.words);
}

/* Readings come by the clock, and so at another place in every step. */
static void drop_idle_readings(struct request_log *log)
{
    const struct bounds *last = NULL;
    size_t kept = 0;
    for (size_t i = 0; i < log->entries.count; i++) {
        struct log_entry entry = log->entries.items[i];
        if (entry.kind == LOG_UNTRACED) {
            const struct bounds *bounds = &log->untraced.items[entry.operand];
            if (last && last->least == bounds->least && last->most == bounds->most)
                continue;
            last = bounds;
        }
        if (kept % ENTRIES_PER_TIMESTAMP == 0)
            log->timestamps.items[kept / ENTRIES_PER_TIMESTAMP] =
                log->timestamps.items[i / ENTRIES_PER_TIMESTAMP];
        log->entries.items[kept++] = entry;
    }
    log->entries.count = kept;
}

/* The shortest period up to `reach` with which the entries repeat from `start`; or no times. */
static struct repeat repeat_at(const struct request_log *log, size_t start, size_t reach)
{
    const struct log_entry *entries = log->entries.items + start;
    size_t count = log->entries.count - start, tries = 0;
    for (size_t period = 1; period <= min_u64(reach, count / 3) && tries < reach; period++) {
        size_t same = 0;
        while (period + same < count &&
               !memcmp(&entries[same], &entries[period + same], sizeof *entries))
            same++;
        if (same >= max_u64(2 * period, SHORTEST_RUN))
            return (struct repeat){start, period, same / period + 1};
        tries += same;
    }
    return (struct repeat){0};
}

void request_log_find_repeats(struct request_log *log)
{
    renumber_slots(log);
    drop_idle_readings(log);
    /* A search that fails looks twice as far next time, and moves on by a part of that. */
    for (size_t start = 2, reach = SHORTEST_RUN; start < log->entries.count;) {
        struct repeat repeat = repeat_at(log, start, reach);
        if (repeat.times)
            *vec_push(&log->repeats) = repeat;
        start += repeat.times ? repeat.period * repeat.times : reach / TRIES_PER_ENTRY;
        reach = repeat.times ? SHORTEST_RUN : min_u64(2 * reach, LONGEST_PERIOD);
    }
}

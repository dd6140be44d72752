#include "tools/fit/wrapped.h"

struct survivor {
    struct trial_block block;
    uint32_t slot, request;
    bool is_alive;
};

static int oldest_first(const void *left, const void *right)
{
    const struct survivor *a = left, *b = right;
    return a->block.born != b->block.born ? compare_u64(a->block.born, b->block.born)
                                          : compare_u64(a->slot, b->slot);
}

void trial_start_afresh(struct trial *trial, const struct trial_block *initial)
{
    struct request_log *log = &trial->log;
    AUTO_FREE VEC(struct survivor) survivors = {0};
    for (uint32_t slot = 0; slot < log->initial.blocks.count; slot++)
        *vec_push(&survivors) =
            (struct survivor){initial[slot], slot, log->initial.blocks.items[slot].request, true};
    initial_state_free(&log->initial);

    AUTO_FREE __typeof__(log->entries) entries = log->entries;
    AUTO_FREE __typeof__(trial->blocks) blocks = trial->blocks;
    log->entries = (__typeof__(entries)){0};
    trial->blocks = (__typeof__(blocks)){0};
    log->timestamps.count = 0;
    uint32_t first = trial->step_starts.items[1], next = 0;
    const struct log_entry *entry = entries.items;
    for (; entry->kind != LOG_ALLOC || next < first; entry++) {
        if (entry->kind == LOG_ALLOC)
            *vec_reach(&survivors, entry->slot) =
                (struct survivor){blocks.items[next++], entry->slot, entry->operand, true};
        else if (entry->kind == LOG_FREE)
            vec_reach(&survivors, entry->slot)->is_alive = false;
        else if (entry->kind != LOG_DEFER_FREE)
            request_log_add(log, 0, entry->kind, entry->slot, entry->operand);
    }
    vec_sort(&survivors, oldest_first);
    vec_each (survivor, &survivors) {
        if (survivor->is_alive) {
            request_log_add(log, 0, LOG_ALLOC, survivor->slot, survivor->request);
            *vec_push(&trial->blocks) = survivor->block;
        }
    }
    for (size_t step = 1; step < trial->step_starts.count; step++)
        trial->step_starts.items[step] += (uint32_t)trial->blocks.count - first;
    for (; entry < entries.items + entries.count; entry++)
        request_log_add(log, 0, entry->kind, entry->slot, entry->operand);
    for (; next < blocks.count; next++)
        *vec_push(&trial->blocks) = blocks.items[next];
}

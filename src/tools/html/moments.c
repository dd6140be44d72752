#include "tools/html/moments.h"

static uint64_t block_count(const struct row_blocks *blocks)
{
    const struct layout *layout = &blocks->layout;
    return layout->tensors.count + layout->segments.count + layout->direct.count;
}

static struct row *row_of(const struct moments *moments, const struct row_blocks *blocks)
{
    return &moments->track->rows.items[blocks->row];
}

static void swap(struct row_blocks *a, struct row_blocks *b)
{
    struct row_blocks old = *a;
    *a = *b;
    *b = old;
}

static bool fits(const struct moments *moments, const struct row_blocks *blocks, uint64_t limit)
{
    const struct block_history *history = &moments->track->blocks;
    return history->spans.count + block_count(blocks) <= limit ||
           history->spans.count + block_history_cost(history, blocks) <= limit;
}

static void store(struct moments *moments, const struct row_blocks *blocks)
{
    struct block_history *history = &moments->track->blocks;
    row_of(moments, blocks)->moment = block_history_add(history, blocks, moments->names);
    if (history->moments == 1)
        moments->first_records = history->spans.count;
}

static void store_fullest(struct moments *moments)
{
    if (moments->has_fullest && fits(moments, &moments->fullest, moments->most_records))
        store(moments, &moments->fullest);
    moments->has_fullest = false;
}

static void store_failed(struct moments *moments)
{
    if (moments->has_failed && !(row_of(moments, &moments->failed)->flags & TRACK_SUMMED))
        store(moments, &moments->failed);
    moments->has_failed = false;
}

bool moments_want(const struct moments *moments, const struct row *row, bool is_highest,
                  double progress)
{
    uint64_t allocated = row->totals.allocated;
    if (moments->has_fullest && allocated < row_of(moments, &moments->fullest)->totals.allocated)
        return false;
    /* Where time is short it goes to the stretches' highest rows, and a spike gets some always. */
    uint64_t allowed = (uint64_t)((0.05 + 0.95 * progress) * (double)moments->most_work);
    if (!is_highest)
        return moments->work + SAMPLES * moments->last_work <= allowed;
    return moments->work <= allowed ||
           (allocated / 9 > moments->last_allocated / 8 && moments->work / 2 <= allowed);
}

void moments_offer(struct moments *moments, struct row_blocks *blocks, uint64_t work,
                   double progress)
{
    moments->last_work = work + block_count(blocks) * WORK_TO_RECORD;
    moments->work += moments->last_work;
    moments->last_allocated = row_of(moments, blocks)->totals.allocated;
    swap(&moments->fullest, blocks);
    moments->has_fullest = true;
    uint64_t rest = minus_or_zero(moments->most_records, moments->first_records);
    if (moments->track->blocks.spans.count <=
        moments->first_records + (uint64_t)(progress * (double)rest))
        store_fullest(moments);
}

bool moments_require(struct moments *moments, struct row_blocks *blocks, bool awaits_holders)
{
    if (awaits_holders)
        store_failed(moments);
    bool has_room = fits(moments, blocks, moments->most_records + moments->most_records / 2);
    row_of(moments, blocks)->flags |= has_room ? 0 : TRACK_SUMMED;
    if (awaits_holders) {
        swap(&moments->failed, blocks);
        moments->has_failed = true;
    } else if (has_room) {
        store(moments, blocks);
    }
    return has_room;
}

void moments_add_summed(struct moments *moments, struct row *row, const struct profile *profile)
{
    row->moment = block_history_add_sites(&moments->track->blocks, profile, moments->names,
                                          moments->most_records / 32 + 1);
}

static bool has_holders(const struct failure *failure, const struct row *row)
{
    return failure && failure->profile.time == row->time && walk_has_run(failure->walk);
}

void moments_see_search(struct moments *moments, const struct model *model)
{
    struct row_blocks *failed = &moments->failed;
    struct row *row = moments->has_failed ? row_of(moments, failed) : NULL;
    if (!row || (!has_holders(model->first_failure, row) && !has_holders(model->last_failure, row)))
        return;
    const struct ordmap *live = model_table(model, TABLE_TENSORS);
    const block_list *blocks = row_blocks_allocated(failed);
    for (size_t i = 0; failed->kinds && failed->has_tensors && i < blocks->count; i++) {
        const struct block *block = &blocks->items[i];
        const struct block *found = ordmap_find(live, block->address);
        if (!found || found->role != ROLE_TENSOR || found->born != block->born)
            continue;
        row->kinds[failed->kinds[i]] -= block->size;
        failed->kinds[i] =
            kind_by_holder(model->catalog, failed->kinds[i], (uint32_t)found->holder, true);
        row->kinds[failed->kinds[i]] += block->size;
    }
    store_failed(moments);
}

void moments_flush(struct moments *moments)
{
    store_failed(moments);
    store_fullest(moments);
    row_blocks_free(&moments->failed);
    row_blocks_free(&moments->fullest);
}

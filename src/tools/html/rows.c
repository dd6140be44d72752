#include "tools/html/rows.h"

static struct row *begin_row(struct row_maker *maker, const struct device *device,
                             const struct watermark *watermark, uint64_t time)
{
    return track_add(maker->moments[device->index].track, watermark ? watermark->time : time,
                     watermark ? watermark->totals : device_totals(device));
}

static void gather(struct row_blocks *blocks, const struct row *row, const struct model *model,
                   const struct device *device, const struct watermark *watermark)
{
    layout_gather(&blocks->layout, model, device, watermark);
    blocks->row = row->order;
    blocks->has_tensors = device->has_tensors;
}

/* Adds a row of the stretch that the splitter has begun: the device at `watermark`, or with NULL as
 * it is. */
static struct row *add_row(struct row_maker *maker, const struct model *model,
                           const struct device *device, const struct watermark *watermark,
                           uint64_t time)
{
    struct splitter *splitter = &maker->splitter;
    struct moments *moments = &maker->moments[device->index];
    struct row *row = begin_row(maker, device, watermark, time);
    bool is_highest = row->totals.allocated >= device->watermarks[WATERMARK_HIGH].totals.allocated;
    uint64_t before = splitter->work;
    if (moments_want(moments, row, is_highest, maker->progress)) {
        gather(&maker->blocks, row, model, device, watermark);
        splitter_split_blocks(splitter, moments->track, &maker->blocks);
        /* Gathering passes the tensors of every device. */
        uint64_t gathering = model_block_count(model, TABLE_TENSORS) * WORK_TO_PASS;
        moments_offer(moments, &maker->blocks, gathering + splitter->work - before,
                      maker->progress);
    } else {
        splitter_split(splitter, moments->track, watermark);
    }
    maker->row_work += (splitter->work - before) / 16 - maker->row_work / 16;
    return row;
}

static bool have_same_places(const block_list *a, const block_list *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->items[i].address != b->items[i].address || a->items[i].size != b->items[i].size)
            return false;
    return a->count == b->count;
}

/* A report judges the peak's uses by all that the trace shows up to its end. The final model's own
 * blocks for the peak may come from a checkpoint that had no room for them all. */
static void judge_peak(struct row_maker *maker, const struct row *row, uint16_t index)
{
    const struct device *device = maker->final->devices[index];
    const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
    struct row_blocks *blocks = &maker->blocks;
    CLEANUP(row_blocks_free) struct row_blocks final = {0};
    gather(&final, row, maker->final, device, peak);
    splitter_begin(&maker->splitter, maker->final, device, peak, peak->time);
    bool is_same = have_same_places(row_blocks_allocated(&final), row_blocks_allocated(blocks));
    splitter_judge(&maker->splitter, is_same ? &final : blocks, NULL, false);
    if (is_same) {
        uint8_t *old = blocks->kinds;
        blocks->kinds = final.kinds;
        final.kinds = old;
    }
}

/* A trace may have lost the event that announces the search. */
static bool awaits_search(const struct row_maker *maker, const struct failure *failure)
{
    return failure->walk == WALK_AWAITED ||
           (failure->walk == WALK_NONE && maker->final->walk.state != WALK_NONE);
}

static struct row *add_flagged_row(struct row_maker *maker, const struct model *model,
                                   const struct device *device, const struct watermark *watermark,
                                   uint64_t time, unsigned flags)
{
    struct moments *moments = &maker->moments[device->index];
    const struct failure *failure = flags & TRACK_OOM ? newest_failure(model) : NULL;
    struct row *row = begin_row(maker, device, watermark, time);
    row->flags = flags;
    gather(&maker->blocks, row, model, device, watermark);
    if (flags & TRACK_PEAK) {
        judge_peak(maker, row, device->index);
    } else {
        splitter_begin(&maker->splitter, model, device, NULL, time);
        splitter_judge(&maker->splitter, &maker->blocks, failure, true);
    }
    splitter_sum_blocks(&maker->splitter, moments->track, &maker->blocks);
    if (!moments_require(moments, &maker->blocks, failure && awaits_search(maker, failure))) {
        CLEANUP(profile_free) struct profile profile;
        profile_take(&profile, model, device, watermark);
        moments_add_summed(moments, row, &profile);
    }
    return row;
}

static void add_watermark(struct row_maker *maker, const struct model *model,
                          const struct device *device, const struct watermark *watermark)
{
    const struct watermark *peak =
        &maker->final->devices[device->index]->watermarks[WATERMARK_PEAK];
    if (maker->has_peak[device->index] || watermark->time != peak->time ||
        watermark->totals.allocated != peak->totals.allocated) {
        add_row(maker, model, device, watermark, watermark->time);
        return;
    }
    maker->has_peak[device->index] = true;
    add_flagged_row(maker, model, device, watermark, watermark->time, TRACK_PEAK);
    splitter_begin(&maker->splitter, model, device, watermark, watermark->time);
}

static int earliest_first(const void *left, const void *right)
{
    const struct watermark *const *a = left, *const *b = right;
    return compare_u64((*a)->serial, (*b)->serial);
}

void rows_add_extremes(struct row_maker *maker, const struct model *model,
                       const struct device *device)
{
    const struct watermark *extremes[WATERMARK_PEAK];
    for (size_t i = 0; i < COUNT_OF(extremes); i++)
        extremes[i] = &device->watermarks[i];
    qsort(extremes, COUNT_OF(extremes), sizeof(const struct watermark *), earliest_first);
    const struct watermark *last = extremes[0];
    splitter_begin(&maker->splitter, model, device, last, last->time);
    add_watermark(maker, model, device, last);
    for (size_t i = 1; i < COUNT_OF(extremes); i++)
        if (extremes[i]->serial > last->serial)
            add_watermark(maker, model, device, last = extremes[i]);
    struct totals now = device_totals(device);
    if (last->time != device->changed || memcmp(&last->totals, &now, sizeof now) != 0)
        add_row(maker, model, device, NULL, device->changed);
}

struct row *rows_add_current(struct row_maker *maker, const struct model *model,
                             const struct device *device, uint64_t time, unsigned flags)
{
    if (flags)
        return add_flagged_row(maker, model, device, NULL, time, flags);
    splitter_begin(&maker->splitter, model, device, NULL, time);
    return add_row(maker, model, device, NULL, time);
}

struct row *rows_add_coarse(struct row_maker *maker, uint16_t device, const struct sample *sample)
{
    struct track *track = maker->moments[device].track;
    struct totals totals = {.allocated = sample->allocated,
                            .reserved = sample->reserved,
                            .stranded = sample->stranded,
                            .other = UNKNOWN};
    struct row *row = track_add(track, sample->time, totals);
    row->flags = TRACK_COARSE;
    track_end_row(track);
    return row;
}

/* Of an OOM that the ring has lost, a trace keeps the totals; of the first and last, the sites. */
static void add_lost_failure(struct row_maker *maker, const struct failure_point *point)
{
    const struct model *final = maker->final;
    struct track *track = maker->moments[point->device].track;
    vec_each (row, &track->rows)
        if (row->flags & TRACK_OOM && row->time == point->sample.time)
            return;
    struct row *row = rows_add_coarse(maker, point->device, &point->sample);
    row->flags |= TRACK_OOM;
    const struct failure *kept[] = {final->first_failure, final->last_failure};
    for (size_t i = 0; i < COUNT_OF(kept) && row->moment == UNKNOWN; i++) {
        if (!kept[i] || kept[i]->profile.time != row->time ||
            kept[i]->profile.device != point->device)
            continue;
        row->totals = kept[i]->profile.totals;
        row->requested = failure_request(kept[i]);
        moments_add_summed(&maker->moments[point->device], row, &kept[i]->profile);
    }
}

uint64_t rows_finish(struct row_maker *maker, unsigned end_flags)
{
    const struct model *final = maker->final;
    uint64_t work = 0;
    devices_each (device, final) {
        const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
        moments_flush(&maker->moments[device->index]);
        work += maker->moments[device->index].work;
        if (!maker->has_peak[device->index])
            add_flagged_row(maker, final, device, peak, peak->time, TRACK_PEAK);
    }
    vec_each (point, &final->failure_points)
        add_lost_failure(maker, point);
    devices_each (device, final)
        add_flagged_row(maker, final, device, NULL, final->time, end_flags);
    row_blocks_free(&maker->blocks);
    splitter_free(&maker->splitter);
    return work + maker->splitter.work;
}

/* Measures how a device's memory moves from step to step. */
#include "tools/top/top.h"

/* The first steps build the gradients and the optimizer's state. */
enum { WARM_UP_STEPS = 2, PARTS = 3, SHORTEST_PART = 2 };

static uint64_t lowest_floor(const struct series *series, uint64_t first, uint64_t count)
{
    uint64_t lowest = UINT64_MAX, stride = count > RECENT_STEPS ? max_u64(series->stride, 1) : 1;
    for (uint64_t at = 0; at < count; at += stride)
        lowest = min_u64(lowest, series_step(series, first + at).floor);
    return lowest;
}

/* Compares the lowest floors of three equal parts of the last `steps`. They must move the same way
 * twice, so that a single jump is no trend. */
static struct trend measure(const struct series *series, uint64_t steps)
{
    uint64_t part = steps / PARTS, first = series->count + 1 - PARTS * part, floors[PARTS];
    struct trend trend = {
        true, series->kind == STEPS_TIME, 0, 0, first, first + part, first + 2 * part};
    for (size_t i = 0; i < PARTS; i++)
        floors[i] = lowest_floor(series, first + i * part, part);
    uint64_t from = series_step(series, first).start, to = series_step(series, trend.last).start;
    if (compare_u64(floors[0], floors[1]) != compare_u64(floors[1], floors[2]) || to <= from)
        return trend;
    double change = (double)floors[2] - (double)floors[0];
    trend.per_step = change / (double)(2 * part);
    trend.per_second = change * 1e6 / (double)(to - from);
    return trend;
}

struct trend trend_of(const struct series *series)
{
    if (series->count < WARM_UP_STEPS + PARTS * SHORTEST_PART)
        return (struct trend){0};
    uint64_t settled = series->count - WARM_UP_STEPS;
    struct trend recent = measure(series, min_u64(settled, RECENT_STEPS));
    /* What leaks only now and then, as at each evaluation, shows over the later half of the run. */
    bool has_more = settled / 2 > (uint64_t)PARTS * RECENT_STEPS;
    return recent.per_step == 0 && has_more ? measure(series, settled / 2) : recent;
}

uint64_t trend_recent_peak(const struct device *device)
{
    const struct series *series = main_series(device->steps.series);
    uint64_t peak = max_u64(device->steps.peak, series->current.peak);
    if (series->kind == STEPS_NONE)
        return device->watermarks[WATERMARK_PEAK].totals.allocated;
    for (size_t i = 0; i < min_u64(series->count, RECENT_STEPS); i++)
        peak = max_u64(peak, series->recent[i].peak);
    return max_u64(peak, device_totals(device).allocated);
}

site_list trend_sites(const struct trend *trend, const struct model *model,
                      const struct device *device)
{
    const struct series *series = main_series(device->steps.series);
    uint64_t from = series_step(series, trend->first).start,
             middle = series_step(series, trend->middle).start,
             to = series_step(series, trend->last).start;
    CLEANUP(layout_free) struct layout layout = {0};
    site_list sites = {0};
    layout_gather(&layout, model, device, NULL);
    vec_each (block, device->has_tensors ? &layout.tensors : &layout.direct)
        if (block->born >= from && block->born < to && !(block->flags & BLOCK_FOLDED))
            *vec_push(&sites) =
                (struct site){block->stack, (int64_t)block->size, 1,          block->size,
                              block->size,  block->born,          block->born};
    sites_normalize(&sites);
    size_t kept = 0;
    vec_each (site, &sites)
        if (site->oldest < middle && site->newest >= middle)
            sites.items[kept++] = *site;
    sites.count = kept;
    return sites;
}

#include "tools/top/trend.h"

/* The first steps build the gradients and the optimizer's state. */
enum { WARM_UP_STEPS = 2, PARTS = 3, SHORTEST_PART = 2 };

static uint64_t lowest_floor(const struct cadence *cadence, uint64_t first, uint64_t count)
{
    uint64_t lowest = UINT64_MAX, stride = count > RECENT_STEPS ? max_u64(cadence->stride, 1) : 1;
    for (uint64_t at = 0; at < count; at += stride)
        lowest = min_u64(lowest, cadence_step(cadence, first + at).floor);
    return lowest;
}

/* Over the last `steps`, in three parts. A jump moves the floor once, and a trend both times. */
static struct trend measure(const struct cadence *cadence, uint64_t steps)
{
    uint64_t part = steps / PARTS, first = cadence->count + 1 - PARTS * part, floors[PARTS];
    struct trend trend = {
        true, cadence->kind == CADENCE_TIME, 0, 0, first, first + part, first + 2 * part};
    for (size_t i = 0; i < PARTS; i++)
        floors[i] = lowest_floor(cadence, first + i * part, part);
    uint64_t from = cadence_step(cadence, first).start,
             to = cadence_step(cadence, trend.last).start;
    if (compare_u64(floors[0], floors[1]) != compare_u64(floors[1], floors[2]) || to <= from)
        return trend;
    double change = (double)floors[2] - (double)floors[0];
    trend.per_step = change / (double)(2 * part);
    trend.per_second = change * 1e6 / (double)(to - from);
    return trend;
}

struct trend trend_of(const struct cadence *cadence)
{
    if (cadence->count < WARM_UP_STEPS + PARTS * SHORTEST_PART)
        return (struct trend){0};
    uint64_t settled = cadence->count - WARM_UP_STEPS;
    struct trend recent = measure(cadence, min_u64(settled, RECENT_STEPS));
    /* What leaks only now and then, as at each evaluation, shows over the later half of the run. */
    bool has_more = settled / 2 > (uint64_t)PARTS * RECENT_STEPS;
    return recent.per_step == 0 && has_more ? measure(cadence, settled / 2) : recent;
}

uint64_t trend_recent_peak(const struct device *device)
{
    const struct cadence *cadence = main_cadence(device->steps.cadences);
    uint64_t peak = max_u64(device->steps.peak, cadence->current.peak);
    if (cadence->kind == CADENCE_NONE)
        return device->marks[MARK_PEAK].totals.allocated;
    for (size_t i = 0; i < min_u64(cadence->count, RECENT_STEPS); i++)
        peak = max_u64(peak, cadence->recent[i].peak);
    return max_u64(peak, device_totals(device).allocated);
}

site_list trend_sites(const struct trend *trend, const struct model *model,
                      const struct device *device)
{
    const struct cadence *cadence = main_cadence(device->steps.cadences);
    uint64_t from = cadence_step(cadence, trend->first).start,
             middle = cadence_step(cadence, trend->middle).start,
             to = cadence_step(cadence, trend->last).start;
    struct layout layout = {0};
    site_list sites = {0};
    layout_gather(&layout, model, device, NULL);
    vec_each (block, device->has_tensors ? &layout.tensors : &layout.direct)
        if (block->born >= from && block->born < to && !(block->flags & BLOCK_FOLDED))
            *vec_push(&sites) =
                (struct site){block->stack, (int64_t)block->size, 1,          block->size,
                              block->size,  block->born,          block->born};
    layout_free(&layout);
    sites_normalize(&sites);
    size_t kept = 0;
    vec_each (site, &sites)
        if (site->oldest < middle && site->newest >= middle)
            sites.items[kept++] = *site;
    sites.count = kept;
    return sites;
}

#include "core/steps/series.h"

void cadence_restart(struct cadence *cadence, enum cadence_kind kind, struct step_levels first)
{
    cadence->kind = kind;
    cadence->count = cadence->stretches.count = 0;
    cadence->current = first;
    cadence->stride = 1;
    cadence->runs_model = cadence->repeats = false;
    cadence->anchor = 0;
}

static void halve(struct cadence *cadence)
{
    struct step_levels *stretches = cadence->stretches.items;
    for (size_t i = 0; i < cadence->stretches.count; i++) {
        if (i % 2)
            step_widen(&stretches[i / 2], stretches[i].floor, stretches[i].peak);
        else
            stretches[i / 2] = stretches[i];
    }
    cadence->stretches.count = (cadence->stretches.count + 1) / 2;
    cadence->stride *= 2;
}

void cadence_thin(struct cadence *cadence, size_t limit)
{
    while (cadence->stretches.count > limit)
        halve(cadence);
}

void cadence_advance(struct cadence *cadence, struct step_levels next, size_t limit)
{
    struct step_levels done = cadence->current;
    if (cadence->count / cadence->stride < cadence->stretches.count)
        step_widen(&cadence->stretches.items[cadence->stretches.count - 1], done.floor, done.peak);
    else
        *vec_push(&cadence->stretches) = done;
    cadence_thin(cadence, limit);
    cadence->recent[cadence->count++ % RECENT_STEPS] = done;
    cadence->current = next;
}

void cadence_copy(struct cadence *copy, const struct cadence *cadence)
{
    *copy = *cadence;
    copy->stretches = (__typeof__(copy->stretches)){0};
    vec_each (stretch, &cadence->stretches)
        *vec_push(&copy->stretches) = *stretch;
}

struct step_levels cadence_step(const struct cadence *cadence, uint64_t number)
{
    if (number > cadence->count)
        return cadence->current;
    uint64_t index = number ? number - 1 : 0;
    if (cadence->count - index <= RECENT_STEPS)
        return cadence->recent[index % RECENT_STEPS];
    return cadence->stretches.items[index / cadence->stride];
}

/* The first step of the last stretch that had begun by `time`, or 0. */
static uint64_t locate_stretch(const struct cadence *cadence, uint64_t time)
{
    size_t low = 0, high = cadence->stretches.count; /* how many had begun is between them */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (cadence->stretches.items[middle].start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (low - 1) * cadence->stride + 1 : 0;
}

uint64_t cadence_locate(const struct cadence *cadence, uint64_t time)
{
    if (cadence->kind == CADENCE_NONE)
        return 0;
    uint64_t low = minus_or_zero(cadence->count, RECENT_STEPS) + 1, high = cadence->count + 1;
    if (time < cadence_step(cadence, low).start)
        return low > 1 ? locate_stretch(cadence, time) : 0;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (cadence_step(cadence, middle).start <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct step_levels cadence_since(const struct cadence *cadence, uint64_t time)
{
    struct step_levels levels = {time, cadence->current.floor, cadence->current.peak};
    const struct step_levels *stretches = cadence->stretches.items;
    uint64_t first = max_u64(cadence_locate(cadence, time), 1);
    if (first <= cadence->count)
        for (size_t i = (first - 1) / cadence->stride; i < cadence->stretches.count; i++)
            step_widen(&levels, stretches[i].floor, stretches[i].peak);
    return levels;
}

struct step_levels cadence_usual(const struct cadence *cadence)
{
    uint64_t floors[RECENT_STEPS], peaks[RECENT_STEPS];
    size_t count = min_u64(cadence->count, RECENT_STEPS);
    for (size_t i = 0; i < count; i++) {
        floors[i] = cadence->recent[i].floor;
        peaks[i] = cadence->recent[i].peak;
    }
    return (struct step_levels){0, median_of(floors, count), median_of(peaks, count)};
}

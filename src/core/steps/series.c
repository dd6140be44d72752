#include "core/steps/series.h"

void series_restart(struct series *series, enum series_kind kind, struct step_levels first)
{
    series->kind = kind;
    series->count = series->stretches.count = 0;
    series->current = first;
    series->stride = 1;
    series->runs_model = series->repeats = false;
    series->anchor = 0;
}

static void halve(struct series *series)
{
    struct step_levels *stretches = series->stretches.items;
    for (size_t i = 0; i < series->stretches.count; i++) {
        if (i % 2)
            step_widen(&stretches[i / 2], stretches[i].floor, stretches[i].peak);
        else
            stretches[i / 2] = stretches[i];
    }
    series->stretches.count = (series->stretches.count + 1) / 2;
    series->stride *= 2;
}

void series_thin(struct series *series, size_t limit)
{
    while (series->stretches.count > limit)
        halve(series);
}

void series_advance(struct series *series, struct step_levels next, size_t limit)
{
    struct step_levels done = series->current;
    if (series->count / series->stride < series->stretches.count)
        step_widen(&series->stretches.items[series->stretches.count - 1], done.floor, done.peak);
    else
        *vec_push(&series->stretches) = done;
    series_thin(series, limit);
    series->recent[series->count++ % RECENT_STEPS] = done;
    series->current = next;
}

void series_copy(struct series *copy, const struct series *series)
{
    *copy = *series;
    copy->stretches = (__typeof__(copy->stretches)){0};
    vec_each (stretch, &series->stretches)
        *vec_push(&copy->stretches) = *stretch;
}

struct step_levels series_step(const struct series *series, uint64_t number)
{
    if (number > series->count)
        return series->current;
    uint64_t index = number ? number - 1 : 0;
    if (series->count - index <= RECENT_STEPS)
        return series->recent[index % RECENT_STEPS];
    ASSERT(index / series->stride < series->stretches.count);
    return series->stretches.items[index / series->stride];
}

/* The first step of the last stretch that had begun by `time`, or 0. */
static uint64_t locate_stretch(const struct series *series, uint64_t time)
{
    size_t low = 0, high = series->stretches.count; /* how many had begun is between them */
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (series->stretches.items[middle].start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (low - 1) * series->stride + 1 : 0;
}

uint64_t series_locate(const struct series *series, uint64_t time)
{
    if (series->kind == STEPS_NONE)
        return 0;
    uint64_t low = minus_or_zero(series->count, RECENT_STEPS) + 1, high = series->count + 1;
    if (time < series_step(series, low).start)
        return low > 1 ? locate_stretch(series, time) : 0;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (series_step(series, middle).start <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct step_levels series_since(const struct series *series, uint64_t time)
{
    struct step_levels levels = {time, series->current.floor, series->current.peak};
    const struct step_levels *stretches = series->stretches.items;
    uint64_t first = max_u64(series_locate(series, time), 1);
    if (first <= series->count)
        for (size_t i = (first - 1) / series->stride; i < series->stretches.count; i++)
            step_widen(&levels, stretches[i].floor, stretches[i].peak);
    return levels;
}

uint64_t series_usual_peak(const struct series *series)
{
    uint64_t peaks[RECENT_STEPS];
    size_t count = min_u64(series->count, RECENT_STEPS);
    for (size_t i = 0; i < count; i++)
        peaks[i] = series->recent[i].peak;
    return median_of(peaks, count);
}

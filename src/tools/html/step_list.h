/* A device's steps. Its model keeps only a few long stretches of them, so those that the ring still
 * holds are collected again as the trace is read, as finely as the page has room for. */
#pragma once

#include "core/model/model.h"
#include "tools/html/pack.h"

struct step_list {
    struct series own; /* its step 1 is the device's step `skipped` + 1 */
    uint64_t skipped;
    size_t limit; /* of stretches */
};

void step_list_catch_up(struct step_list *list, const struct series *series);

/* Call it before the device has finished more than RECENT_STEPS since the last call. */
static inline void step_list_follow(struct step_list *list, const struct device *device)
{
    const struct series *series = &device->steps.series[SERIES_OUTER];
    if (series->current.start != list->own.current.start || series->kind != list->own.kind ||
        series->count != list->skipped + list->own.count)
        step_list_catch_up(list, series);
}

/* `device` is as the trace ends. Frees the list. Gives NULL if there are no steps. */
json_t *step_list_encode(struct step_list *list, const struct device *device, struct buffer *data);

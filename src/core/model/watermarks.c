/* Keeps the peak, and the extremes of the timeline's open interval, without copying the live set:
 * moving a mark only empties its graves. */
#include "core/model/rules.h"

void marks_add_grave(struct device *device, const struct block *block)
{
    for (size_t i = device->interval_open ? 0 : MARK_PEAK; i < MARKS; i++)
        if (block->serial <= device->marks[i].serial)
            *vec_push(&device->marks[i].graves) = *block;
}

static void move_mark(struct mark *mark, const struct model *model, const struct totals *totals)
{
    mark->serial = model->serial;
    mark->time = model->time;
    mark->totals = *totals;
    mark->graves.count = 0;
}

void marks_move(struct model *model, struct device *device)
{
    struct totals now = device_totals(device);
    struct mark *marks = device->marks;
    bool opening = !device->interval_open;
    device->interval_open = true;
    device->newest_mark = model->serial;
    if (now.reserved > device->peak_reserved) {
        device->peak_reserved = now.reserved;
        if (device_exceeds_capacity(model, device))
            model->coverage.troubles |= 1 << TROUBLE_OVER_CAPACITY;
    }
    if (now.allocated > marks[MARK_PEAK].totals.allocated || !marks[MARK_PEAK].serial)
        move_mark(&marks[MARK_PEAK], model, &now);
    if (opening || now.allocated > marks[MARK_HIGH].totals.allocated)
        move_mark(&marks[MARK_HIGH], model, &now);
    if (opening || now.allocated < marks[MARK_LOW].totals.allocated)
        move_mark(&marks[MARK_LOW], model, &now);
    if (opening || now.reserved > marks[MARK_RESERVED].totals.reserved)
        move_mark(&marks[MARK_RESERVED], model, &now);
}

void marks_forget(struct device *device)
{
    for (size_t i = 0; i < MARKS; i++) {
        vec_free(&device->marks[i].graves);
        device->marks[i] = (struct mark){0};
    }
    vec_free(&device->intervals);
    device->interval_open = false;
    device->peak_reserved = 0;
}

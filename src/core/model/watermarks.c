/* Keeps the peak, and the extremes of the timeline's open interval, without copying the live set:
 * a watermark remembers only the blocks that were freed after it. */
#include "core/model/rules.h"

void watermarks_keep_freed(struct device *device, const struct block *block)
{
    for (size_t i = device->interval_open ? 0 : WATERMARK_PEAK; i < WATERMARKS; i++)
        if (block->serial <= device->watermarks[i].serial)
            *vec_push(&device->watermarks[i].freed_since) = *block;
}

static void move_watermark(struct watermark *watermark, const struct model *model,
                           const struct totals *totals)
{
    watermark->serial = model->serial;
    watermark->time = model->time;
    watermark->totals = *totals;
    watermark->freed_since.count = 0;
}

void watermarks_move(struct model *model, struct device *device)
{
    struct totals now = device_totals(device);
    struct watermark *watermarks = device->watermarks;
    bool opening = !device->interval_open;
    device->interval_open = true;
    device->newest_watermark = model->serial;
    if (now.reserved > device->peak_reserved) {
        device->peak_reserved = now.reserved;
        if (device_exceeds_capacity(model, device))
            model->coverage.troubles |= 1 << TROUBLE_OVER_CAPACITY;
    }
    if (now.allocated > watermarks[WATERMARK_PEAK].totals.allocated ||
        !watermarks[WATERMARK_PEAK].serial)
        move_watermark(&watermarks[WATERMARK_PEAK], model, &now);
    if (opening || now.allocated > watermarks[WATERMARK_HIGH].totals.allocated)
        move_watermark(&watermarks[WATERMARK_HIGH], model, &now);
    if (opening || now.allocated < watermarks[WATERMARK_LOW].totals.allocated)
        move_watermark(&watermarks[WATERMARK_LOW], model, &now);
    if (opening || now.reserved > watermarks[WATERMARK_RESERVED].totals.reserved)
        move_watermark(&watermarks[WATERMARK_RESERVED], model, &now);
}

void watermarks_forget(struct device *device)
{
    for (size_t i = 0; i < WATERMARKS; i++) {
        vec_free(&device->watermarks[i].freed_since);
        device->watermarks[i] = (struct watermark){0};
    }
    vec_free(&device->intervals);
    device->interval_open = false;
    device->peak_reserved = 0;
}

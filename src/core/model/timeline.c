#include "core/model/timeline.h"

#include "core/model/layout.h"

static struct sample sample_of(const struct device *device, const struct watermark *watermark)
{
    struct totals totals = watermark ? watermark->totals : device_totals(device);
    return (struct sample){watermark ? watermark->time : device->changed, totals.allocated,
                           totals.reserved, totals.stranded, UNKNOWN};
}

struct sample timeline_sample(const struct model *model, const struct device *device,
                              const struct watermark *watermark)
{
    CLEANUP(layout_free) struct layout layout = {0};
    struct sample sample = sample_of(device, watermark);
    if (sample.stranded != UNKNOWN) {
        layout_gather(&layout, model, device, watermark);
        sample.largest_hole = layout_largest_hole(&layout);
    }
    return sample;
}

static struct interval close_interval(struct model *model, struct device *device)
{
    CLEANUP(layout_free) struct layout layout = {0};
    struct interval interval;
    uint64_t quiet_hole = layout_largest_quiet_hole(model, device);
    for (size_t i = 0; i < SAMPLES; i++) {
        const struct watermark *watermark = i == SAMPLE_LAST ? NULL : &device->watermarks[i];
        struct sample *sample = &interval.samples[i];
        size_t same = 0;
        while (same < i && (!watermark || device->watermarks[same].serial != watermark->serial))
            same++;
        *sample = same < i ? interval.samples[same] : sample_of(device, watermark);
        if (same == i && sample->stranded != UNKNOWN) {
            layout_gather_changing(&layout, model, device, watermark);
            sample->largest_hole = max_u64(quiet_hole, layout_largest_hole(&layout));
        }
    }
    layout_settle(model, device);
    device->interval_open = false;
    return interval;
}

/* Merges `later` into `earlier` if both lie in one stretch of `width`. */
static bool merge(struct interval *earlier, const struct interval *later, uint64_t width)
{
    struct sample *kept = earlier->samples;
    const struct sample *next = later->samples;
    if (kept[SAMPLE_LAST].time / width != next[SAMPLE_LAST].time / width)
        return false;
    if (next[WATERMARK_HIGH].allocated > kept[WATERMARK_HIGH].allocated)
        kept[WATERMARK_HIGH] = next[WATERMARK_HIGH];
    if (next[WATERMARK_LOW].allocated < kept[WATERMARK_LOW].allocated)
        kept[WATERMARK_LOW] = next[WATERMARK_LOW];
    if (next[WATERMARK_RESERVED].reserved > kept[WATERMARK_RESERVED].reserved)
        kept[WATERMARK_RESERVED] = next[WATERMARK_RESERVED];
    kept[SAMPLE_LAST] = next[SAMPLE_LAST];
    return true;
}

static void append(struct device *device, struct interval interval, uint64_t width)
{
    size_t count = device->intervals.count;
    if (!count || !merge(&device->intervals.items[count - 1], &interval, width))
        *vec_push(&device->intervals) = interval;
}

static void widen(struct model *model)
{
    model->interval_width *= 2;
    devices_each (device, model) {
        size_t count = device->intervals.count;
        device->intervals.count = 0;
        for (size_t i = 0; i < count; i++)
            append(device, device->intervals.items[i], model->interval_width);
    }
}

static void widen_to_fit(struct model *model, const struct device *device)
{
    while (device->intervals.count > model->interval_limit && model->interval_width < INT64_MAX)
        widen(model);
}

void timeline_advance(struct model *model, uint64_t time)
{
    uint64_t blocks =
        model_table(model, TABLE_TENSORS)->count + model->tables[TABLE_SEGMENTS].count;
    devices_each (device, model) {
        if (device->interval_open)
            append(device, close_interval(model, device), model->interval_width);
        widen_to_fit(model, device);
    }
    /* Closing an interval may visit every block, so it lasts at least a microsecond for each. */
    model->interval_end =
        max_u64((time / model->interval_width + 1) * model->interval_width, time + blocks);
}

void timeline_forget(struct model *model)
{
    devices_each (device, model)
        device->intervals.count = 0;
}

void timeline_refine(struct model *model, size_t limit, uint64_t span)
{
    model->interval_limit = limit;
    model->interval_end = 0;
    for (model->interval_width = 1; limit && model->interval_width < span / limit;)
        model->interval_width *= 2;
}

void timeline_restart(struct model *model, size_t limit, uint64_t width)
{
    timeline_forget(model);
    model->interval_limit = limit;
    model->interval_width = width;
    model->interval_end = 0;
}

void timeline_prepend(struct model *model, struct model *earlier)
{
    timeline_advance(earlier, earlier->time);
    model->interval_width = max_u64(model->interval_width, earlier->interval_width);
    devices_each (device, model) {
        const struct device *before = earlier->devices[device->index];
        AUTO_FREE __typeof__(device->intervals) own = device->intervals;
        device->intervals = (__typeof__(own)){0};
        for (size_t i = 0; before && i < before->intervals.count; i++)
            append(device, before->intervals.items[i], model->interval_width);
        vec_each (interval, &own)
            append(device, *interval, model->interval_width);
    }
    devices_each (device, model)
        widen_to_fit(model, device);
}

void timeline_suspend(struct model *model)
{
    model->interval_end = UINT64_MAX;
}

void timeline_drop_open(struct model *model)
{
    devices_each (device, model)
        device->interval_open = false;
}

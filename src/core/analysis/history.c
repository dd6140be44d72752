#include "core/analysis/history.h"

#include "core/model/timeline.h"

static void add_row(struct history *history, uint16_t device, struct sample sample,
                    enum row_kind kind)
{
    struct history_row row = {sample, history->rows.count, device, kind};
    *vec_push(&history->rows) = row;
}

/* An interval's extremes in the order that ends at its last sample, each state once. */
static void add_interval(struct history *history, uint16_t device, const struct interval *interval)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        bool repeats = false;
        for (size_t later = i + 1; later < SAMPLES; later++)
            repeats |=
                !memcmp(&interval->samples[i], &interval->samples[later], sizeof(struct sample));
        if (!repeats && interval->samples[i].time >= history->next_time)
            add_row(history, device, interval->samples[i], ROW_PLAIN);
    }
}

void history_take(struct history *history, struct model *model)
{
    timeline_advance(model, model->time);
    devices_each (device, model)
        vec_each (interval, &device->intervals)
            if (is_gpu(device->index))
                add_interval(history, device->index, interval);
    timeline_forget(model);
    if (model->device_limit)
        history->next_time = model->time;
}

static void add_peak(struct history *history, const struct model *model,
                     const struct device *device)
{
    const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
    vec_each (row, &history->rows) {
        if (row->device == device->index && row->sample.time == peak->time &&
            row->sample.allocated == peak->totals.allocated) {
            row->kind = ROW_PEAK;
            return;
        }
    }
    add_row(history, device->index, timeline_sample(model, device, peak), ROW_PEAK);
}

static int by_device_and_time(const void *left, const void *right)
{
    const struct history_row *a = left, *b = right;
    if (a->device != b->device)
        return compare_u64(a->device, b->device);
    return a->sample.time != b->sample.time ? compare_u64(a->sample.time, b->sample.time)
                                            : compare_u64(a->order, b->order);
}

void history_finish(struct history *history, struct model *model)
{
    history_take(history, model);
    devices_each (device, model)
        if (is_gpu(device->index))
            add_peak(history, model, device);
    vec_each (point, &model->failure_points)
        if (is_gpu(point->device))
            add_row(history, point->device, point->sample, ROW_OOM);
    vec_sort(&history->rows, by_device_and_time);
}

const char *row_kind_name(enum row_kind kind)
{
    return kind == ROW_PEAK ? "peak" : kind == ROW_OOM ? "oom" : "";
}

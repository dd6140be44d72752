/* The rules for the steps and ranges that a program marks. */
#include "core/model/rules.h"

void ranges_observe(struct model *model, const struct device *device)
{
    struct annotations *annotations = &model->annotations;
    uint64_t allocated = device && is_gpu(device->index) ? device_totals(device).allocated : 0;
    if (allocated <= annotations->least_peak)
        return;
    annotations->least_peak = allocated;
    vec_each (range, &annotations->open) {
        uint64_t *peak = &annotations->names.items[range->index].peak_allocated;
        *peak = max_u64(*peak, allocated);
    }
}

/* Takes over `name`. */
static size_t index_of(struct annotations *annotations, char *name)
{
    vec_each (known, &annotations->names) {
        size_t index = (size_t)(known - annotations->names.items);
        if (index == MAX_RANGE_NAMES || strcmp(known->name, name) == 0) {
            free(name);
            return index;
        }
    }
    if (annotations->names.count == MAX_RANGE_NAMES) {
        free(name);
        name = memory_strdup(OTHER_RANGE_NAMES);
    }
    *vec_push(&annotations->names) = (struct named_range){.name = name};
    return annotations->names.count - 1;
}

void on_range(struct model *model, const struct event *event, const uint8_t *payload)
{
    struct annotations *annotations = &model->annotations;
    size_t kept = 0;
    vec_each (range, &annotations->open)
        if (range->owner != event->owner || range->depth < event->depth)
            annotations->open.items[kept++] = *range;
    annotations->open.count = kept;
    if (!event->payload_size || kept >= MAX_OPEN_RANGES)
        return;

    struct cursor name = cursor_over(payload, event->payload_size);
    size_t index = index_of(annotations, cursor_text(&name));
    annotations->names.items[index].times++;
    *vec_push(&annotations->open) = (struct open_range){event->owner, event->depth, index};
    annotations->least_peak = 0;
    devices_each (device, model)
        ranges_observe(model, device);
}

void on_step(struct model *model, const struct event *event)
{
    model->annotations.steps += event->size;
    devices_each (device, model)
        if (device->steps.allocations)
            steps_mark(&device->steps, event->size, event->time, device_totals(device).allocated);
}

char *annotations_open_ranges(const struct annotations *annotations)
{
    const struct open_range *open = annotations->open.items;
    struct buffer text = {0};
    for (size_t first = 0; first < annotations->open.count; first++) {
        size_t earlier = 0;
        while (open[earlier].owner != open[first].owner)
            earlier++;
        for (size_t i = first; earlier == first && i < annotations->open.count; i++)
            if (open[i].owner == open[first].owner)
                buffer_printf(&text, "%s%s",
                              i > first ? " > "
                              : first   ? "; "
                                        : "",
                              annotations->names.items[open[i].index].name);
    }
    return annotations->open.count ? (char *)buffer_string(&text) : NULL;
}

void annotations_free(struct annotations *annotations)
{
    vec_each (range, &annotations->names)
        free(range->name);
    vec_free(&annotations->names);
    vec_free(&annotations->open);
}

#include "tools/input/view.h"

#include "base/units.h"

#include <strings.h>

static const char *const moment_names[] = {"oom", "peak", "end", "time"};

bool moment_parse(const char *text, struct moment *moment)
{
    for (moment->kind = 0; moment->kind < AT_TIME; moment->kind++)
        if (strcasecmp(text, moment_names[moment->kind]) == 0)
            return true;
    return parse_duration(text, &moment->time);
}

const char *moment_name(struct moment moment)
{
    return moment_names[moment.kind];
}

static bool has_folds(const block_list *blocks)
{
    vec_each (block, blocks)
        if (block->flags & BLOCK_FOLDED)
            return true;
    return false;
}

static void add_devices(struct view *view, bool wants_layout)
{
    devices_each (device, view->model) {
        const struct watermark *watermark =
            view->moment.kind == AT_PEAK ? &device->watermarks[WATERMARK_PEAK] : NULL;
        struct device_view shown = {0};
        profile_take(&shown.profile, view->model, device, watermark);
        if (wants_layout) {
            layout_gather(&shown.layout, view->model, device, watermark);
            shown.has_layout =
                !has_folds(&shown.layout.tensors) && !has_folds(&shown.layout.direct);
        }
        *vec_push(&view->devices) = shown;
    }
}

bool view_open(struct view *view, struct trace *trace, struct moment moment, bool wants_layout,
               struct buffer *problem)
{
    const struct failure *failure = trace->model.last_failure;
    *view = (struct view){.moment = moment, .model = &trace->model};
    if (moment.kind == AT_OOM && !failure) {
        buffer_printf(problem, "%s; try --at peak",
                      trace_loss(trace) ? "the trace has no failure" : "this process had no OOM");
        return false;
    }
    if (moment.kind == AT_OOM || moment.kind == AT_TIME) {
        view->moment.time = moment.kind == AT_OOM ? failure->profile.time : moment.time;
        if (trace_rewind(trace, &view->rewound, view->moment.time)) {
            view->model = &view->rewound;
        } else if (moment.kind == AT_OOM) {
            return true;
        } else {
            buffer_printf(problem,
                          "the ring holds blocks only from %s s on; the peak, the OOM and the "
                          "timeline cover the whole run",
                          SECONDS(trace_earliest(trace)));
            return false;
        }
    }
    add_devices(view, wants_layout);
    return true;
}

struct evidence *view_evidence(const struct view *view, const struct device_view *device)
{
    const struct watermark *peak =
        &view->model->devices[device->profile.device]->watermarks[WATERMARK_PEAK];
    if (!is_gpu(device->profile.device))
        return NULL;
    return evidence_take(view->model, &device->profile, view->moment.kind == AT_PEAK ? peak : NULL,
                         NULL);
}

void view_free(struct view *view)
{
    vec_each (device, &view->devices) {
        profile_free(&device->profile);
        layout_free(&device->layout);
    }
    vec_free(&view->devices);
    model_free(&view->rewound);
}

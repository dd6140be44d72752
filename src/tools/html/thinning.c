#include "tools/html/thinning.h"

#include "core/model/timeline.h"
#include "tools/html/rows.h"

enum {
    STRETCH_BYTES = 1000,  /* of the allowance, for each stretch; its rows take a tenth of that */
    STEP_BYTES = 200,      /* the same for each stretch of steps */
    FINDING_BYTES = 100,   /* for each tensor's holder */
    EXACT_BYTES = 80,      /* and for each event, if every one is to be a row */
    WORK_PER_EVENT = 6,    /* a long trace takes long to read in any case, and may have more rows */
    FEWEST_STRETCHES = 48, /* however many blocks are live */
    CLOSING_EVENTS = 2000, /* before the last OOM, or else the end: these get a fifth of the room */
};

struct thinner {
    struct thinned_trace *result;
    const struct model *final; /* as the trace ends */
    struct model model;        /* as far as it has been read */
    struct row_maker rows;
    uint64_t allowance, asked;
    uint64_t most_work; /* for rows, apart from what moments take */
    uint64_t first_event, first_time;
    uint64_t closing_end; /* the number of events up to the last OOM, or else of all */
    uint64_t stretch_start, stretch_end, stretch_end_time; /* the first two count events */
    uint64_t covered;                                      /* rows reach up to this time */
    uint64_t searched; /* when the last search whose holders were taken began, or UNKNOWN */
    uint64_t search_events;
    uint16_t last_device; /* whose events were skipped last */
    bool started;
};

static double fraction(uint64_t value, uint64_t from, uint64_t to)
{
    return value >= to ? 1 : value <= from ? 0 : (double)(value - from) / (double)(to - from);
}

static uint64_t closing_start(const struct thinner *thinner)
{
    return minus_or_zero(thinner->closing_end, CLOSING_EVENTS);
}

/* From 0 to 1. */
static double progress_of(const struct thinner *thinner)
{
    uint64_t events = thinner->model.coverage.events;
    return 0.8 * fraction(events, thinner->first_event, thinner->final->coverage.events) +
           0.2 * fraction(events, closing_start(thinner), thinner->closing_end);
}

/* Until its first tensor, PyTorch's device counts other things as allocated. */
static bool is_shown(const struct thinner *thinner, const struct device *device)
{
    const struct device *final = thinner->final->devices[device->index];
    return final && final->has_tensors == device->has_tensors;
}

/* The model's watermarks keep the extremes of its open interval, which here is the stretch. */
static void close_stretch(struct thinner *thinner)
{
    thinner->result->is_thinned |= thinner->model.coverage.events - thinner->stretch_start > 1;
    thinner->rows.progress = progress_of(thinner);
    devices_each (device, &thinner->model)
        if (device->interval_open && is_shown(thinner, device))
            rows_add_extremes(&thinner->rows, &thinner->model, device);
    timeline_drop_open(&thinner->model);
    thinner->stretch_start = thinner->model.coverage.events;
    thinner->stretch_end = 0;
}

static void open_stretch(struct thinner *thinner, uint64_t time)
{
    const struct model *final = thinner->final;
    uint64_t now = thinner->model.coverage.events, closing = closing_start(thinner);
    uint64_t events = final->coverage.events - thinner->first_event;
    uint64_t rows = (thinner->most_work + events * WORK_PER_EVENT) / (thinner->rows.row_work + 1);
    uint64_t stretches =
        max_u64(min_u64(thinner->allowance / STRETCH_BYTES, rows / SAMPLES), FEWEST_STRETCHES);
    uint64_t length = events / stretches;
    if (now >= closing && now < thinner->closing_end)
        length = min_u64(length, CLOSING_EVENTS / (stretches / 4));
    if (length < SAMPLES || events <= min_u64(thinner->allowance / EXACT_BYTES, rows))
        length = 1;
    thinner->stretch_end = now + length;
    if (now < closing)
        thinner->stretch_end = min_u64(thinner->stretch_end, closing);
    thinner->stretch_end_time = time + (final->time - thinner->first_time) / (stretches / 4) + 1;
}

static void add_row_for_each_device(struct thinner *thinner, uint64_t time, unsigned flags)
{
    devices_each (device, &thinner->model)
        if (is_shown(thinner, device))
            rows_add_current(&thinner->rows, &thinner->model, device, time, flags);
}

/* Whether the event is one of the OOMs that the trace lists. */
static bool is_listed_failure(const struct model *final, const struct event *event)
{
    if (event->kind != EVENT_FAILURE)
        return false;
    vec_each (point, &final->failure_points)
        if (point->device == event->device && point->sample.time == event->time)
            return true;
    return false;
}

/* A search's holders change the uses, which the rows before it are not to show. There is room to
 * heed that for only so many searches. */
static bool bounds_search(struct thinner *thinner, const struct event *event)
{
    return event->kind == EVENT_WALK &&
           (event->outcome == WALK_BEGAN || walk_has_run(event->outcome)) &&
           thinner->search_events++ < thinner->allowance / STRETCH_BYTES;
}

static void follow_steps(struct thinner *thinner, uint16_t index)
{
    struct track *track = thinner->result->tracks[index];
    if (track && thinner->model.devices[index])
        step_list_follow(&track->steps, thinner->model.devices[index]);
}

static void prepare(void *context, const struct event *event)
{
    struct thinner *thinner = context;
    struct model *model = &thinner->model;
    timeline_suspend(model);
    follow_steps(thinner, thinner->last_device);
    if (!event) {
        close_stretch(thinner);
        thinner->covered = thinner->started ? model->time + 1 : 0;
        return;
    }
    thinner->started = true;
    if (event->time > thinner->asked) {
        close_stretch(thinner);
        if (model->time <= thinner->asked)
            add_row_for_each_device(thinner, thinner->asked, TRACK_ASKED);
        thinner->asked = UNKNOWN;
    }
    if (model->coverage.events >= thinner->stretch_end ||
        event->time >= thinner->stretch_end_time || bounds_search(thinner, event) ||
        is_listed_failure(thinner->final, event)) {
        close_stretch(thinner);
        open_stretch(thinner, event->time);
    }
    if (event->kind == EVENT_SYMBOL)
        thinner->rows.splitter.cache.stacks.count = 0;
}

/* The tensors' events within a stretch need no attention. A step takes several, so the model still
 * has each step of such a run among its recent ones. */
static size_t skip(void *context, const struct event *events, size_t count)
{
    struct thinner *thinner = context;
    uint64_t left = minus_or_zero(thinner->stretch_end, thinner->model.coverage.events);
    uint64_t end_time = min_u64(thinner->stretch_end_time, thinner->asked);
    size_t most = min_u64(min_u64(count, left), 2 * RECENT_STEPS), run = 0;
    follow_steps(thinner, thinner->last_device);
    thinner->last_device = events->device;
    while (run < most && events[run].time < end_time && events[run].device == events->device &&
           (events[run].kind == EVENT_TENSOR_ALLOC || events[run].kind == EVENT_TENSOR_FREE))
        run++;
    return run;
}

static void take_holders(struct thinner *thinner, const struct model *model)
{
    if (!walk_has_run(model->walk.state) || model->walk.time == thinner->searched)
        return;
    CLEANUP(layout_free) struct layout layout = {0};
    thinner->searched = model->walk.time;
    devices_each (device, model) {
        if (!is_shown(thinner, device))
            continue;
        layout_gather(&layout, model, device, NULL);
        findings_add(&thinner->result->tracks[device->index]->findings, &layout.tensors,
                     model->walk.time);
    }
}

/* `event` is NULL after a checkpoint. */
static void see_search(struct thinner *thinner, const struct event *event)
{
    searches_see(&thinner->result->searches, &thinner->model, event);
    take_holders(thinner, &thinner->model);
    devices_each (device, &thinner->model)
        moments_see_search(&thinner->rows.moments[device->index], &thinner->model);
}

static void see(void *context, const struct event *event)
{
    struct thinner *thinner = context;
    const struct device *device = thinner->model.devices[event->device];
    if (event->kind == EVENT_WALK)
        see_search(thinner, event);
    follow_steps(thinner, event->device);
    if (!device || !thinner->result->tracks[event->device] ||
        !is_listed_failure(thinner->final, event))
        return;
    close_stretch(thinner);
    struct row *row =
        rows_add_current(&thinner->rows, &thinner->model, device, event->time, TRACK_OOM);
    row->requested = event->address == ATTEMPT_ALLOCATION ? event->size : UNKNOWN;
    searches_note_failure(&thinner->result->searches, newest_failure(&thinner->model));
}

/* Where the events before a checkpoint are gone, its intervals give the rows. */
static void resume(void *context)
{
    struct thinner *thinner = context;
    struct history history = {.next_time = thinner->covered};
    history_take(&history, &thinner->model);
    vec_each (row, &history.rows)
        if (is_shown(thinner, thinner->model.devices[row->device]))
            rows_add_coarse(&thinner->rows, row->device, &row->sample);
    vec_free(&history.rows);
    if (!thinner->started) {
        thinner->first_event = thinner->model.coverage.events;
        thinner->first_time = thinner->model.time;
    }
    thinner->stretch_start = thinner->model.coverage.events;
    add_row_for_each_device(thinner, thinner->model.time, 0);
    see_search(thinner, NULL);
}

static uint64_t weight_of(const struct device *device)
{
    return is_gpu(device->index) ? 16 : 1;
}

void thin_trace(struct thinned_trace *result, struct trace *trace, uint64_t allowance,
                uint64_t work, uint64_t asked)
{
    const struct model *final = &trace->model;
    AUTO_FREE struct thinner *thinner = memory_zeroed(sizeof *thinner);
    *result = (struct thinned_trace){.names.catalog = &trace->catalog};
    thinner->result = result;
    thinner->final = final;
    thinner->rows.final = final;
    thinner->rows.splitter.names = &result->names;
    thinner->rows.splitter.lacks_steps = final->lacks_steps;
    thinner->asked = asked;
    thinner->searched = UNKNOWN;
    thinner->closing_end =
        (final->last_failure ? final->last_failure->profile.coverage : final->coverage).events;
    uint64_t weights = 0, gpus = 0;
    devices_each (device, final) {
        weights += weight_of(device);
        gpus += is_gpu(device->index);
    }
    thinner->allowance = allowance / max_u64(gpus, 1);
    thinner->most_work = work / 2 / max_u64(gpus, 1);
    devices_each (device, final) {
        result->tracks[device->index] = memory_zeroed(sizeof(struct track));
        result->tracks[device->index]->steps.limit = thinner->allowance / STEP_BYTES + 2;
        result->tracks[device->index]->findings.limit = thinner->allowance / FINDING_BYTES;
        thinner->rows.moments[device->index] = (struct moments){
            .track = result->tracks[device->index],
            .names = &result->names,
            .most_work = work / 2 * weight_of(device) / weights,
            .most_records = allowance / 2 / RECORD_BYTES * weight_of(device) / weights};
    }
    struct follower follower = {
        .resume = resume, .see = see, .prepare = prepare, .skip = skip, .context = thinner};
    trace_follow(trace, &thinner->model, END_OF_TRACE, &follower);
    close_stretch(thinner);
    follow_steps(thinner, thinner->last_device);
    result->work =
        rows_finish(&thinner->rows, TRACK_END | (thinner->asked == UNKNOWN ? 0 : TRACK_ASKED));
    searches_note_failure(&result->searches, final->first_failure);
    searches_note_failure(&result->searches, final->last_failure);
    model_free(&thinner->model);
}

#include "tools/html/thinning.h"

#include "core/model/timeline.h"
#include "tools/html/moments.h"
#include "tools/html/splitter.h"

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
    struct splitter splitter;
    struct row_blocks blocks;
    struct moments moments[MAX_DEVICES];
    bool has_peak[MAX_DEVICES];
    uint64_t allowance, asked;
    uint64_t most_work; /* for rows, apart from what moments take */
    uint64_t row_work;  /* what a row has lately taken */
    uint64_t first_event, first_time;
    uint64_t closing_end; /* the number of events up to the last OOM, or else of all */
    uint64_t stretch_start, stretch_end, stretch_end_time; /* the first two count events */
    uint64_t covered;                                      /* rows reach up to this time */
    uint64_t searched; /* when the last search whose holders were taken began, or UNKNOWN */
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

static struct row *begin_row(struct thinner *thinner, const struct device *device,
                             const struct watermark *watermark, uint64_t time)
{
    return track_add(thinner->result->tracks[device->index], watermark ? watermark->time : time,
                     watermark ? watermark->totals : device_totals(device));
}

static void gather(struct row_blocks *blocks, const struct row *row, const struct model *model,
                   const struct device *device, const struct watermark *watermark)
{
    layout_gather(&blocks->layout, model, device, watermark);
    blocks->row = row->order;
    blocks->has_tensors = device->has_tensors;
}

/* Adds a row of the stretch that the splitter has begun: the device at `watermark`, or with NULL as
 * it is. */
static void add_row(struct thinner *thinner, const struct device *device,
                    const struct watermark *watermark, uint64_t time)
{
    struct splitter *splitter = &thinner->splitter;
    struct moments *moments = &thinner->moments[device->index];
    struct row *row = begin_row(thinner, device, watermark, time);
    bool is_highest = row->totals.allocated >= device->watermarks[WATERMARK_HIGH].totals.allocated;
    double progress = progress_of(thinner);
    uint64_t before = splitter->work;
    if (moments_want(moments, row, is_highest, progress)) {
        gather(&thinner->blocks, row, &thinner->model, device, watermark);
        splitter_split_blocks(splitter, moments->track, &thinner->blocks);
        moments_offer(moments, &thinner->blocks, splitter->work - before, progress);
    } else {
        splitter_split(splitter, moments->track, watermark);
    }
    thinner->row_work += (splitter->work - before) / 16 - thinner->row_work / 16;
}

/* The failure that the model has just taken in. */
static const struct failure *newest_failure(const struct model *model)
{
    const struct failure *newest = model->last_failure;
    open_failures_each (failure, model)
        newest = failure;
    return newest;
}

static bool have_same_places(const block_list *a, const block_list *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->items[i].address != b->items[i].address || a->items[i].size != b->items[i].size)
            return false;
    return a->count == b->count;
}

/* A report judges the peak's uses by all that the trace shows up to its end. The final model's own
 * blocks for the peak may come from a checkpoint that had no room for them all. */
static void judge_peak(struct thinner *thinner, const struct row *row, uint16_t index)
{
    const struct device *device = thinner->final->devices[index];
    const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
    struct row_blocks *blocks = &thinner->blocks;
    CLEANUP(row_blocks_free) struct row_blocks final = {0};
    gather(&final, row, thinner->final, device, peak);
    splitter_begin(&thinner->splitter, thinner->final, device, peak, peak->time);
    bool is_same = have_same_places(row_blocks_allocated(&final), row_blocks_allocated(blocks));
    splitter_judge(&thinner->splitter, is_same ? &final : blocks, NULL, false);
    if (is_same) {
        uint8_t *old = blocks->kinds;
        blocks->kinds = final.kinds;
        final.kinds = old;
    }
}

/* Adds a row that is always a moment, and whose uses are the report's. */
static struct row *add_flagged_row(struct thinner *thinner, const struct model *model,
                                   const struct device *device, const struct watermark *watermark,
                                   uint64_t time, unsigned flags)
{
    struct moments *moments = &thinner->moments[device->index];
    const struct failure *failure = flags & TRACK_OOM ? newest_failure(model) : NULL;
    struct row *row = begin_row(thinner, device, watermark, time);
    row->flags = flags;
    gather(&thinner->blocks, row, model, device, watermark);
    if (flags & TRACK_PEAK) {
        judge_peak(thinner, row, device->index);
    } else {
        splitter_begin(&thinner->splitter, model, device, NULL, time);
        splitter_judge(&thinner->splitter, &thinner->blocks, failure, true);
    }
    splitter_sum_blocks(&thinner->splitter, moments->track, &thinner->blocks);
    if (!moments_require(moments, &thinner->blocks, failure && failure->walk == WALK_AWAITED)) {
        CLEANUP(profile_free) struct profile profile;
        profile_take(&profile, model, device, watermark);
        moments_add_summed(moments, row, &profile);
    }
    return row;
}

/* Until its first tensor, PyTorch's device counts other things as allocated. */
static bool is_shown(const struct thinner *thinner, const struct device *device)
{
    const struct device *final = thinner->final->devices[device->index];
    return final && final->has_tensors == device->has_tensors;
}

static void add_watermark(struct thinner *thinner, const struct device *device,
                          const struct watermark *watermark)
{
    const struct watermark *peak =
        &thinner->final->devices[device->index]->watermarks[WATERMARK_PEAK];
    if (thinner->has_peak[device->index] || watermark->time != peak->time ||
        watermark->totals.allocated != peak->totals.allocated) {
        add_row(thinner, device, watermark, watermark->time);
        return;
    }
    thinner->has_peak[device->index] = true;
    add_flagged_row(thinner, &thinner->model, device, watermark, watermark->time, TRACK_PEAK);
    splitter_begin(&thinner->splitter, &thinner->model, device, watermark, watermark->time);
}

/* Adds a row for each state that the stretch's watermarks keep, in order, and for its last. */
static void add_extremes(struct thinner *thinner, const struct device *device)
{
    const struct watermark *last = NULL;
    for (;;) {
        const struct watermark *next = NULL;
        for (const struct watermark *watermark = device->watermarks;
             watermark < device->watermarks + WATERMARK_PEAK; watermark++)
            if ((!last || watermark->serial > last->serial) &&
                (!next || watermark->serial < next->serial))
                next = watermark;
        if (!next)
            break;
        if (!last)
            splitter_begin(&thinner->splitter, &thinner->model, device, next, next->time);
        add_watermark(thinner, device, last = next);
    }
    struct totals now = device_totals(device);
    if (last->time != device->changed || memcmp(&last->totals, &now, sizeof now) != 0)
        add_row(thinner, device, NULL, device->changed);
}

/* The model's watermarks keep the extremes of its open interval, which here is the stretch. */
static void close_stretch(struct thinner *thinner)
{
    thinner->result->is_thinned |= thinner->model.coverage.events - thinner->stretch_start > 1;
    devices_each (device, &thinner->model)
        if (device->interval_open && is_shown(thinner, device))
            add_extremes(thinner, device);
    timeline_drop_open(&thinner->model);
    thinner->stretch_start = thinner->model.coverage.events;
    thinner->stretch_end = 0;
}

static void open_stretch(struct thinner *thinner, uint64_t time)
{
    const struct model *final = thinner->final;
    uint64_t now = thinner->model.coverage.events, closing = closing_start(thinner);
    uint64_t events = final->coverage.events - thinner->first_event;
    uint64_t rows = (thinner->most_work + events * WORK_PER_EVENT) / (thinner->row_work + 1);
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
    devices_each (device, &thinner->model) {
        if (!is_shown(thinner, device))
            continue;
        if (flags) {
            add_flagged_row(thinner, &thinner->model, device, NULL, time, flags);
        } else {
            splitter_begin(&thinner->splitter, &thinner->model, device, NULL, time);
            add_row(thinner, device, NULL, time);
        }
    }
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

static void prepare(void *context, const struct event *event)
{
    struct thinner *thinner = context;
    struct model *model = &thinner->model;
    timeline_suspend(model);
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
    /* A search's holders change the uses, which the rows before it are not to show. */
    if (model->coverage.events >= thinner->stretch_end ||
        event->time >= thinner->stretch_end_time || event->kind == EVENT_WALK ||
        is_listed_failure(thinner->final, event)) {
        close_stretch(thinner);
        open_stretch(thinner, event->time);
    }
    if (event->kind == EVENT_SYMBOL)
        thinner->splitter.facts.count = 0;
}

static void take_holders(struct thinner *thinner, const struct model *model)
{
    if (!walk_has_run(model->walk.state) || model->walk.time == thinner->searched)
        return;
    thinner->searched = model->walk.time;
    devices_each (device, model) {
        if (!is_shown(thinner, device))
            continue;
        layout_gather(&thinner->blocks.layout, model, device, NULL);
        findings_add(&thinner->result->tracks[device->index]->findings,
                     &thinner->blocks.layout.tensors, model->walk.time);
    }
}

static void see_search(struct thinner *thinner)
{
    take_holders(thinner, &thinner->model);
    devices_each (device, &thinner->model)
        moments_see_search(&thinner->moments[device->index], &thinner->model);
}

static void see(void *context, const struct event *event)
{
    struct thinner *thinner = context;
    const struct device *device = thinner->model.devices[event->device];
    struct track *track = thinner->result->tracks[event->device];
    if (event->kind == EVENT_WALK)
        see_search(thinner);
    if (!device || !track)
        return;
    step_list_follow(&track->steps, device);
    if (!is_listed_failure(thinner->final, event))
        return;
    close_stretch(thinner);
    struct row *row =
        add_flagged_row(thinner, &thinner->model, device, NULL, event->time, TRACK_OOM);
    row->requested = event->address == ATTEMPT_ALLOCATION ? event->size : UNKNOWN;
}

static struct row *add_sample(struct track *track, const struct sample *sample)
{
    struct totals totals = {.allocated = sample->allocated,
                            .reserved = sample->reserved,
                            .stranded = sample->stranded,
                            .other = UNKNOWN};
    struct row *row = track_add(track, sample->time, totals);
    row->flags = TRACK_COARSE;
    track_end_row(track);
    return row;
}

/* Where the events before a checkpoint are gone, its intervals give the rows. */
static void resume(void *context)
{
    struct thinner *thinner = context;
    struct history history = {.next_time = thinner->covered};
    history_take(&history, &thinner->model);
    vec_each (row, &history.rows)
        if (is_shown(thinner, thinner->model.devices[row->device]))
            add_sample(thinner->result->tracks[row->device], &row->sample);
    vec_free(&history.rows);
    if (!thinner->started) {
        thinner->first_event = thinner->model.coverage.events;
        thinner->first_time = thinner->model.time;
    }
    thinner->stretch_start = thinner->model.coverage.events;
    add_row_for_each_device(thinner, thinner->model.time, 0);
    take_holders(thinner, &thinner->model);
}

/* Of an OOM that the ring has lost, a trace keeps the totals; of the first and last, the sites. */
static void add_lost_failure(struct thinner *thinner, const struct failure_point *point)
{
    const struct model *final = thinner->final;
    struct track *track = thinner->result->tracks[point->device];
    vec_each (row, &track->rows)
        if (row->flags & TRACK_OOM && row->time == point->sample.time)
            return;
    struct row *row = add_sample(track, &point->sample);
    row->flags |= TRACK_OOM;
    const struct failure *kept[] = {final->first_failure, final->last_failure};
    for (size_t i = 0; i < COUNT_OF(kept) && row->moment == UNKNOWN; i++) {
        if (!kept[i] || kept[i]->profile.time != row->time ||
            kept[i]->profile.device != point->device)
            continue;
        row->totals = kept[i]->profile.totals;
        row->requested = failure_request(kept[i]);
        moments_add_summed(&thinner->moments[point->device], row, &kept[i]->profile);
    }
}

static void finish(struct thinner *thinner)
{
    const struct model *final = thinner->final;
    close_stretch(thinner);
    devices_each (device, final) {
        const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
        moments_flush(&thinner->moments[device->index]);
        if (!thinner->has_peak[device->index])
            add_flagged_row(thinner, final, device, peak, peak->time, TRACK_PEAK);
    }
    vec_each (point, &final->failure_points)
        add_lost_failure(thinner, point);
    devices_each (device, final) {
        unsigned flags = TRACK_END | (thinner->asked == UNKNOWN ? 0 : TRACK_ASKED);
        add_flagged_row(thinner, final, device, NULL, final->time, flags);
    }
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
    thinner->splitter.names = &result->names;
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
        thinner->moments[device->index] = (struct moments){
            .track = result->tracks[device->index],
            .names = &result->names,
            .most_work = work / 2 * weight_of(device) / weights,
            .most_records = allowance / 2 / RECORD_BYTES * weight_of(device) / weights};
    }
    struct follower follower = {
        .resume = resume, .see = see, .prepare = prepare, .context = thinner};
    trace_follow(trace, &thinner->model, END_OF_TRACE, &follower);
    finish(thinner);
    model_free(&thinner->model);
    row_blocks_free(&thinner->blocks);
    splitter_free(&thinner->splitter);
}

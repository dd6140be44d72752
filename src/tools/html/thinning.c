#include "tools/html/thinning.h"

#include "core/model/timeline.h"

enum {
    STRETCH_BYTES = 1000,  /* of the allowance, for each stretch; its rows take a tenth of that */
    STEP_BYTES = 200,      /* the same for each stretch of steps */
    FINDING_BYTES = 100,   /* for each tensor's holder */
    EXACT_BYTES = 80,      /* and for each event, if every one is to be a row */
    VISITS_PER_BYTE = 40,  /* a row visits every live block, which bounds the rows of a large job */
    FEWEST_STRETCHES = 48, /* however large */
    CLOSING_EVENTS = 2000, /* before the last OOM, or else the end: these get a fifth of the room */
};

/* What is being gathered for one device. */
struct device_state {
    /* The fullest row since the last moment, which may become the next one; or UNKNOWN. */
    uint64_t fullest_row;
    struct layout fullest_layout;
    uint64_t most_records, first_records; /* of its block history; those of its first moment */
    bool has_peak;
};

struct thinner {
    struct thinned_trace *result;
    const struct model *final; /* as the trace ends */
    struct model model;        /* as far as it has been read */
    struct layout layout;
    struct device_state devices[MAX_DEVICES];
    uint64_t allowance, asked;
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

/* A device may use its records only as fast as the trace is read, so the whole run gets a share. */
static bool has_room(const struct thinner *thinner, uint16_t device)
{
    const struct device_state *state = &thinner->devices[device];
    uint64_t events = thinner->model.coverage.events;
    double progress =
        0.8 * fraction(events, thinner->first_event, thinner->final->coverage.events) +
        0.2 * fraction(events, closing_start(thinner), thinner->closing_end);
    uint64_t used = thinner->result->tracks[device]->blocks.spans.count;
    uint64_t rest = minus_or_zero(state->most_records, state->first_records);
    return used <= state->first_records + (uint64_t)(progress * (double)rest);
}

/* Stores a row's blocks; false if they do not fit. The peak, the OOMs and other required moments
 * may go over the limit by half. */
static bool add_moment(struct thinner *thinner, uint16_t device, uint64_t row,
                       const struct layout *layout, bool is_required)
{
    struct device_state *state = &thinner->devices[device];
    struct track *track = thinner->result->tracks[device];
    uint64_t limit = state->most_records + (is_required ? state->most_records / 2 : 0);
    uint64_t blocks = layout->tensors.count + layout->segments.count + layout->direct.count;
    if (track->blocks.spans.count + blocks > limit &&
        track->blocks.spans.count + block_history_cost(&track->blocks, layout) > limit)
        return false;
    track->rows.items[row].moment =
        block_history_add(&track->blocks, layout, &thinner->result->names);
    if (track->blocks.moments == 1)
        state->first_records = track->blocks.spans.count;
    return true;
}

/* Where not every row can be a moment, the fullest ones are. */
static void consider_moment(struct thinner *thinner, uint16_t device, const struct row *row)
{
    struct device_state *state = &thinner->devices[device];
    const struct row *rows = thinner->result->tracks[device]->rows.items;
    if (state->fullest_row == UNKNOWN ||
        row->totals.allocated >= rows[state->fullest_row].totals.allocated) {
        struct layout old = state->fullest_layout;
        state->fullest_layout = thinner->layout;
        thinner->layout = old;
        state->fullest_row = row->order;
    }
    if (has_room(thinner, device)) {
        add_moment(thinner, device, state->fullest_row, &state->fullest_layout, false);
        state->fullest_row = UNKNOWN;
    }
}

static void add_summed_moment(struct thinner *thinner, struct row *row,
                              const struct profile *profile)
{
    struct track *track = thinner->result->tracks[profile->device];
    row->moment = block_history_add_sites(&track->blocks, profile, &thinner->result->names,
                                          thinner->devices[profile->device].most_records / 32 + 1);
}

/* Adds a row for the device at `watermark`, or with NULL as it is. One with flags is always a
 * moment. */
static struct row *add_row(struct thinner *thinner, const struct model *model,
                           const struct device *device, const struct watermark *watermark,
                           unsigned flags)
{
    struct track *track = thinner->result->tracks[device->index];
    struct layout *layout = &thinner->layout;
    struct row *row = track_add(track, watermark ? watermark->time : device->changed,
                                watermark ? watermark->totals : device_totals(device));
    layout_gather(layout, model, device, watermark);
    track_share(track, device->has_tensors ? &layout->tensors : &layout->direct,
                &thinner->result->names);
    row->flags = flags;
    if (!flags) {
        consider_moment(thinner, device->index, row);
    } else if (!add_moment(thinner, device->index, row->order, layout, true)) {
        CLEANUP(profile_free) struct profile profile;
        profile_take(&profile, model, device, watermark);
        add_summed_moment(thinner, row, &profile);
        row->flags |= TRACK_SUMMED;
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
    struct device_state *state = &thinner->devices[device->index];
    bool is_peak = !state->has_peak && watermark->time == peak->time &&
                   watermark->totals.allocated == peak->totals.allocated;
    state->has_peak |= is_peak;
    add_row(thinner, &thinner->model, device, watermark, is_peak ? TRACK_PEAK : 0);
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
        add_watermark(thinner, device, last = next);
    }
    struct totals now = device_totals(device);
    if (last->time != device->changed || memcmp(&last->totals, &now, sizeof now) != 0)
        add_row(thinner, &thinner->model, device, NULL, 0);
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
    const struct model *model = &thinner->model, *final = thinner->final;
    uint64_t live = 1, now = model->coverage.events, closing = closing_start(thinner);
    for (size_t i = 0; i < TABLES; i++)
        live += model_block_count(model, i);
    uint64_t rows = thinner->allowance * VISITS_PER_BYTE / live;
    uint64_t stretches =
        max_u64(min_u64(thinner->allowance / STRETCH_BYTES, rows / SAMPLES), FEWEST_STRETCHES);
    uint64_t events = final->coverage.events - thinner->first_event, length = events / stretches;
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
            add_row(thinner, &thinner->model, device, NULL, flags)->time = time;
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
    if (model->coverage.events >= thinner->stretch_end ||
        event->time >= thinner->stretch_end_time || is_listed_failure(thinner->final, event)) {
        close_stretch(thinner);
        open_stretch(thinner, event->time);
    }
}

static void take_holders(struct thinner *thinner, const struct model *model)
{
    if (!walk_has_run(model->walk.state) || model->walk.time == thinner->searched)
        return;
    thinner->searched = model->walk.time;
    devices_each (device, model) {
        if (!is_shown(thinner, device))
            continue;
        layout_gather(&thinner->layout, model, device, NULL);
        findings_add(&thinner->result->tracks[device->index]->findings, &thinner->layout.tensors,
                     model->walk.time);
    }
}

static void see(void *context, const struct event *event)
{
    struct thinner *thinner = context;
    const struct device *device = thinner->model.devices[event->device];
    struct track *track = thinner->result->tracks[event->device];
    if (event->kind == EVENT_WALK)
        take_holders(thinner, &thinner->model);
    if (!device || !track)
        return;
    step_list_follow(&track->steps, device);
    if (!is_listed_failure(thinner->final, event))
        return;
    close_stretch(thinner);
    struct row *row = add_row(thinner, &thinner->model, device, NULL, TRACK_OOM);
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
        add_summed_moment(thinner, row, &kept[i]->profile);
    }
}

static void finish(struct thinner *thinner)
{
    const struct model *final = thinner->final;
    close_stretch(thinner);
    devices_each (device, final) {
        struct device_state *state = &thinner->devices[device->index];
        if (state->fullest_row != UNKNOWN)
            add_moment(thinner, device->index, state->fullest_row, &state->fullest_layout, false);
        layout_free(&state->fullest_layout);
        if (!state->has_peak)
            add_row(thinner, final, device, &device->watermarks[WATERMARK_PEAK], TRACK_PEAK);
    }
    vec_each (point, &final->failure_points)
        add_lost_failure(thinner, point);
    devices_each (device, final) {
        unsigned flags = TRACK_END | (thinner->asked == UNKNOWN ? 0 : TRACK_ASKED);
        add_row(thinner, final, device, NULL, flags)->time = final->time;
    }
}

static uint64_t weight_of(const struct device *device)
{
    return is_gpu(device->index) ? 16 : 1;
}

void thin_trace(struct thinned_trace *result, struct trace *trace, uint64_t allowance,
                uint64_t asked)
{
    const struct model *final = &trace->model;
    AUTO_FREE struct thinner *thinner = memory_zeroed(sizeof *thinner);
    *result = (struct thinned_trace){.names.catalog = &trace->catalog};
    thinner->result = result;
    thinner->final = final;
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
    devices_each (device, final) {
        result->tracks[device->index] = memory_zeroed(sizeof(struct track));
        result->tracks[device->index]->steps.limit = thinner->allowance / STEP_BYTES + 2;
        result->tracks[device->index]->findings.limit = thinner->allowance / FINDING_BYTES;
        thinner->devices[device->index] = (struct device_state){
            .fullest_row = UNKNOWN,
            .most_records = allowance / 2 / RECORD_BYTES * weight_of(device) / weights};
    }
    struct follower follower = {
        .resume = resume, .see = see, .prepare = prepare, .context = thinner};
    trace_follow(trace, &thinner->model, END_OF_TRACE, &follower);
    finish(thinner);
    model_free(&thinner->model);
    layout_free(&thinner->layout);
}

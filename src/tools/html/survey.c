#include "tools/html/survey.h"

#include "core/model/timeline.h"

enum {
    STRETCH_BYTES = 1000,  /* of the allowance, for each stretch; its rows take a tenth of that */
    STEP_BYTES = 200,      /* the same for each stretch of steps */
    EXACT_BYTES = 80,      /* and for each event, if every one is to be a row */
    VISITS_PER_BYTE = 40,  /* a row visits every live block, which bounds the rows of a large job */
    FEWEST_STRETCHES = 48, /* however large */
    FINALE_EVENTS = 2000,  /* before the last OOM, or else the end: these get a fifth of the room */
};

/* What is being gathered for one device. */
struct lane {
    struct layout best; /* the fullest row since the last moment, which may become the next one */
    uint64_t best_row;
    uint64_t records, first_records; /* that its album may have, and that its first moment took */
    bool has_peak;
};

struct surveyor {
    struct survey *survey;
    const struct model *final;
    struct model model;
    struct layout layout;
    struct lane lanes[MAX_DEVICES];
    uint64_t allowance, asked;
    uint64_t first_event, first_time, finale_end;
    uint64_t stretch_start, stretch_end, stretch_end_time; /* the first two count events */
    uint64_t covered;                                      /* rows reach up to this time */
    bool started;
};

static double fraction(uint64_t value, uint64_t from, uint64_t to)
{
    return value >= to ? 1 : value <= from ? 0 : (double)(value - from) / (double)(to - from);
}

static uint64_t finale_start(const struct surveyor *surveyor)
{
    return surveyor->finale_end - min_u64(surveyor->finale_end, FINALE_EVENTS);
}

/* An album's room comes in as the replay goes on, so that the whole run gets its share. */
static bool has_room(const struct surveyor *surveyor, uint16_t device)
{
    const struct lane *lane = &surveyor->lanes[device];
    uint64_t events = surveyor->model.coverage.events;
    double progress =
        0.8 * fraction(events, surveyor->first_event, surveyor->final->coverage.events) +
        0.2 * fraction(events, finale_start(surveyor), surveyor->finale_end);
    uint64_t used = surveyor->survey->tracks[device]->album.spans.count;
    uint64_t rest = lane->records - min_u64(lane->records, lane->first_records);
    return used <= lane->first_records + (uint64_t)(progress * (double)rest);
}

/* False if even the room kept for the peak and the OOMs would not do. */
static bool hold(struct surveyor *surveyor, uint16_t device, uint64_t row,
                 const struct layout *layout, bool is_required)
{
    struct lane *lane = &surveyor->lanes[device];
    struct track *track = surveyor->survey->tracks[device];
    uint64_t limit = lane->records + (is_required ? lane->records / 2 : 0);
    uint64_t blocks = layout->tensors.count + layout->segments.count + layout->direct.count;
    if (track->album.spans.count + blocks > limit &&
        track->album.spans.count + album_cost(&track->album, layout) > limit)
        return false;
    track->rows.items[row].moment = album_add(&track->album, layout, &surveyor->survey->names);
    if (track->album.moments == 1)
        lane->first_records = track->album.spans.count;
    return true;
}

/* Where not every row can be a moment, the fullest ones are. */
static void offer(struct surveyor *surveyor, uint16_t device, const struct row *row)
{
    struct lane *lane = &surveyor->lanes[device];
    const struct row *rows = surveyor->survey->tracks[device]->rows.items;
    if (lane->best_row == UNKNOWN ||
        row->totals.allocated >= rows[lane->best_row].totals.allocated) {
        struct layout old = lane->best;
        lane->best = surveyor->layout;
        surveyor->layout = old;
        lane->best_row = row->order;
    }
    if (has_room(surveyor, device)) {
        hold(surveyor, device, lane->best_row, &lane->best, false);
        lane->best_row = UNKNOWN;
    }
}

static void hold_sites(struct surveyor *surveyor, struct row *row, const struct profile *profile)
{
    struct track *track = surveyor->survey->tracks[profile->device];
    row->moment = album_add_sites(&track->album, profile, &surveyor->survey->names,
                                  surveyor->lanes[profile->device].records / 32 + 1);
}

/* A row with flags is always a moment. */
static struct row *add_state(struct surveyor *surveyor, const struct model *model,
                             const struct device *device, const struct watermark *watermark,
                             unsigned flags)
{
    struct track *track = surveyor->survey->tracks[device->index];
    struct layout *layout = &surveyor->layout;
    struct row *row = track_add(track, watermark ? watermark->time : device->changed,
                                watermark ? watermark->totals : device_totals(device));
    layout_gather(layout, model, device, watermark);
    track_share(track, device->has_tensors ? &layout->tensors : &layout->direct,
                &surveyor->survey->names);
    row->flags = flags;
    if (!flags) {
        offer(surveyor, device->index, row);
    } else if (!hold(surveyor, device->index, row->order, layout, true)) {
        struct profile profile;
        profile_take(&profile, model, device, watermark);
        hold_sites(surveyor, row, &profile);
        row->flags |= TRACK_SUMMED;
        profile_free(&profile);
    }
    return row;
}

/* Until its first tensor, PyTorch's device counts other things as allocated. */
static bool is_shown(const struct surveyor *surveyor, const struct device *device)
{
    const struct device *final = surveyor->final->devices[device->index];
    return final && final->has_tensors == device->has_tensors;
}

static void add_mark(struct surveyor *surveyor, const struct device *device,
                     const struct watermark *watermark)
{
    const struct watermark *peak =
        &surveyor->final->devices[device->index]->watermarks[WATERMARK_PEAK];
    struct lane *lane = &surveyor->lanes[device->index];
    bool is_peak = !lane->has_peak && watermark->time == peak->time &&
                   watermark->totals.allocated == peak->totals.allocated;
    lane->has_peak |= is_peak;
    add_state(surveyor, &surveyor->model, device, watermark, is_peak ? TRACK_PEAK : 0);
}

static void add_extremes(struct surveyor *surveyor, const struct device *device)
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
        add_mark(surveyor, device, last = next);
    }
    struct totals now = device_totals(device);
    if (last->time != device->changed || memcmp(&last->totals, &now, sizeof now) != 0)
        add_state(surveyor, &surveyor->model, device, NULL, 0);
}

/* The model's marks keep the extremes of its open interval, which here is the stretch. */
static void close_stretch(struct surveyor *surveyor)
{
    surveyor->survey->thinned |= surveyor->model.coverage.events - surveyor->stretch_start > 1;
    devices_each (device, &surveyor->model)
        if (device->interval_open && is_shown(surveyor, device))
            add_extremes(surveyor, device);
    timeline_drop_open(&surveyor->model);
    surveyor->stretch_start = surveyor->model.coverage.events;
    surveyor->stretch_end = 0;
}

static void open_stretch(struct surveyor *surveyor, uint64_t time)
{
    const struct model *model = &surveyor->model, *final = surveyor->final;
    uint64_t live = 1, now = model->coverage.events, finale = finale_start(surveyor);
    for (size_t i = 0; i < TABLES; i++)
        live += model_block_count(model, i);
    uint64_t rows = surveyor->allowance * VISITS_PER_BYTE / live;
    uint64_t stretches =
        max_u64(min_u64(surveyor->allowance / STRETCH_BYTES, rows / SAMPLES), FEWEST_STRETCHES);
    uint64_t events = final->coverage.events - surveyor->first_event, length = events / stretches;
    if (now >= finale && now < surveyor->finale_end)
        length = min_u64(length, FINALE_EVENTS / (stretches / 4));
    if (length < SAMPLES || events <= min_u64(surveyor->allowance / EXACT_BYTES, rows))
        length = 1;
    surveyor->stretch_end = now + length;
    if (now < finale)
        surveyor->stretch_end = min_u64(surveyor->stretch_end, finale);
    surveyor->stretch_end_time = time + (final->time - surveyor->first_time) / (stretches / 4) + 1;
}

static void add_all_now(struct surveyor *surveyor, uint64_t time, unsigned flags)
{
    devices_each (device, &surveyor->model)
        if (is_shown(surveyor, device))
            add_state(surveyor, &surveyor->model, device, NULL, flags)->time = time;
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
    struct surveyor *surveyor = context;
    struct model *model = &surveyor->model;
    timeline_suspend(model);
    if (!event) {
        close_stretch(surveyor);
        surveyor->covered = surveyor->started ? model->time + 1 : 0;
        return;
    }
    surveyor->started = true;
    if (event->time > surveyor->asked) {
        close_stretch(surveyor);
        if (model->time <= surveyor->asked)
            add_all_now(surveyor, surveyor->asked, TRACK_ASKED);
        surveyor->asked = UNKNOWN;
    }
    if (model->coverage.events >= surveyor->stretch_end ||
        event->time >= surveyor->stretch_end_time || is_listed_failure(surveyor->final, event)) {
        close_stretch(surveyor);
        open_stretch(surveyor, event->time);
    }
}

static void see(void *context, const struct event *event)
{
    struct surveyor *surveyor = context;
    const struct device *device = surveyor->model.devices[event->device];
    struct track *track = surveyor->survey->tracks[event->device];
    if (!device || !track)
        return;
    step_list_follow(&track->steps, device);
    if (!is_listed_failure(surveyor->final, event))
        return;
    close_stretch(surveyor);
    struct row *row = add_state(surveyor, &surveyor->model, device, NULL, TRACK_OOM);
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

/* Of the time before a checkpoint, whatever was not replayed comes from its outline. */
static void resume(void *context)
{
    struct surveyor *surveyor = context;
    struct history history = {.next_time = surveyor->covered};
    history_take(&history, &surveyor->model);
    vec_each (row, &history.rows)
        if (is_shown(surveyor, surveyor->model.devices[row->device]))
            add_sample(surveyor->survey->tracks[row->device], &row->sample);
    vec_free(&history.rows);
    if (!surveyor->started) {
        surveyor->first_event = surveyor->model.coverage.events;
        surveyor->first_time = surveyor->model.time;
    }
    surveyor->stretch_start = surveyor->model.coverage.events;
    add_all_now(surveyor, surveyor->model.time, 0);
}

/* Of an OOM that the ring has lost, a trace keeps the totals; of the first and last, the sites. */
static void add_lost_failure(struct surveyor *surveyor, const struct failure_point *point)
{
    const struct model *final = surveyor->final;
    struct track *track = surveyor->survey->tracks[point->device];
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
        hold_sites(surveyor, row, &kept[i]->profile);
    }
}

static void finish(struct surveyor *surveyor)
{
    const struct model *final = surveyor->final;
    close_stretch(surveyor);
    devices_each (device, final) {
        struct lane *lane = &surveyor->lanes[device->index];
        if (lane->best_row != UNKNOWN)
            hold(surveyor, device->index, lane->best_row, &lane->best, false);
        layout_free(&lane->best);
        if (!lane->has_peak)
            add_state(surveyor, final, device, &device->watermarks[WATERMARK_PEAK], TRACK_PEAK);
    }
    vec_each (point, &final->failure_points)
        add_lost_failure(surveyor, point);
    devices_each (device, final) {
        unsigned flags = TRACK_END | (surveyor->asked == UNKNOWN ? 0 : TRACK_ASKED);
        add_state(surveyor, final, device, NULL, flags)->time = final->time;
    }
}

static uint64_t weight_of(const struct device *device)
{
    return is_gpu(device->index) ? 16 : 1;
}

void survey_take(struct survey *survey, struct trace *trace, uint64_t allowance, uint64_t asked)
{
    const struct model *final = &trace->model;
    struct surveyor *surveyor = memory_zeroed(sizeof *surveyor);
    *survey = (struct survey){.names.catalog = &trace->catalog};
    surveyor->survey = survey;
    surveyor->final = final;
    surveyor->asked = asked;
    surveyor->finale_end =
        (final->last_failure ? final->last_failure->profile.coverage : final->coverage).events;
    uint64_t weights = 0, gpus = 0;
    devices_each (device, final) {
        weights += weight_of(device);
        gpus += is_gpu(device->index);
    }
    surveyor->allowance = allowance / max_u64(gpus, 1);
    devices_each (device, final) {
        survey->tracks[device->index] = memory_zeroed(sizeof(struct track));
        survey->tracks[device->index]->steps.limit = surveyor->allowance / STEP_BYTES + 2;
        surveyor->lanes[device->index] = (struct lane){
            .best_row = UNKNOWN,
            .records = allowance / 2 / ALBUM_BLOCK_BYTES * weight_of(device) / weights};
    }
    struct follower follower = {
        .resume = resume, .see = see, .prepare = prepare, .context = surveyor};
    trace_follow(trace, &surveyor->model, END_OF_TRACE, &follower);
    finish(surveyor);
    model_free(&surveyor->model);
    layout_free(&surveyor->layout);
    free(surveyor);
}

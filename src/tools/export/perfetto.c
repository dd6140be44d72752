/* A process as Perfetto's tracks: counters, allocations, segments and failures for each device, and
 * the program's steps and ranges. Times are on the wall clock, so that ranks line up. */
#include "tools/export/packets.h"

#include "core/report/report.h"
#include "core/stacks/naming.h"
#include "tools/export/facts.h"

enum track {
    TRACK_ALLOCATED,
    TRACK_RESERVED,
    TRACK_STRANDED,
    TRACK_OTHER,
    COUNTERS,
    TRACK_BLOCKS = COUNTERS,
    TRACK_SEGMENTS,
    TRACK_EVENTS,
    TRACK_HELD,
    TRACKS,
};

enum argument {
    ARGUMENT_BYTES = 1,
    ARGUMENT_AT,
    ARGUMENT_STACK,
    ARGUMENT_FREE,
    ARGUMENT_FIRST_FACT
};

/* The numbers of interned texts up to this are those of stacks. */
enum { LAST_STACK_TEXT = MAX_DEFINITIONS };

struct writer {
    struct sequence sequence;
    struct device_tracks {
        uint64_t tracks[TRACKS]; /* each 0 until it is used */
        uint64_t shown[COUNTERS];
    } devices[MAX_DEVICES];
    VEC(bool) interned; /* by stack */
    struct facts facts;
    size_t interned_facts; /* how many of their texts */
    uint64_t step, step_track;
    VEC(struct open_range) ranges;
    struct hash_table range_tracks; /* by owner */
};

static uint64_t track_of(struct writer *writer, uint16_t device, enum track track)
{
    static const char *const names[TRACKS] = {"allocated",     "reserved",    "stranded",
                                              "other",         "allocations", "segments",
                                              "peak and OOMs", "older blocks"};
    uint64_t *id = &writer->devices[device].tracks[track];
    if (*id)
        return *id;
    char name[64];
    struct short_text scale = device_name(device);
    snprintf(name, sizeof name, "%s %s", scale.text, names[track]);
    return *id = track < COUNTERS ? sequence_add_counter(&writer->sequence, name, scale.text)
                                  : sequence_add_track(&writer->sequence, name);
}

static void write_totals(struct writer *writer, uint16_t device, uint64_t time,
                         struct totals totals)
{
    const uint64_t values[COUNTERS] = {totals.allocated, totals.reserved, totals.stranded,
                                       totals.other};
    struct device_tracks *own = &writer->devices[device];
    for (enum track track = 0; track < COUNTERS; track++) {
        if (values[track] == UNKNOWN || values[track] == own->shown[track])
            continue;
        own->shown[track] = values[track];
        sequence_count(&writer->sequence, track_of(writer, device, track), time, values[track]);
    }
}

/* Returns the number of both its site's name and its text. */
static uint64_t intern_stack(struct writer *writer, const struct catalog *catalog, uint32_t stack)
{
    stack = catalog_stack(catalog, stack) ? stack : 0;
    if (*vec_reach(&writer->interned, stack))
        return stack + 1;
    writer->interned.items[stack] = true;
    CLEANUP(text_free) struct text name = {0}, text = {0};
    text_site_name(&name, catalog, stack);
    sequence_intern(&writer->sequence, INTERNED_NAME, stack + 1, text_string(&name));
    AUTO_FREE frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    vec_each (frame, &frames) {
        const char *heading = stack_heading(parts, (size_t)(frame - frames.items));
        if (heading)
            text_add(&text, "%s\n", heading);
        text_frame(&text, *frame);
        text_add(&text, "\n");
    }
    sequence_intern(&writer->sequence, INTERNED_TEXT, stack + 1, text_string(&text));
    return stack + 1;
}

static void add_facts(struct writer *writer, const struct block *block)
{
    struct sequence *sequence = &writer->sequence;
    struct block_facts known = facts_of(&writer->facts, block);
    if (writer->facts.texts.count && !writer->interned_facts)
        for (enum fact fact = 0; fact < FACTS; fact++)
            sequence_intern(sequence, INTERNED_ARGUMENT, ARGUMENT_FIRST_FACT + fact,
                            fact_names[fact]);
    while (writer->interned_facts < writer->facts.texts.count) {
        uint32_t number = (uint32_t)++writer->interned_facts;
        sequence_intern(sequence, INTERNED_TEXT, LAST_STACK_TEXT + number,
                        facts_text(&writer->facts, number));
    }
    for (enum fact fact = 0; fact < FACTS; fact++)
        if (known.numbers[fact])
            sequence_argument(sequence, ARGUMENT_FIRST_FACT + fact, ARGUMENT_TEXT,
                              LAST_STACK_TEXT + known.numbers[fact]);
}

static void write_instant(struct changes *changes, const struct change *change, enum track which,
                          const char *name)
{
    struct writer *writer = changes->context;
    struct sequence *sequence = &writer->sequence;
    const struct block *block = &change->block;
    uint64_t track = track_of(writer, block->device, which);
    uint64_t stack = intern_stack(writer, &changes->trace->catalog, block->stack);
    if (name)
        sequence_name(sequence, name);
    else
        sequence_interned_name(sequence, stack);
    if (block->size != UNKNOWN)
        sequence_argument(sequence, ARGUMENT_BYTES, ARGUMENT_NUMBER, block->size);
    if (change->kind != CHANGE_FAILURE && has_address(block))
        sequence_argument(sequence, ARGUMENT_AT, ARGUMENT_ADDRESS, block->address);
    if (change->kind == CHANGE_FAILURE && change->free != UNKNOWN)
        sequence_argument(sequence, ARGUMENT_FREE, ARGUMENT_NUMBER, change->free);
    add_facts(writer, block);
    sequence_argument(sequence, ARGUMENT_STACK, ARGUMENT_TEXT, stack);
    sequence_event(sequence, INSTANT, track, change->time);
}

static void take(struct changes *changes, const struct change *change)
{
    struct writer *writer = changes->context;
    const struct block *block = &change->block;
    if (change->kind == CHANGE_FAILURE) {
        write_instant(changes, change, TRACK_EVENTS, "OOM");
        return;
    }
    write_totals(writer, block->device, change->time, change->totals);
    if (block->role == ROLE_SEGMENT && change->kind != CHANGE_HELD)
        write_instant(changes, change, TRACK_SEGMENTS,
                      change->kind == CHANGE_ALLOC ? "taken" : "released");
    else if (change->kind == CHANGE_ALLOC)
        write_instant(changes, change, TRACK_BLOCKS, NULL);
    else if (change->kind == CHANGE_HELD && block_facts_key(facts_of(&writer->facts, block)))
        write_instant(changes, change, TRACK_HELD, NULL);
}

static void write_step(struct writer *writer, const struct model *model)
{
    struct sequence *sequence = &writer->sequence;
    if (writer->step == model->annotations.steps)
        return;
    if (writer->step_track)
        sequence_event(sequence, SLICE_END, writer->step_track, model->time);
    else
        writer->step_track = sequence_add_track(sequence, "steps");
    writer->step = model->annotations.steps;
    sequence_name(sequence, format_short("step %" PRIu64, writer->step).text);
    sequence_event(sequence, SLICE_BEGIN, writer->step_track, model->time);
}

static uint64_t range_track(struct writer *writer, uint64_t owner)
{
    uint64_t key = hash_step(0, owner), track = hash_get(&writer->range_tracks, key);
    if (track)
        return track;
    struct short_text name = format_short("ranges %zu", writer->range_tracks.count + 1);
    track = sequence_add_track(&writer->sequence, name.text);
    hash_put(&writer->range_tracks, key, track);
    return track;
}

static void open_range(struct writer *writer, const struct model *model,
                       const struct open_range *range)
{
    uint64_t track = range_track(writer, range->owner);
    *vec_push(&writer->ranges) = *range;
    sequence_name(&writer->sequence, model->annotations.names.items[range->index].name);
    sequence_event(&writer->sequence, SLICE_BEGIN, track, model->time);
}

static void write_range(struct writer *writer, const struct model *model, const struct event *event)
{
    size_t kept = 0, open = model->annotations.open.count;
    vec_each (range, &writer->ranges) {
        if (range->owner != event->owner || range->depth < event->depth)
            writer->ranges.items[kept++] = *range;
        else
            sequence_event(&writer->sequence, SLICE_END, range_track(writer, range->owner),
                           model->time);
    }
    writer->ranges.count = kept;
    const struct open_range *newest = open ? &model->annotations.open.items[open - 1] : NULL;
    if (newest && newest->owner == event->owner && newest->depth == event->depth)
        open_range(writer, model, newest);
}

static void see(struct changes *changes, const struct event *event)
{
    if (event->kind == EVENT_STEP)
        write_step(changes->context, &changes->model);
    else if (event->kind == EVENT_RANGE)
        write_range(changes->context, &changes->model, event);
    else if (changes->model.devices[event->device]) /* a pool may have grown, with no new block */
        write_totals(changes->context, event->device, event->time,
                     changes_totals(changes, event->device));
}

static int by_time(const void *left, const void *right)
{
    return compare_u64(((const struct sample *)left)->time, ((const struct sample *)right)->time);
}

/* Of what the ring has lost, a checkpoint keeps the extremes. */
static void write_lost_time(struct writer *writer, const struct device *device,
                            struct window window)
{
    vec_each (kept, &device->intervals) {
        struct interval interval = *kept;
        qsort(interval.samples, SAMPLES, sizeof *interval.samples, by_time);
        for (const struct sample *at = interval.samples; at < interval.samples + SAMPLES; at++)
            if (at->time >= window.from)
                write_totals(
                    writer, device->index, at->time,
                    (struct totals){at->allocated, at->reserved, at->stranded, .other = UNKNOWN});
    }
}

static void begin(struct changes *changes)
{
    struct writer *writer = changes->context;
    const struct model *model = &changes->model;
    devices_each (device, model)
        write_lost_time(writer, device, changes->window);
    write_step(writer, model);
    vec_each (range, &model->annotations.open)
        open_range(writer, model, range);
}

static void end(struct changes *changes)
{
    struct writer *writer = changes->context;
    struct sequence *sequence = &writer->sequence;
    const struct model *model = &changes->model;
    if (writer->step_track)
        sequence_event(sequence, SLICE_END, writer->step_track, model->time);
    vec_each (range, &writer->ranges)
        sequence_event(sequence, SLICE_END, range_track(writer, range->owner), model->time);
    devices_each (device, &changes->trace->model) {
        const struct watermark *peak = &device->watermarks[WATERMARK_PEAK];
        if (peak->time < changes->window.from || peak->time > changes->window.to)
            continue;
        uint64_t track = track_of(writer, device->index, TRACK_EVENTS);
        sequence_name(sequence, "peak");
        sequence_argument(sequence, ARGUMENT_BYTES, ARGUMENT_NUMBER, peak->totals.allocated);
        sequence_event(sequence, INSTANT, track, peak->time);
    }
}

/* Perfetto takes equal pids for one process, and those of two hosts can be equal. */
static uint64_t unused_pid(struct export_file *file, uint64_t pid)
{
    for (pid = max_u64(pid % (INT32_MAX / 2), 1); hash_get(&file->pids, hash_step(0, pid));)
        pid++;
    hash_put(&file->pids, hash_step(0, pid), pid);
    return pid;
}

static void begin_process(struct sequence *sequence, const struct trace *trace)
{
    static const char *const arguments[] = {[ARGUMENT_BYTES] = "bytes",
                                            [ARGUMENT_AT] = "address",
                                            [ARGUMENT_STACK] = "stack",
                                            [ARGUMENT_FREE] = "free_bytes"};
    const struct identity *identity = &trace->reader.identity;
    AUTO_FREE struct buffer name = {0};
    buffer_printf(&name, "%s", process_name(identity).text);
    if (*identity->host)
        buffer_printf(&name, " on %s", identity->host);
    if (coverage_has(&trace->model.coverage, TROUBLE_SIMULATED))
        buffer_printf(&name, ", simulated");
    for (size_t i = ARGUMENT_BYTES; i < COUNT_OF(arguments); i++)
        sequence_intern(sequence, INTERNED_ARGUMENT, i, arguments[i]);
    sequence_begin(sequence, unused_pid(sequence->file, identity->pid), buffer_string(&name));
}

const char *export_perfetto(struct export_file *file, struct trace *trace, struct window window)
{
    struct writer writer = {
        .sequence = {file, ++file->processes, .start_ns = trace->reader.identity.start_unix_ns},
        .facts = facts_gather(trace, window)};
    struct changes changes = {trace, window, take, begin, see, end, .context = &writer};
    begin_process(&writer.sequence, trace);
    changes_follow(&changes);
    sequence_free(&writer.sequence);
    vec_free(&writer.interned);
    facts_free(&writer.facts);
    vec_free(&writer.ranges);
    hash_clear(&writer.range_tracks);
    return NULL;
}

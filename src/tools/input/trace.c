#include "tools/input/trace.h"

#include "base/host.h"
#include "core/analysis/summary.h"
#include "core/checkpoint/checkpoint.h"
#include "core/model/profile.h"
#include "core/model/timeline.h"
#include "core/stacks/naming.h"
#include "tools/input/definitions.h"
#include "tools/input/epochs.h"
#include "trace/batch.h"

#include <sys/stat.h>

#define DAMAGED "part of the trace is damaged or missing; the rest is shown"
#define CUT_SHORT "the trace is cut short or its end is damaged; it is shown up to there"
#define ABANDONED "the recorder ran out of host memory and stopped; the job went on from there"
#define ONLY_TOTALS "for room, the bundle kept only this process's totals"
#define FOLDED_TAIL "the last moments cannot follow a folded checkpoint, and are left out"

/* A bundle stores its damage as a position in this list, counted from 1. */
static const char *const damages[] = {DAMAGED, CUT_SHORT, ABANDONED, FOLDED_TAIL};

/* One pass over a trace, from some checkpoint up to a time. */
struct reading {
    const struct reader *reader;
    struct model *model;
    struct history *history;
    uint64_t until;
    const struct chunk *last; /* that the model has taken in, or NULL */
    bool stopped, needs_checkpoint;
    bool may_lack_stacks; /* it began at a checkpoint, which may have had no room for them all */
    bool splits_epochs;   /* it may replay them side by side */
    const char *damage;
    struct buffer raw;
    const struct follower *follower;
    struct bookmark *bookmark;
    event_sink *tap; /* receives the tail's events */
    void *tap_context;
};

static uint64_t next_sequence(const struct reading *reading)
{
    return reading->last ? reading->last->header.sequence + 1 : 1;
}

static void prepare(const struct reading *reading, const struct event *event)
{
    if (reading->follower && reading->follower->prepare)
        reading->follower->prepare(reading->follower->context, event);
}

static inline bool apply(void *context, const struct event *event, const uint8_t *payload)
{
    struct reading *reading = context;
    reading->stopped = event->time > reading->until;
    if (reading->stopped)
        return false;
    prepare(reading, event);
    model_apply(reading->model, event, payload);
    if (reading->follower)
        reading->follower->see(reading->follower->context, event);
    return true;
}

static void apply_watched(struct reading *reading, const struct event_window *window)
{
    const struct follower *follower = reading->follower;
    bool may_skip = follower && follower->skip && reading->until == END_OF_TRACE;
    for (size_t i = 0, count; i < window->count; i += max_u64(count, 1)) {
        count =
            may_skip ? follower->skip(follower->context, window->events + i, window->count - i) : 0;
        if (count)
            model_apply_all(reading->model, window->events + i, window->payloads + i, count);
        else if (!apply(reading, &window->events[i], window->payloads[i]))
            break;
    }
}

static bool passes(const struct event_window *window, uint64_t time)
{
    for (size_t i = 0; time != END_OF_TRACE && i < window->count; i++)
        if (window->events[i].time > time)
            return true;
    return false;
}

/* Returns false if the batch is malformed. */
static bool apply_batch(struct reading *reading, struct cursor batch)
{
    struct event_window window;
    struct batch_decoder *decoder = batch_open(batch);
    while (!reading->stopped && batch_next(decoder, &window)) {
        if (reading->follower || passes(&window, reading->until))
            apply_watched(reading, &window);
        else
            model_apply_all(reading->model, window.events, window.payloads, window.count);
    }
    return batch_close(decoder);
}

/* What comes after a checkpoint is kept in finer intervals than the checkpoint's own. */
static void refine_history(struct reading *reading)
{
    const struct reader *reader = reading->reader;
    struct model *model = reading->model;
    uint64_t last =
        reader->chunks.count ? reader->chunks.items[reader->chunks.count - 1].header.time : 0;
    size_t stretches = reading->history->stretches;
    history_take(reading->history, model);
    if (reading->history->skips_steps)
        model_skip_steps(model);
    /* Narrow intervals would only be merged again, unless the run is too short to fill them. */
    timeline_refine(model, stretches,
                    reader->summary.events > stretches ? minus_or_zero(last, model->time) : 0);
}

/* `checkpoint` is the state after `chunk`. */
static bool restore_from(struct reading *reading, const struct chunk *chunk,
                         const struct buffer *checkpoint)
{
    struct model restored;
    model_init(&restored, reading->model->catalog);
    if (!checkpoint_read(&restored, cursor_over(checkpoint->items, checkpoint->count))) {
        model_free(&restored);
        return false;
    }
    if (reading->history)
        history_take(reading->history, reading->model);
    prepare(reading, NULL);
    model_replace(reading->model, &restored);
    if (reading->history)
        refine_history(reading);
    if (reading->follower)
        reading->follower->resume(reading->follower->context);
    reading->needs_checkpoint = false;
    reading->may_lack_stacks = true;
    reading->last = chunk;
    return true;
}

static bool restore(struct reading *reading, const struct chunk *chunk)
{
    return reader_unpack(reading->reader, chunk, &reading->raw) &&
           restore_from(reading, chunk, &reading->raw);
}

static void note_damage(struct reading *reading, const char *damage, enum loss loss)
{
    if (loss <= reading->model->coverage.damage)
        return;
    reading->damage = damage;
    model_note_damage(reading->model, loss);
}

static void note_gap(struct reading *reading)
{
    note_damage(reading, DAMAGED, LOSS_EVENTS);
    reading->needs_checkpoint = true;
}

/* A batch that cannot be unpacked is passed over, so that whatever comes next finds a gap before
 * it. If that is the tail, it may still hold the events. */
static void read_chunk(struct reading *reading, const struct chunk *chunk)
{
    if (chunk->header.sequence != next_sequence(reading))
        note_gap(reading);
    reading->stopped = chunk->header.time > reading->until;
    if (reading->stopped)
        return;
    if (chunk->header.type == CHUNK_BATCH) {
        if (!reader_unpack(reading->reader, chunk, &reading->raw))
            return;
        if (!apply_batch(reading, cursor_over(reading->raw.items, reading->raw.count)) &&
            !reading->stopped)
            note_gap(reading);
    } else if (chunk->header.type == CHUNK_CHECKPOINT &&
               (reading->needs_checkpoint || model_is_folded(reading->model))) {
        restore(reading, chunk);
    } else if (reading->may_lack_stacks) {
        definitions_take(reading->model->catalog, reading->reader, chunk);
    }
    reading->last = chunk;
}

static bool starts_epoch(const struct chunk *chunk, uint64_t until)
{
    return chunk->header.type == CHUNK_CHECKPOINT && chunk->header.time <= until;
}

/* Returns the index of the chunk to go on from. */
static size_t start_latest(struct reading *reading, uint64_t until)
{
    const struct chunk *chunks = reading->reader->chunks.items;
    for (size_t i = reading->reader->chunks.count; i > 0; i--)
        if (starts_epoch(&chunks[i - 1], until) && restore(reading, &chunks[i - 1]))
            return i;
    return 0;
}

static size_t start_earliest(struct reading *reading)
{
    const struct chunk *chunks = reading->reader->chunks.items;
    if (reading->history)
        refine_history(reading);
    for (size_t i = 0; i < reading->reader->chunks.count && chunks->header.sequence > 1; i++)
        if (starts_epoch(&chunks[i], END_OF_TRACE) && restore(reading, &chunks[i]))
            return i + 1;
    return 0;
}

/* A later checkpoint of the recorder's is the better start, and the only one once the ring has
 * wrapped past the bookmark. Returns 0 to start elsewhere. */
static size_t start_at_bookmark(struct reading *reading)
{
    const struct bookmark *bookmark = reading->bookmark;
    for (size_t i = reading->reader->chunks.count; i > 0; i--) {
        const struct chunk *chunk = &reading->reader->chunks.items[i - 1];
        if (chunk->header.header_checksum == bookmark->chunk &&
            restore_from(reading, chunk, &bookmark->checkpoint))
            return i;
        if (chunk->header.type == CHUNK_CHECKPOINT)
            break;
    }
    return 0;
}

/* A checkpoint says nothing of damage, and a folded model must load each later one anyway. */
static void move_bookmark(struct reading *reading)
{
    struct bookmark *bookmark = reading->bookmark;
    if (!reading->last || reading->damage || reading->model->exited ||
        model_is_folded(reading->model)) {
        bookmark_free(bookmark);
    } else if (bookmark->chunk != reading->last->header.header_checksum) {
        bookmark->chunk = reading->last->header.header_checksum;
        checkpoint_write(&bookmark->checkpoint, reading->model,
                         (struct checkpoint_detail){.stacks = ALL_STACKS}, NULL);
    }
}

void bookmark_free(struct bookmark *bookmark)
{
    vec_free(&bookmark->checkpoint);
    *bookmark = (struct bookmark){0};
}

static size_t start(struct reading *reading)
{
    const struct follower *follower = reading->follower;
    size_t next = reading->bookmark ? start_at_bookmark(reading) : 0;
    if (!reading->history && !follower)
        return next ? next : start_latest(reading, reading->until);
    if (follower && follower->from)
        next = start_latest(reading, follower->from);
    return next ? next : start_earliest(reading);
}

static bool apply_tail(void *context, const struct event *event, const uint8_t *payload)
{
    struct reading *reading = context;
    /* Frees in the tail do not say whose they are, and a folded model cannot look that up. */
    bool frees = event->kind == EVENT_FREE || event->kind == EVENT_TENSOR_FREE ||
                 event->kind == EVENT_CONTEXT_END;
    if (frees && model_is_folded(reading->model) && event->time <= reading->until) {
        note_damage(reading, FOLDED_TAIL, LOSS_END);
        return false;
    }
    if (reading->tap) {
        struct event described = *event;
        model_describe_free(reading->model, &described);
        reading->tap(reading->tap_context, &described, payload);
    }
    return apply(context, event, payload);
}

static void add_at_end(struct reading *reading, struct event event)
{
    event.time = reading->model->time;
    model_apply(reading->model, &event, NULL);
    if (reading->tap)
        reading->tap(reading->tap_context, &event, NULL);
}

static enum ending ending_when_read(const struct reader *reader, bool is_live)
{
    enum ending ending = ending_of(reader);
    return is_live && ending == ENDED_UNKNOWN ? ENDED_RUNNING : ending;
}

/* What the header says of the end becomes events, which a bundle can keep. */
static void note_end(struct reading *reading, bool is_whole)
{
    const struct reader *reader = reading->reader;
    enum ending ending = ending_when_read(reader, reading->bookmark);
    uint64_t troubles = 0;
    /* A snapshot, whose pid is 0, was not cut off. */
    if (is_whole && reader->identity.pid && ending != ENDED_EXIT && ending != ENDED_RUNNING)
        troubles |= 1 << TROUBLE_END_MISSING;
    if (reader->index.flags & TAIL_DISK_FULL)
        troubles |= 1 << TROUBLE_DISK_FULL;
    if (is_whole && reader->index.lost)
        add_at_end(reading, (struct event){.kind = EVENT_LOST, .size = reader->index.lost});
    if (troubles)
        add_at_end(reading, (struct event){.kind = EVENT_TROUBLE, .troubles = troubles});
}

/* `skipped` counts the chunks before the checkpoint that the reading began at. */
static void read_tail(struct reading *reading, size_t skipped)
{
    if (!reading->bookmark)
        definitions_take_for_tail(reading->model->catalog, reading->reader, skipped);
    uint64_t next_event = reading->last ? reading->last->header.next_event : 0;
    bool is_whole = reader_read_tail(reading->reader, next_event, apply_tail, reading);
    if (reading->stopped)
        return;
    bool is_abandoned = reading->reader->index.flags & TAIL_ABANDONED;
    if (is_abandoned || !is_whole)
        note_damage(reading, is_abandoned ? ABANDONED : CUT_SHORT, LOSS_END);
    note_end(reading, is_whole && !is_abandoned);
}

/* A bundle's trace has no tail, and its summary names its last chunk. */
static void check_packed_end(struct reading *reading)
{
    const struct reader *reader = reading->reader;
    uint64_t stored = min_u64(reader->identity.packing.damage, COUNT_OF(damages));
    if (!reader->has_summary || next_sequence(reading) != reader->summary.last_chunk + 1)
        note_damage(reading, CUT_SHORT, LOSS_END);
    if (stored)
        note_damage(reading, damages[stored - 1], stored == 1 ? LOSS_EVENTS : LOSS_END);
    if (reader->identity.packing.trimming == TRIMMED_TO_TOTALS)
        note_damage(reading, ONLY_TOTALS, LOSS_HISTORY);
}

static const char *run(struct reading *reading, struct catalog *catalog)
{
    const struct reader *reader = reading->reader;
    model_init(reading->model, catalog);
    size_t first = start(reading);
    size_t next = reading->splits_epochs ? epochs_replay(reading->model, reader, first) : first;
    if (next > first)
        reading->last = &reader->chunks.items[next - 1];
    for (; next < reader->chunks.count && !reading->stopped; next++)
        read_chunk(reading, &reader->chunks.items[next]);
    if (reading->bookmark)
        move_bookmark(reading);
    if (!reading->stopped && reader->identity.packing.is_packed)
        check_packed_end(reading);
    else if (!reading->stopped && !reading->model->exited)
        read_tail(reading, minus_or_zero(first, 1));
    vec_free(&reading->raw);
    return reading->damage;
}

/* A pass after the first may find damage where that one did not look. */
void trace_follow(struct trace *trace, struct model *model, uint64_t until,
                  const struct follower *follower)
{
    struct reading reading = {&trace->reader, model, .until = until, .follower = follower};
    const char *damage = run(&reading, &trace->catalog);
    trace->damage = trace->damage ? trace->damage : damage;
}

bool trace_read_chunks(struct trace *trace, struct model *model, size_t count)
{
    struct reader part = trace->reader;
    part.chunks.count = count;
    part.has_index = false;
    struct reading reading = {&part, model, .until = END_OF_TRACE};
    run(&reading, &trace->catalog);
    return !reading.needs_checkpoint && reading.last == &part.chunks.items[count - 1];
}

void trace_read_tail(struct trace *trace, event_sink *sink, void *context)
{
    struct model model;
    struct reading reading = {&trace->reader, &model, .until = END_OF_TRACE, .tap = sink,
                              .tap_context = context};
    if (!trace->reader.has_index)
        return;
    run(&reading, &trace->catalog);
    model_free(&model);
}

uint64_t trace_damage_number(const struct trace *trace)
{
    for (size_t i = 0; trace->damage && i < COUNT_OF(damages); i++)
        if (strcmp(trace->damage, damages[i]) == 0)
            return i + 1;
    return 0;
}

enum ending ending_of(const struct reader *reader)
{
    const struct identity *identity = &reader->identity;
    if (reader_saw_exit(reader))
        return ENDED_EXIT;
    if (identity->packing.is_packed)
        return identity->packing.ending;
    if (identity->pid_space != host_pid_space() || !identity->process_start)
        return ENDED_UNKNOWN;
    if (host_process_start(identity->pid) == identity->process_start)
        return ENDED_RUNNING;
    return reader->index.flags & TAIL_RAW_EXIT ? ENDED_GONE : ENDED_KILLED;
}

const char *ending_name(enum ending ending)
{
    static const char *const names[] = {"unknown", "exit", "killed", "running", "unknown"};
    return names[ending];
}

static bool (*frame_namer)(struct trace *trace);

void trace_name_frames_with(bool (*namer)(struct trace *trace))
{
    frame_namer = namer;
}

static void history_take_back(struct history *history, const struct history *given)
{
    if (history) {
        history->rows.count = given->rows.count;
        history->next_time = given->next_time;
    }
}

static bool has_failed(const struct model *model)
{
    return model->failure_count || model->open_failures || model->coverage.recovered;
}

/* A failure is judged by function names as it is read, so new names take a second pass. That pass
 * makes the bookmark anew, with the names, so that the next load needs only one. */
static void read_named(struct trace *trace, struct history *history, struct bookmark *bookmark)
{
    struct history given = history ? *history : (struct history){0};
    struct reading first = {&trace->reader, &trace->model, history, END_OF_TRACE,
                            .bookmark = bookmark};
    struct reading second = first;
    /* An epoch's own checkpoint lacks the new names, so the second pass goes in order. */
    bool wants_only_rows = first.splits_epochs = history && history->skips_steps;
    trace->damage = run(&first, &trace->catalog);
    if (!frame_namer || !frame_namer(trace) || (wants_only_rows && !has_failed(&trace->model)))
        return;
    model_free(&trace->model);
    history_take_back(history, &given);
    if (bookmark)
        bookmark_free(bookmark);
    trace->damage = run(&second, &trace->catalog);
}

static const char *load_once(struct trace *trace, const char *path, struct history *history,
                             struct bookmark *bookmark)
{
    *trace = (struct trace){0};
    struct reader *reader = &trace->reader;
    const char *problem = input_open(reader, path);
    if (problem || (problem = reader_scan(reader)))
        return problem;
    read_named(trace, history, bookmark);
    trace->ending = trace->model.exited ? ENDED_EXIT : ending_when_read(reader, bookmark);
    if (trace->ending == ENDED_KILLED && !reader->has_index && !reader->identity.packing.is_packed)
        trace->ending = ENDED_UNKNOWN; /* an exit may be in the part that is gone */
    if (trace->ending != ENDED_RUNNING)
        failures_settle(&trace->model);
    if (history)
        history_finish(history, &trace->model);
    return NULL;
}

static bool has_changed(const char *path, const struct stat *before)
{
    struct stat now;
    return stat(path, &now) == 0 && memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) != 0;
}

/* A running job's ring can wrap under a slow reader, which then finds what looks like damage. */
static const char *load(struct trace *trace, const char *path, struct history *history,
                        struct bookmark *bookmark)
{
    enum { ATTEMPTS_ALLOWED = 4 };
    struct history given = history ? *history : (struct history){0};
    for (int attempt = 1;; attempt++) {
        struct stat before = {0};
        stat(path, &before);
        const char *problem = load_once(trace, path, history, bookmark);
        bool may_have_raced =
            (attempt == 1 && trace->ending == ENDED_RUNNING) || has_changed(path, &before);
        if (problem || !trace->damage || attempt == ATTEMPTS_ALLOWED || !may_have_raced)
            return problem;
        trace_close(trace);
        history_take_back(history, &given);
    }
}

const char *trace_load(struct trace *trace, const char *path, struct history *history)
{
    return load(trace, path, history, NULL);
}

const char *trace_load_from(struct trace *trace, const char *path, struct bookmark *bookmark)
{
    return load(trace, path, NULL, bookmark);
}

enum loss trace_loss(const struct trace *trace)
{
    const struct model *model = &trace->model;
    /* Only its exit shows that the writes went on after those that failed. */
    bool may_be_cut = coverage_has(&model->coverage, TROUBLE_WRITE_FAILED) && !model->exited;
    enum loss least = may_be_cut ? LOSS_END : trace->damage ? LOSS_HISTORY : LOSS_NONE;
    return max_u64(least, coverage_loss(&model->coverage));
}

const struct summary *lost_failure(const struct trace *trace)
{
    const struct summary *header = &trace->reader.summary;
    bool is_lost = trace->damage && trace->reader.has_summary &&
                   header->failures > trace->model.failure_count &&
                   header->failure_time >= trace->model.time;
    return is_lost ? header : NULL;
}

uint64_t failures_with_lost(const struct trace *trace)
{
    const struct summary *lost = lost_failure(trace);
    return lost ? lost->failures : trace->model.failure_count;
}

struct summary summary_with_lost_failure(const struct trace *trace, bool with_site)
{
    struct summary summary = summarize(&trace->model);
    const struct summary *lost = lost_failure(trace);
    summary.loss = trace_loss(trace);
    if (!lost)
        return summary;
    summary.failures = lost->failures;
    summary.failure_time = lost->failure_time;
    summary.requested = lost->requested;
    summary.allocations_since = lost->allocations_since;
    free(summary.failure_site);
    summary.failure_site = memory_strdup(with_site ? lost->failure_site : UNKNOWN_SITE);
    return summary;
}

uint64_t trace_earliest(const struct trace *trace)
{
    vec_each (chunk, &trace->reader.chunks) {
        if (chunk->header.sequence == 1)
            break;
        if (starts_epoch(chunk, END_OF_TRACE))
            return chunk->header.time;
    }
    return 0;
}

bool trace_rewind(struct trace *trace, struct model *model, uint64_t time)
{
    if (time < trace_earliest(trace)) {
        model_init(model, &trace->catalog);
        return false;
    }
    trace_follow(trace, model, time, NULL);
    model_wait_until(model, min_u64(time, trace->model.time));
    return true;
}

void trace_close(struct trace *trace)
{
    model_free(&trace->model);
    catalog_free(&trace->catalog);
    reader_close(&trace->reader);
}

#include "tools/input/trace.h"

#include "base/host.h"
#include "core/analysis/summary.h"
#include "core/checkpoint/checkpoint.h"
#include "core/model/fold.h"
#include "core/model/nursery.h"
#include "core/model/profile.h"
#include "tools/input/read_ahead.h"

#include <sys/stat.h>

#define DAMAGED "part of the trace is damaged or missing; the rest is shown"
#define CUT_SHORT "the trace is cut short or its end is damaged; it is shown up to there"
#define ABANDONED "the recorder ran out of host memory and stopped; the job went on from there"
#define ONLY_TOTALS "for room, the bundle kept only this process's totals"
#define FOLDED_TAIL "the last moments cannot follow a folded checkpoint, and are left out"

/* A bundle stores a place in this list, from 1. */
static const char *const damages[] = {DAMAGED, CUT_SHORT, ABANDONED, FOLDED_TAIL};

struct replay {
    const struct reader *reader;
    struct model *model;
    struct history *history;
    uint64_t until;
    uint64_t next_sequence, queue_end;
    bool stopped, needs_checkpoint;
    struct read_ahead ahead;
    struct nursery *nursery;
    const char *damage;
    struct buffer raw;
    const struct follower *follower;
    event_sink *tap; /* receives the tail's events */
    void *tap_context;
};

static void prepare(const struct replay *replay, const struct event *event)
{
    if (replay->follower && replay->follower->prepare)
        replay->follower->prepare(replay->follower->context, event);
}

static bool apply(void *context, const struct event *event, const uint8_t *payload)
{
    struct replay *replay = context;
    replay->stopped = event->time > replay->until;
    if (replay->stopped)
        return false;
    prepare(replay, event);
    model_apply(replay->model, event, payload);
    if (replay->follower)
        replay->follower->see(replay->follower->context, event);
    return true;
}

static void apply_all(struct replay *replay, const decoded_list *events)
{
    if (!replay->follower) {
        size_t applied = model_apply_all(replay->model, replay->nursery, events, replay->until);
        replay->stopped = applied < events->count;
        return;
    }
    vec_each (decoded, events) {
        __builtin_prefetch(decoded + PREFETCHED_EVENTS);
        if (!apply(replay, &decoded->event, decoded->payload))
            break;
    }
}

/* What comes after a checkpoint is replayed in finer intervals than the checkpoint's own. */
static void refine_history(struct replay *replay)
{
    const struct reader *reader = replay->reader;
    struct model *model = replay->model;
    uint64_t last =
        reader->chunks.count ? reader->chunks.items[reader->chunks.count - 1].header.time : 0;
    size_t stretches = replay->history->stretches;
    history_take(replay->history, model);
    model->lacks_steps |= replay->history->skips_steps;
    model->interval_limit = stretches;
    model->interval_end = 0;
    model->interval_width = 1;
    /* Narrower ones would only be merged again, unless the run is too short to fill them. */
    while (reader->summary.events > stretches && last > model->time &&
           model->interval_width < (last - model->time) / stretches)
        model->interval_width *= 2;
}

static bool restore(struct replay *replay, const struct chunk *chunk)
{
    struct model restored;
    model_init(&restored, replay->model->catalog);
    if (!reader_unpack(replay->reader, chunk, &replay->raw) ||
        !checkpoint_read(&restored, cursor_over(replay->raw.items, replay->raw.count))) {
        model_free(&restored);
        return false;
    }
    if (replay->history)
        history_take(replay->history, replay->model);
    prepare(replay, NULL);
    model_free(replay->model);
    *replay->model = restored;
    if (replay->history)
        refine_history(replay);
    if (replay->follower)
        replay->follower->resume(replay->follower->context);
    replay->needs_checkpoint = false;
    return true;
}

static void pass(struct replay *replay, const struct chunk *chunk)
{
    replay->next_sequence = chunk->header.sequence + 1;
    replay->queue_end = chunk->header.queue_end;
}

static void note_damage(struct replay *replay, const char *damage, enum loss loss)
{
    if (loss <= replay->model->coverage.damage)
        return;
    replay->damage = damage;
    replay->model->coverage.damage = loss;
}

static void note_gap(struct replay *replay)
{
    note_damage(replay, DAMAGED, LOSS_EVENTS);
    replay->needs_checkpoint = true;
}

/* A batch that cannot be unpacked is passed over, so that whatever comes next finds a gap before
 * it. If that is the tail, it may still hold the events. */
static void replay_chunk(struct replay *replay, const struct chunk *chunk)
{
    if (chunk->header.sequence != replay->next_sequence)
        note_gap(replay);
    replay->stopped = chunk->header.time > replay->until;
    if (replay->stopped)
        return;
    if (chunk->header.type == CHUNK_BATCH) {
        const struct decoded_batch *batch = read_ahead_take(&replay->ahead, replay->reader, chunk);
        if (!batch->unpacked)
            return;
        apply_all(replay, &batch->events);
        if (!batch->well_formed && !replay->stopped)
            note_gap(replay);
    } else if (chunk->header.type == CHUNK_CHECKPOINT &&
               (replay->needs_checkpoint || model_is_folded(replay->model))) {
        restore(replay, chunk);
    }
    pass(replay, chunk);
}

static bool starts_epoch(const struct chunk *chunk, uint64_t until)
{
    return chunk->header.type == CHUNK_CHECKPOINT && chunk->header.time <= until;
}

/* Returns the index of the chunk to go on from. */
static size_t start_latest(struct replay *replay, uint64_t until)
{
    const struct chunk *chunks = replay->reader->chunks.items;
    for (size_t i = replay->reader->chunks.count; i > 0; i--) {
        if (starts_epoch(&chunks[i - 1], until) && restore(replay, &chunks[i - 1])) {
            pass(replay, &chunks[i - 1]);
            return i;
        }
    }
    return 0;
}

static size_t start_earliest(struct replay *replay)
{
    const struct reader *reader = replay->reader;
    if (replay->history)
        refine_history(replay);
    for (size_t i = 0; i < reader->chunks.count && reader->chunks.items[0].header.sequence > 1;
         i++) {
        const struct chunk *chunk = &reader->chunks.items[i];
        if (starts_epoch(chunk, END_OF_TRACE) && restore(replay, chunk)) {
            pass(replay, chunk);
            return i + 1;
        }
    }
    return 0;
}

static size_t start(struct replay *replay)
{
    const struct follower *follower = replay->follower;
    if (!replay->history && !follower)
        return start_latest(replay, replay->until);
    size_t next = follower && follower->from ? start_latest(replay, follower->from) : 0;
    return next ? next : start_earliest(replay);
}

static bool apply_tail(void *context, const struct event *event, const uint8_t *payload)
{
    struct replay *replay = context;
    /* Frees in the tail do not say whose they are, and a folded model cannot look that up. */
    bool frees = event->kind == EVENT_FREE || event->kind == EVENT_TENSOR_FREE ||
                 event->kind == EVENT_CONTEXT_END;
    if (frees && model_is_folded(replay->model) && event->time <= replay->until) {
        note_damage(replay, FOLDED_TAIL, LOSS_END);
        return false;
    }
    if (replay->tap) {
        struct event described = *event;
        model_describe_free(replay->model, &described);
        replay->tap(replay->tap_context, &described, payload);
    }
    return apply(context, event, payload);
}

/* The marks tell of the end in their own way; a bundle keeps that as events. */
static void note_end(struct replay *replay, bool is_whole)
{
    const struct reader *reader = replay->reader;
    struct coverage *coverage = &replay->model->coverage;
    struct event lost = {.kind = EVENT_LOST, .time = replay->model->time};
    struct event trouble = {.kind = EVENT_TROUBLE, .time = replay->model->time};
    enum ending ending = ending_of(reader);
    /* A snapshot, whose pid is 0, was not cut off. */
    if (is_whole && reader->identity.pid && ending != ENDED_EXIT && ending != ENDED_RUNNING)
        trouble.troubles |= 1 << TROUBLE_END_MISSING;
    if (reader->marks.flags & TAIL_DISK_FULL)
        trouble.troubles |= 1 << TROUBLE_DISK_FULL;
    coverage->lost += lost.size = is_whole ? reader->marks.lost : 0;
    coverage->troubles |= trouble.troubles;
    if (replay->tap && lost.size)
        replay->tap(replay->tap_context, &lost, NULL);
    if (replay->tap && trouble.troubles)
        replay->tap(replay->tap_context, &trouble, NULL);
}

static void replay_tail(struct replay *replay)
{
    bool is_whole = reader_replay_tail(replay->reader, replay->queue_end, apply_tail, replay);
    if (replay->stopped)
        return;
    bool is_abandoned = replay->reader->marks.flags & TAIL_ABANDONED;
    if (is_abandoned || !is_whole)
        note_damage(replay, is_abandoned ? ABANDONED : CUT_SHORT, LOSS_END);
    note_end(replay, is_whole && !is_abandoned);
}

/* A bundle's trace has no tail, and its summary names its last chunk. */
static void check_packed_end(struct replay *replay)
{
    const struct reader *reader = replay->reader;
    uint64_t stored = min_u64(reader->identity.packing.damage, COUNT_OF(damages));
    if (!reader->has_summary || replay->next_sequence != reader->summary.last_chunk + 1)
        note_damage(replay, CUT_SHORT, LOSS_END);
    if (stored)
        note_damage(replay, damages[stored - 1], stored == 1 ? LOSS_EVENTS : LOSS_END);
    if (reader->identity.packing.trimming == TRIMMED_TO_TOTALS)
        note_damage(replay, ONLY_TOTALS, LOSS_HISTORY);
}

static const char *run(struct replay *replay, struct catalog *catalog)
{
    const struct reader *reader = replay->reader;
    replay->next_sequence = 1;
    replay->nursery = replay->follower ? NULL : memory_zeroed(sizeof *replay->nursery);
    model_init(replay->model, catalog);
    for (size_t next = start(replay); next < reader->chunks.count && !replay->stopped; next++)
        replay_chunk(replay, &reader->chunks.items[next]);
    if (!replay->stopped && reader->identity.packing.is_packed)
        check_packed_end(replay);
    else if (!replay->stopped && !replay->model->exited)
        replay_tail(replay);
    free(replay->nursery);
    vec_free(&replay->raw);
    read_ahead_free(&replay->ahead);
    return replay->damage;
}

static const char *replay_all(struct trace *trace, struct model *model, uint64_t until,
                              struct history *history, const struct follower *follower)
{
    struct replay replay = {&trace->reader, model, history, until, .follower = follower};
    return run(&replay, &trace->catalog);
}

bool trace_replay_chunks(struct trace *trace, struct model *model, size_t count)
{
    struct reader part = trace->reader;
    part.chunks.count = count;
    part.has_marks = false;
    struct replay replay = {&part, model, .until = END_OF_TRACE};
    run(&replay, &trace->catalog);
    return !replay.needs_checkpoint &&
           replay.next_sequence == part.chunks.items[count - 1].header.sequence + 1;
}

void trace_read_tail(struct trace *trace, event_sink *sink, void *context)
{
    struct model model;
    struct replay replay = {&trace->reader, &model, .until = END_OF_TRACE, .tap = sink,
                            .tap_context = context};
    if (!trace->reader.has_marks)
        return;
    run(&replay, &trace->catalog);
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
    return reader->marks.flags & TAIL_RAW_EXIT ? ENDED_GONE : ENDED_KILLED;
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

/* A failure is judged by function names as it is replayed, so new names take a second replay. */
static void replay_named(struct trace *trace, struct history *history)
{
    struct history given = history ? *history : (struct history){0};
    trace->damage = replay_all(trace, &trace->model, END_OF_TRACE, history, NULL);
    if (!frame_namer || !frame_namer(trace))
        return;
    model_free(&trace->model);
    history_take_back(history, &given);
    trace->damage = replay_all(trace, &trace->model, END_OF_TRACE, history, NULL);
}

static const char *load_once(struct trace *trace, const char *path, struct history *history)
{
    *trace = (struct trace){0};
    struct reader *reader = &trace->reader;
    const char *problem = input_open(reader, path);
    if (problem || (problem = reader_scan(reader)))
        return problem;
    replay_named(trace, history);
    trace->ending = trace->model.exited ? ENDED_EXIT : ending_of(reader);
    if (trace->ending == ENDED_KILLED && !reader->has_marks && !reader->identity.packing.is_packed)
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
const char *trace_load(struct trace *trace, const char *path, struct history *history)
{
    enum { ATTEMPTS_ALLOWED = 4 };
    struct history given = history ? *history : (struct history){0};
    for (int attempt = 1;; attempt++) {
        struct stat before = {0};
        stat(path, &before);
        const char *problem = load_once(trace, path, history);
        bool may_have_raced =
            (attempt == 1 && trace->ending == ENDED_RUNNING) || has_changed(path, &before);
        if (problem || !trace->damage || attempt == ATTEMPTS_ALLOWED || !may_have_raced)
            return problem;
        trace_close(trace);
        history_take_back(history, &given);
    }
}

enum loss trace_loss(const struct trace *trace)
{
    const struct model *model = &trace->model;
    /* Only its exit shows that the writes went on after those that failed. */
    bool may_be_cut = coverage_has(&model->coverage, TROUBLE_WRITE_FAILED) && !model->exited;
    enum loss least = may_be_cut ? LOSS_END : trace->damage ? LOSS_HISTORY : LOSS_NONE;
    return max_u64(least, coverage_loss(&model->coverage));
}

struct summary trace_summary(const struct trace *trace)
{
    struct summary summary = summarize(&trace->model);
    summary.loss = trace_loss(trace);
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
    const char *damage = replay_all(trace, model, time, NULL, NULL);
    trace->damage = trace->damage ? trace->damage : damage;
    model->time = min_u64(time, trace->model.time);
    return true;
}

void trace_follow(struct trace *trace, struct model *model, uint64_t until,
                  const struct follower *follower)
{
    const char *damage = replay_all(trace, model, until, NULL, follower);
    trace->damage = trace->damage ? trace->damage : damage;
}

void trace_close(struct trace *trace)
{
    model_free(&trace->model);
    catalog_free(&trace->catalog);
    reader_close(&trace->reader);
}

/* Writes the events that the recorder would have seen for a snapshot's history, as a trace file. */
#include "tools/pickle/import.h"

#include "core/analysis/summary.h"
#include "core/checkpoint/chunker.h"
#include "core/model/profile.h"
#include "tools/pickle/history.h"

#include <ctype.h>

enum { NOTE_LIMIT = 1024, DEVICE_SHIFT = 56 };
#define LARGEST_BATCH (16 * MIB)

/* The driver can refuse a request with a little more than its size free. */
#define DRIVER_SLACK (16 * MIB)

struct emitter {
    struct chunker *chunker;
    const struct pytorch_snapshot *snapshot;
    const struct snapshot_history *history;
    const struct history_op *op;
};

/* An event_sink that adds to a chunker, and flushes it as it fills. */
static bool add_event(void *chunker, const struct event *event, const uint8_t *payload)
{
    struct chunker *own = chunker;
    struct event copy = *event;
    chunker_add(own, &copy, payload);
    if (chunker_batch_is_full(own) || (payload && batch_size(&own->batch) > LARGEST_BATCH))
        chunker_flush(own, 0, false);
    return true;
}

/* Whether the events can say what each block asked for. An OOM's entry is rounded already. */
static bool has_request_sizes(const struct pytorch_snapshot *snapshot)
{
    return !snapshot->is_export && !conf_rounds(&snapshot->conf);
}

static void emit(const struct emitter *emitter, enum event_kind kind, struct event event)
{
    event.kind = kind;
    event.time = emitter->op->time;
    add_event(emitter->chunker, &event, NULL);
}

/* An event with PyTorch's totals. The model counts a GPU's segments as direct memory until its
 * first tensor. */
static struct event with_totals(const struct emitter *emitter, uint8_t index)
{
    const struct device *device = emitter->chunker->model.devices[index];
    return (struct event){.device = index,
                          .torch_allocated = device ? device->tensor_bytes : 0,
                          .torch_reserved =
                              device ? device->segment_bytes + device->direct_bytes : 0};
}

/* Whether the exception of an OOM frees what the failed operator had just allocated. */
static bool is_unwinding(const struct emitter *emitter)
{
    const struct history_op *op = emitter->op, *first = emitter->history->ops.items;
    if (op == first || (--op)->kind != HISTORY_OOM)
        return false;
    while (op > first && op->kind > HISTORY_DEFER)
        op--;
    return op->kind == HISTORY_ALLOC && op->index == emitter->op->index;
}

static void emit_block(const struct emitter *emitter)
{
    const struct snapshot_block *block = &emitter->history->blocks.items[emitter->op->index];
    struct event event = with_totals(emitter, block->device);
    struct event wait = {.device = block->device, .address = block->address};
    wait.cuda_event = emitter->op->index + 1ull;
    event.address = block->address;
    event.size = block->size;
    event.stack = block->stack;
    if (emitter->op->kind == HISTORY_ALLOC) {
        uint64_t asked = round_up_to(block->requested, BLOCK_GRAIN);
        if (block->size > asked && has_request_sizes(emitter->snapshot))
            emit(emitter, EVENT_REQUEST,
                 (struct event){.device = block->device, .size = block->size - asked});
        event.torch_allocated += block->size;
        emit(emitter, EVENT_TENSOR_ALLOC, event);
    } else if (emitter->op->kind == HISTORY_COMPLETE) {
        emit(emitter, EVENT_WAIT_DONE, wait);
    } else {
        bool is_pending = emitter->op->kind == HISTORY_DEFER;
        event.torch_allocated -= block->size;
        event.flags = (is_pending ? FLAG_PENDING : 0) | (is_unwinding(emitter) ? FLAG_TENSOR : 0);
        emit(emitter, EVENT_TENSOR_FREE, event);
        if (is_pending)
            emit(emitter, EVENT_WAIT, wait);
    }
}

/* A trace shows a private pool by its segments being taken during a capture. */
static void emit_segment(const struct emitter *emitter)
{
    const struct extent *extent = &emitter->history->extents.items[emitter->op->index];
    struct event event = {.flags = FLAG_TORCH, .device = extent->device, .stack = extent->stack};
    struct event capture = {.device = extent->device, .stream = extent->stream};
    event.address = extent->address;
    event.size = extent->size;
    event.stream = extent->stream;
    if (emitter->op->kind == HISTORY_SHRINK) {
        emit(emitter, extent->page ? EVENT_UNMAP : EVENT_FREE, event);
        return;
    }
    if (extent->is_private)
        emit(emitter, EVENT_CAPTURE_BEGIN, capture);
    if (extent->page) { /* its address serves as its handle, which the mapping alone keeps */
        emit(emitter, EVENT_HANDLE_CREATE, event);
        event.handle = extent->address;
        emit(emitter, EVENT_MAP, event);
        emit(emitter, EVENT_HANDLE_RELEASE, event);
    } else {
        emit(emitter, EVENT_ALLOC, event);
    }
    if (extent->is_private)
        emit(emitter, EVENT_CAPTURE_END, capture);
}

/* The size that the driver refused. It is 0 if the driver had room, in which case a memory fraction
 * was in the way. */
static uint64_t refused_size(const struct emitter *emitter, const struct snapshot_entry *oom)
{
    const struct conf *conf = &emitter->snapshot->conf;
    const struct ordmap *segments = model_table(&emitter->chunker->model, TABLE_SEGMENTS);
    const struct block *any = ordmap_after(segments, ordmap_seek(segments, 0));
    bool has_pages = any && any->flags & BLOCK_PAGE;
    uint64_t page = oom->size <= SMALL_REQUEST ? SMALL_PAGE : conf->large_segment;
    uint64_t wanted = has_pages ? round_up_to(oom->size, page) : conf_segment_size(conf, oom->size);
    uint64_t available = oom->address;
    if (!oom->size || available >= wanted + DRIVER_SLACK)
        return 0;
    return has_pages ? min_u64(wanted, round_up_to(available + 1, page)) : wanted;
}

static void emit_oom(const struct emitter *emitter)
{
    const struct snapshot_entry *oom = &emitter->snapshot->entries.items[emitter->op->index];
    struct event retry = {.flags = FLAG_TORCH, .device = oom->device, .stack = oom->stack};
    if ((retry.size = refused_size(emitter, oom)))
        emit(emitter, EVENT_RETRY, retry);
    if (has_request_sizes(emitter->snapshot))
        emit(emitter, EVENT_REQUEST, (struct event){.device = oom->device, .stream = oom->stream});

    AUTO_FREE struct buffer answers = {0};
    buffer_varint(&answers, UNKNOWN + 1); /* the capacity */
    buffer_varint(&answers, oom->address + 1);
    buffer_varint(&answers, 0);
    struct event event = with_totals(emitter, oom->device);
    event.kind = EVENT_FAILURE;
    event.flags = FLAG_TENSOR | FLAG_TORCH;
    event.time = oom->time;
    event.size = oom->size;
    /* PyTorch never asks for nothing. An export writes that for a failure with no size. */
    event.address = oom->size ? ATTEMPT_ALLOCATION : ATTEMPT_CALL;
    event.stack = oom->stack;
    event.payload_size = (uint32_t)answers.count;
    add_event(emitter->chunker, &event, answers.items);
}

/* Moves on to operation number `end`. */
static void emit_up_to(struct emitter *emitter, size_t end)
{
    for (; end && emitter->op < emitter->history->ops.items + end; emitter->op++) {
        if (emitter->op->kind == HISTORY_OOM)
            emit_oom(emitter);
        else if (emitter->op->kind == HISTORY_GROW || emitter->op->kind == HISTORY_SHRINK)
            emit_segment(emitter);
        else
            emit_block(emitter);
    }
}

static void append_chunk(void *trace, struct buffer *chunk, uint64_t offset UNUSED)
{
    buffer_append(trace, chunk->items, chunk->count);
}

/* The digits of the last "rank3", "rank_3" or "rank-3" in `text`, or NULL. */
static const char *find_rank(const char *text)
{
    const char *digits = NULL;
    for (const char *at = text; (at = strcasestr(at, "rank"));) {
        bool starts_word = at == text || !isalpha((unsigned char)at[-1]);
        at += strlen("rank");
        at += *at == '_' || *at == '-';
        if (starts_word && isdigit((unsigned char)*at))
            digits = at;
    }
    return digits;
}

/* Files whose names differ only in their rank are one job. The rank may also be their folder's. */
static void identify(struct identity *identity, const char *name)
{
    const char *leaf = path_leaf(name), *folder = leaf - (leaf > name);
    while (folder > name && folder[-1] != '/')
        folder--;
    const char *digits = find_rank(folder);
    char *rest = NULL;
    if (digits)
        identity->rank = min_u64(strtoull(digits, &rest, 10), INT32_MAX);
    struct buffer job = {0};
    if (digits && digits > leaf)
        buffer_printf(&job, "%.*sN%s", (int)(digits - leaf), leaf, rest);
    else
        buffer_printf(&job, "%s", leaf);
    job.count = min_u64(job.count, NAME_LIMIT);
    identity->job = (char *)buffer_string(&job);
}

static void emit_note(struct chunker *chunker, const char *key, struct cursor value)
{
    AUTO_FREE struct buffer note = {0};
    size_t length = min_u64(cursor_left(&value), NOTE_LIMIT);
    buffer_text(&note, key);
    buffer_varint(&note, length);
    buffer_append(&note, value.at, length);
    add_event(chunker, &(struct event){.kind = EVENT_NOTE, .payload_size = (uint32_t)note.count},
              note.items);
}

static void emit_facts(struct chunker *chunker, const struct pytorch_snapshot *snapshot,
                       const struct snapshot_history *history, bool lacks_stacks)
{
    const bool holds[TROUBLE_KINDS] = {
        [TROUBLE_SNAPSHOT] = true,
        [TROUBLE_SNAPSHOT_STILL] = !snapshot->entries.count,
        [TROUBLE_SNAPSHOT_UNTIMED] = !snapshot->is_timed,
        [TROUBLE_SNAPSHOT_SIZES] = history->has_rough_sizes,
        [TROUBLE_SNAPSHOT_GAPS] = history->has_gaps,
        [TROUBLE_STACKS_FULL] = lacks_stacks,
    };
    struct event troubles = {.kind = EVENT_TROUBLE};
    for (size_t i = 0; i < TROUBLE_KINDS; i++)
        troubles.troubles |= (holds[i] | (snapshot->troubles >> i & 1)) << i;
    add_event(chunker, &troubles, NULL);
    if (cursor_left(&snapshot->settings))
        emit_note(chunker, "env:PYTORCH_CUDA_ALLOC_CONF", snapshot->settings);
    if (has_request_sizes(snapshot))
        emit_note(chunker, NOTE_REQUESTS, cursor_over("1", 1));
}

static void emit_history(struct buffer *trace, struct emitter emitter)
{
    const struct snapshot_history *history = emitter.history;
    /* The order of what came before the history is unknown. So the trace starts with a checkpoint
     * of the initial state, as a ring that has wrapped does. */
    if (history->initial_ops) {
        emit_up_to(&emitter, history->initial_ops);
        chunker_flush(emitter.chunker, 0, false);
        model_start_here(&emitter.chunker->model);
        trace->count = HEADER_SIZE;
        chunker_flush(emitter.chunker, 0, true);
    }
    emit_up_to(&emitter, history->ops.count);
    failures_settle(&emitter.chunker->model);
    chunker_flush(emitter.chunker, 0, history->ops.count > history->initial_ops);
}

/* The file gets an empty tail and no exit status, since a snapshot does not say how its process
 * ended. */
static void finish_file(struct buffer *trace, struct chunker *chunker, struct identity *identity)
{
    identity->ring_size = trace->count - HEADER_SIZE;
    identity->size_limit = trace->count;

    AUTO_FREE struct buffer header = {0}, sealed = {0};
    struct summary summary = summarize(&chunker->model);
    summary.last_chunk = chunker->ring.last_sequence;
    header_encode(&header, identity);
    summary_encode(&sealed, &summary);
    memcpy(trace->items, header.items, HEADER_SIZE);
    memcpy(trace->items + SUMMARY_OFFSET, sealed.items, sealed.count);
    free(summary.failure_site);
}

/* With no clock, nothing orders the histories of two devices, so an address that passed from one
 * to the other may seem to be in both at once. This gives each device addresses of its own. */
static bool separate_devices(struct pytorch_snapshot *snapshot)
{
    bool has_several = false;
    vec_each (entry, &snapshot->entries)
        has_several |= entry->device != snapshot->entries.items->device;
    if (snapshot->is_timed || !has_several)
        return false;
    vec_each (entry, &snapshot->entries)
        entry->address += entry->action == ACTION_OOM ? 0 : (uint64_t)entry->device << DEVICE_SHIFT;
    vec_each (segment, &snapshot->segments)
        segment->address += (uint64_t)segment->device << DEVICE_SHIFT;
    vec_each (block, &snapshot->blocks)
        block->address += (uint64_t)block->device << DEVICE_SHIFT;
    return true;
}

static bool write_trace(struct buffer *trace, struct chunker *chunker,
                        struct pytorch_snapshot *snapshot, bool lacks_stacks,
                        struct buffer *problem)
{
    CLEANUP(snapshot_history_free) struct snapshot_history history;
    const char *why = snapshot_history_rebuild(&history, snapshot);
    if (!why && history.has_gaps && separate_devices(snapshot)) {
        snapshot_history_free(&history);
        why = snapshot_history_rebuild(&history, snapshot);
    }
    if (why) {
        buffer_printf(problem, "%s", why);
        return false;
    }
    snapshot_history_size_blocks(&history, snapshot);
    emit_facts(chunker, snapshot, &history, lacks_stacks);
    emit_history(trace, (struct emitter){chunker, snapshot, &history, history.ops.items});
    return true;
}

bool snapshot_import(struct buffer *trace, const uint8_t *bytes, size_t size, const char *name,
                     struct buffer *problem)
{
    struct pickle pickle;
    CLEANUP(pytorch_snapshot_free) struct pytorch_snapshot snapshot = {0};
    AUTO_FREE struct chunker *chunker = memory_zeroed(sizeof *chunker);
    struct stacks stacks = {&pickle, add_event, .context = chunker, .catalog = &chunker->catalog};
    CLEANUP(identity_free)
    struct identity identity = {hash_bytes(bytes, min_u64(size, MIB), size), .rank = UNKNOWN,
                                .world_size = UNKNOWN, .job_is_given = true};
    (void)vec_reach(trace, HEADER_SIZE - 1);
    chunker_init(chunker, TRACE_MAX_SIZE, identity.salt, append_chunk, trace);
    bool is_read = pickle_read(&pickle, bytes, size, problem) &&
                   pytorch_snapshot_read(&snapshot, &stacks, problem);
    pickle_free(&pickle);
    if (is_read)
        pytorch_snapshot_find_backward(&snapshot, &stacks);
    stacks_free(&stacks);

    is_read = is_read && write_trace(trace, chunker, &snapshot, stacks.is_full, problem);
    if (is_read) {
        identify(&identity, name);
        identity.rank = snapshot.rank <= INT32_MAX ? snapshot.rank : identity.rank;
        identity.start_unix_ns = snapshot.start_unix_us * 1000;
        finish_file(trace, chunker, &identity);
    }
    chunker_free(chunker);
    return is_read;
}

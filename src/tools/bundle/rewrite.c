#include "tools/bundle/rewrite.h"

#include "core/checkpoint/checkpoint.h"
#include "core/model/strip.h"
#include "tools/bundle/redact.h"
#include "trace/batch.h"

enum {
    ZIP_OVERHEAD = 286, /* three records, two with its name, and the header's blanks deflated */
    USUAL_CHECKPOINT = 64 * 1024,
    CUTS_TRIED = 4,
    LEAST_KEPT_EVENTS = 8192, /* a smaller batch takes too little time to matter */
};

/* With no room for events, a trace keeps the first of these that fits. */
static const struct reduction {
    enum trimming trimming;
    struct checkpoint_detail detail;
    void (*strip)(struct model *model);
} reductions[] = {
    {TRIMMED_EVENTS, {.stacks = ALL_STACKS}, NULL},
    {TRIMMED_EVENTS, {.stacks = STACKS_IN_USE}, NULL},
    {TRIMMED_EVENTS, {.drops_labels = true, .stacks = STACKS_IN_USE}, NULL},
    {TRIMMED_BLOCKS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = STACKS_IN_USE}, NULL},
    {TRIMMED_BLOCKS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = 64}, NULL},
    {TRIMMED_BLOCKS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = 8}, NULL},
    {TRIMMED_TO_TOTALS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = 2}, strip_blocks},
    {TRIMMED_TO_TOTALS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = 2}, strip_history},
    {TRIMMED_TO_TOTALS, {.fold = FOLD_ALL, .drops_labels = true, .stacks = 0}, strip_notes},
};

struct rewriter {
    const struct rewrite_request *request;
    struct packed_trace *packed;
    struct trace trace; /* whose model has been redacted, into `catalog` */
    struct catalog catalog;
    struct summary summary;
    struct redactor redactor;
    struct batch_encoder batch;
    uint64_t time;                   /* of the event that is being copied */
    struct catalog_progress defined; /* in the copy's current epoch */
    struct ring ring;
};

static uint64_t chunk_size(const struct chunk *chunk)
{
    return sizeof chunk->header + chunk->header.stored_size;
}

static struct estimate estimate_of(const struct reader *reader)
{
    struct estimate estimate = {0};
    uint64_t chunked = 0;
    vec_each (chunk, &reader->chunks) {
        estimate.whole += chunk_size(chunk);
        chunked = chunk->header.next_event;
        if (chunk->header.type == CHUNK_CHECKPOINT)
            estimate.checkpoint = chunk_size(chunk);
    }
    estimate.whole += reader_tail_size(reader, chunked);
    estimate.checkpoint = estimate.checkpoint ? estimate.checkpoint : USUAL_CHECKPOINT;
    return estimate;
}

const char *rewrite_measure(const char *path, struct estimate *estimate)
{
    CLEANUP(reader_close) struct reader reader;
    const char *problem = input_open(&reader, path);
    if (!problem && !(problem = reader_scan(&reader)))
        *estimate = estimate_of(&reader);
    return problem;
}

/* Starts the copy over. Only a trace that is whole from the run's start has a chunk 1. */
static void begin(struct rewriter *rewriter, bool from_start)
{
    rewriter->ring.position = rewriter->ring.epochs.count = 0;
    rewriter->ring.last_sequence = !from_start;
    catalog_progress_free(&rewriter->defined);
    rewriter->packed->bytes.count = 0;
    (void)vec_reach(&rewriter->packed->bytes, HEADER_SIZE - 1);
}

static void place_chunk(struct rewriter *rewriter, struct buffer *chunk, enum chunk_type type,
                        uint64_t time)
{
    ring_place(&rewriter->ring, chunk, type, time, 0);
    buffer_append(&rewriter->packed->bytes, chunk->items, chunk->count);
}

static void add_chunk(struct rewriter *rewriter, enum chunk_type type, uint64_t time,
                      const struct buffer *parts, size_t count)
{
    AUTO_FREE struct buffer chunk = {0};
    ring_compress(&rewriter->ring, &chunk, parts, count);
    place_chunk(rewriter, &chunk, type, time);
}

static void end_batch(struct rewriter *rewriter)
{
    struct batch_encoder *batch = &rewriter->batch;
    if (!batch->events)
        return;
    batch_finish(batch);
    add_chunk(rewriter, CHUNK_BATCH, batch->first_time, batch->parts, COUNT_OF(batch->parts));
    batch_reset(batch);
}

/* NULL, or the name that was found for a frame on this machine, which its recipient may lack. */
static const char *late_name(const struct rewriter *rewriter, uint64_t id)
{
    const struct frame *frame = catalog_frame(&rewriter->trace.catalog, min_u64(id, UINT32_MAX));
    return frame && frame->is_named_late ? frame->function : NULL;
}

/* A definition that is made here takes the time of the event that needs it. */
static bool add_redacted(void *context, const struct event *original, const uint8_t *payload)
{
    struct rewriter *rewriter = context;
    struct event event = *original;
    event.time = rewriter->time;
    if (rewriter->batch.events == BATCH_EVENTS)
        end_batch(rewriter);
    if (redact_event(&rewriter->redactor, &event, &payload))
        batch_add(&rewriter->batch, &event, payload);
    return true;
}

/* The copy may start in the midst of an epoch, so it defines each label at its first use. */
static bool add_event(void *context, const struct event *event, const uint8_t *payload)
{
    struct rewriter *rewriter = context;
    rewriter->time = event->time;
    if (event->kind == EVENT_LABEL) {
        catalog_apply(&rewriter->trace.catalog, event, payload);
        return true;
    }
    struct catalog_emitter emitter = {&rewriter->trace.catalog, &rewriter->defined, add_redacted,
                                      rewriter};
    catalog_emit_label(&emitter, event->label);
    catalog_emit_label(&emitter, event->module);
    add_redacted(rewriter, event, payload);
    if (event->kind == EVENT_FRAME && late_name(rewriter, event->address)) {
        AUTO_FREE struct buffer name = {0};
        buffer_text(&name, late_name(rewriter, event->address));
        struct event symbol = {.kind = EVENT_SYMBOL, .address = event->address};
        symbol.payload_size = (uint16_t)min_u64(name.count, MAX_PAYLOAD);
        add_redacted(rewriter, &symbol, name.items);
    }
    return true;
}

static bool is_defined(const struct rewriter *rewriter, uint32_t label)
{
    const struct catalog_progress *defined = &rewriter->defined;
    return !label || (label < defined->labels.count && defined->labels.items[label]);
}

/* Whether add_event would add this event as it is, and nothing else. */
static bool stays_the_same(struct rewriter *rewriter, const struct event *original,
                           const uint8_t *payload)
{
    if ((original->label | original->module) &&
        !(is_defined(rewriter, original->label) && is_defined(rewriter, original->module)))
        return false;
    if (original->kind == EVENT_TENSOR_ALLOC || original->kind == EVENT_TENSOR_FREE)
        return true; /* it has no payload */
    struct event event = *original;
    const uint8_t *redacted = payload;
    return !event_is_definition(&event) && redact_event(&rewriter->redactor, &event, &redacted) &&
           event.payload_size == original->payload_size &&
           (!event.payload_size || !memcmp(redacted, payload, event.payload_size));
}

/* Most batches of a long trace have nothing to redact, and to see that costs a quarter of encoding
 * them again. */
static bool batch_stays_the_same(struct rewriter *rewriter, struct cursor raw)
{
    struct event_window window;
    struct batch_decoder *decoder = batch_open(raw);
    bool is_same = batch_events_left(decoder) >= LEAST_KEPT_EVENTS;
    while (is_same && batch_next(decoder, &window))
        for (size_t i = 0; is_same && i < window.count; i++)
            is_same = stays_the_same(rewriter, &window.events[i], window.payloads[i]);
    is_same = is_same && batch_is_all_read(decoder);
    return batch_close(decoder) && is_same;
}

/* The copy has no tail, so its reader will not look in earlier epochs for these events' stacks. */
static bool add_tail_event(void *context, const struct event *event, const uint8_t *payload)
{
    struct rewriter *rewriter = context;
    rewriter->time = event->time;
    catalog_emit_stack(&(struct catalog_emitter){&rewriter->trace.catalog, &rewriter->defined,
                                                 add_redacted, rewriter},
                       event->stack);
    return add_event(rewriter, event, payload);
}

/* `model` has been redacted. */
static void add_checkpoint(struct rewriter *rewriter, struct model *model,
                           struct checkpoint_detail detail)
{
    AUTO_FREE struct buffer raw = {0};
    checkpoint_write(&raw, model, detail, &rewriter->defined);
    add_chunk(rewriter, CHUNK_CHECKPOINT, model->time, &raw, 1);
}

static void add_model(struct rewriter *rewriter, struct model *model)
{
    CLEANUP(catalog_free) struct catalog redacted;
    redact_model(&rewriter->redactor, model, &redacted);
    add_checkpoint(rewriter, model, (struct checkpoint_detail){.stacks = ALL_STACKS});
}

static void copy_checkpoint(struct rewriter *rewriter, struct cursor raw)
{
    CLEANUP(catalog_free) struct catalog catalog = {0};
    CLEANUP(model_free) struct model model;
    model_init(&model, &catalog);
    if (!checkpoint_read(&model, raw))
        return;
    for (uint32_t id = 1; id < catalog.frames.count; id++)
        if (catalog_frame(&catalog, id) && late_name(rewriter, id))
            catalog_name_late(&catalog, id, late_name(rewriter, id));
    add_model(rewriter, &model);
}

/* Returns false if events are lost. A checkpoint only repeats what came before it. */
static bool copy_chunk(struct rewriter *rewriter, const struct chunk *chunk)
{
    const struct reader *reader = &rewriter->trace.reader;
    const struct chunk_header *header = &chunk->header;
    AUTO_FREE struct buffer stored = {0}, bytes = {0};
    bool intact =
        reader_fetch(reader, chunk, &stored) &&
        chunk_unpack(header, stored.items + sizeof *header, reader->identity.salt, &bytes);
    struct cursor raw = cursor_over(bytes.items, bytes.count);
    if (intact && header->type == CHUNK_CHECKPOINT)
        copy_checkpoint(rewriter, raw);
    if (header->type != CHUNK_BATCH)
        return true;
    if (intact && chunk_is_one_frame(header, stored.items + sizeof *header) &&
        batch_stays_the_same(rewriter, raw)) {
        place_chunk(rewriter, &stored, CHUNK_BATCH, header->time);
        return true;
    }
    intact = intact && batch_decode(raw, add_event, rewriter);
    end_batch(rewriter);
    return intact;
}

static void finish(struct rewriter *rewriter, enum trimming trimming)
{
    struct packed_trace *packed = rewriter->packed;
    struct identity identity = rewriter->trace.reader.identity;
    AUTO_FREE struct buffer header = {0}, summary = {0};
    uint64_t ring = packed->bytes.count - HEADER_SIZE;
    packed->trimming = trimming > identity.packing.trimming ? trimming : identity.packing.trimming;
    identity.packing = (struct packing){true, rewriter->trace.ending, packed->trimming,
                                        trace_damage_number(&rewriter->trace)};
    identity.host = (char *)rewriter->request->host;
    identity.job = (char *)rewriter->request->job;
    identity.job_is_given = true;
    identity.pid_space = identity.process_start = identity.queue_size = 0;
    identity.ring_size = max_u64(identity.ring_size, ring);
    identity.size_limit = HEADER_SIZE + identity.ring_size;
    rewriter->summary.last_chunk = rewriter->ring.last_sequence;
    header_encode(&header, &identity);
    summary_encode(&summary, &rewriter->summary);
    memcpy(header.items + SUMMARY_OFFSET, summary.items, summary.count);
    memcpy(packed->bytes.items, header.items, HEADER_SIZE);

    /* Deflate adds at most 5 bytes to each block of 16 KiB. */
    packed->cost = ZIP_OVERHEAD + ring + ring / 2048;
    for (size_t i = 0; i < HEADER_SIZE; i++)
        packed->cost += header.items[i] != 0;
}

/* Copies the tail and the chunks from `first` on, behind a checkpoint of what came before. */
static void copy_events(struct rewriter *rewriter, size_t first)
{
    const struct chunk *chunks = rewriter->trace.reader.chunks.items;
    size_t count = rewriter->trace.reader.chunks.count;
    begin(rewriter, !first && (!count || chunks->header.sequence == 1));
    rewriter->packed->events_from = first < count ? chunks[first].header.time : 0;
    if (first && (first == count || chunks[first].header.type != CHUNK_CHECKPOINT)) {
        CLEANUP(model_free) struct model model;
        /* A checkpoint would pass for exact, unless the whole trace is marked as damaged. */
        if (trace_read_chunks(&rewriter->trace, &model, first) || rewriter->trace.damage)
            add_model(rewriter, &model);
        rewriter->packed->events_from = model.time;
    }
    /* A gap stays a gap, so that a reader starts afresh from the next checkpoint. */
    for (size_t i = first, lost = false; i < count; i++) {
        lost |= i > first && chunks[i].header.sequence != chunks[i - 1].header.sequence + 1;
        rewriter->ring.last_sequence += lost;
        lost = !copy_chunk(rewriter, &chunks[i]);
    }
    trace_read_tail(&rewriter->trace, add_tail_event, rewriter);
    end_batch(rewriter);
    finish(rewriter, first ? TRIMMED_OLD_EVENTS : TRIMMED_NOTHING);
}

/* The first chunk from `least` on with which the rest should fit; past the end if there is none. */
static size_t find_cut(const struct reader *reader, size_t least, uint64_t room)
{
    struct estimate estimate = estimate_of(reader);
    size_t first = 0;
    for (; first < reader->chunks.count; first++) {
        const struct chunk *chunk = &reader->chunks.items[first];
        bool stands_alone = !first || chunk->header.type == CHUNK_CHECKPOINT;
        if (first >= least && estimate.whole + (stands_alone ? 0 : estimate.checkpoint) <= room)
            break;
        estimate.whole -= chunk_size(chunk);
    }
    bool tail_fits = first >= least &&
                     (!first || (estimate.whole && estimate.whole + estimate.checkpoint <= room));
    return first < reader->chunks.count || tail_fits ? first : SIZE_MAX;
}

static bool keep_events(struct rewriter *rewriter)
{
    const struct reader *reader = &rewriter->trace.reader;
    uint64_t room = rewriter->request->room, aim = room;
    /* Redaction shortens a trace, so one that is a little too large may yet fit whole. */
    size_t first = estimate_of(reader).whole <= room + room / 16 ? 0 : find_cut(reader, 0, aim);
    for (int tries = 0; tries < CUTS_TRIED && first != SIZE_MAX; tries++) {
        bool is_last_checkpoint =
            first && first + 1 == reader->chunks.count &&
            !reader_tail_size(reader, reader->chunks.items[first].header.next_event) &&
            reader->chunks.items[first].header.type == CHUNK_CHECKPOINT;
        if (is_last_checkpoint)
            return false;
        copy_events(rewriter, first);
        if (rewriter->packed->cost <= room)
            return true;
        aim -= min_u64(aim, rewriter->packed->cost - room);
        first = find_cut(reader, first + 1, aim);
    }
    return false;
}

/* Returns whether it fits. */
static bool keep_reduced(struct rewriter *rewriter, size_t index)
{
    const struct reduction *reduction = &reductions[index];
    if (reduction->strip)
        reduction->strip(&rewriter->trace.model);
    begin(rewriter, false);
    add_checkpoint(rewriter, &rewriter->trace.model, reduction->detail);
    finish(rewriter, reduction->trimming);
    rewriter->packed->reduction = index;
    rewriter->packed->lacks_labels =
        reduction->detail.drops_labels && rewriter->catalog.labels.count;
    return rewriter->packed->cost <= rewriter->request->room;
}

/* The more ranks, the less room each has, and the more reductions it would try in vain. But ranks
 * are alike: if the one before the likely reduction is too large, so are all the earlier ones. */
static void keep_end(struct rewriter *rewriter)
{
    size_t next = rewriter->request->likely_reduction;
    while (next && reductions[next - 1].strip) /* which could not be undone */
        next--;
    if (next < 2 || keep_reduced(rewriter, next - 1))
        next = 0;
    while (next < COUNT_OF(reductions) && !keep_reduced(rewriter, next))
        next++;
}

const char *rewrite_trace(struct packed_trace *packed, const struct rewrite_request *request,
                          struct scrubber *scrubber)
{
    AUTO_FREE struct rewriter *rewriter = memory_zeroed(sizeof *rewriter);
    struct trace *trace = &rewriter->trace;
    const char *problem = trace_load(trace, request->path, NULL);
    *packed = (struct packed_trace){.damage = trace->damage};
    if (!problem) {
        rewriter->request = request;
        rewriter->packed = packed;
        rewriter->redactor.scrubber = scrubber;
        rewriter->ring = (struct ring){.size = UINT64_MAX / 2, .salt = trace->reader.identity.salt};
        redact_model(&rewriter->redactor, &trace->model, &rewriter->catalog);
        /* The header has its site as one text, which no rule can take apart. */
        rewriter->summary = summary_with_lost_failure(trace, scrubber->privacy == PRIVACY_NONE);
        if (!keep_events(rewriter))
            keep_end(rewriter);
    }
    trace_close(trace);
    catalog_free(&rewriter->catalog);
    free(rewriter->summary.failure_site);
    vec_free(&rewriter->redactor.payload);
    catalog_progress_free(&rewriter->defined);
    batch_free(&rewriter->batch);
    ring_free(&rewriter->ring);
    return problem;
}

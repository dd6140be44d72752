#include "model/archive.h"

#include "model/checkpoint.h"

/* Room in a batch for one event with its stack, its callers', and all of their frames. */
enum { BATCH_RESERVE = (MAX_CHAINED_STACKS + 1) * MAX_STACK_FRAMES };

/* The report of a killed process replays its last epoch, and should take well under a second. */
enum { EPOCH_EVENTS = 4000000 };

/* A checkpoint takes the first of these that fits. */
static const struct checkpoint_detail details[] = {
    {FOLD_NONE, ALL_STACKS}, {FOLD_NONE, STACKS_IN_USE},
    {FOLD_MOST, ALL_STACKS}, {FOLD_MOST, STACKS_IN_USE},
    {FOLD_MOST, 4096},       {FOLD_MOST, 512},
    {FOLD_MOST, 64},         {FOLD_MOST, 4},
};

void archive_init(struct archive *archive, uint64_t ring_size, uint64_t salt, chunk_sink *sink,
                  void *context)
{
    *archive = (struct archive){.ring = {.size = ring_size, .salt = salt}, .sink = sink};
    archive->context = context;
    archive->epoch_events_end = EPOCH_EVENTS;
    model_init(&archive->model, &archive->catalog);
}

static bool define_again(void *context, const struct event *definition, const uint8_t *payload)
{
    struct archive *archive = context;
    struct event event = *definition;
    event.time = archive->model.time;
    if (archive->batch.events + 1 < BATCH_EVENTS)
        batch_add(&archive->batch, &event, payload);
    return true;
}

void archive_add(struct archive *archive, struct event *event, const uint8_t *payload)
{
    if (archive->lacks_stacks && event->stack)
        catalog_emit_stack(&archive->catalog, event->stack, &archive->defined, define_again,
                           archive);
    model_describe_free(&archive->model, event);
    batch_add(&archive->batch, event, payload);
    model_apply_in_run(&archive->model, archive->nursery, event, payload);
    /* Folded blocks do not say which context is theirs. */
    archive->owes_checkpoint |= archive->folded && event->kind == EVENT_CONTEXT_END;
}

bool archive_batch_is_full(const struct archive *archive)
{
    return archive->owes_checkpoint || archive->batch.events >= BATCH_EVENTS - BATCH_RESERVE ||
           (archive->lacks_stacks && batch_size(&archive->batch) > archive->ring.size / 16);
}

size_t archive_blocks(const struct archive *archive)
{
    const struct ordmap *tables = archive->model.tables;
    return tables[TABLE_TENSORS].count + tables[TABLE_DIRECT].count;
}

static void emit(struct archive *archive, struct buffer *chunk, enum chunk_type type, uint64_t time,
                 uint64_t queue_end)
{
    uint64_t offset = ring_place(&archive->ring, chunk, type, time, queue_end);
    archive->sink(archive->context, chunk, offset, queue_end);
}

static void write_checkpoint(struct archive *archive, struct buffer *chunk, uint64_t queue_end)
{
    struct buffer raw = {0};
    model_end_run(&archive->model);
    uint64_t start = archive->ring.position;
    size_t blocks = archive_blocks(archive);
    uint64_t room = ring_checkpoint_room(&archive->ring);
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        /* The job waits while a million blocks are compressed in vain. */
        if (!details[i].fold && archive->folded && blocks >= archive->too_many_blocks)
            continue;
        checkpoint_write(&raw, &archive->model, details[i], &archive->defined);
        ring_compress(&archive->ring, chunk, &raw, 1);
        archive->lacks_stacks = details[i].stacks != ALL_STACKS;
        archive->folded = details[i].fold;
        archive->too_many_blocks = details[i].fold ? archive->too_many_blocks : blocks;
        if (chunk->count <= room && raw.count <= CHUNK_MAX_RAW)
            break;
    }
    /* Segments and tensors that can sleep never fold, so the last try may still be large. Past this
     * it would not leave the ring an epoch to follow it, and readers go without. */
    if (chunk->count <= archive->ring.size / 3)
        emit(archive, chunk, CHUNK_CHECKPOINT, archive->model.time, queue_end);
    else
        catalog_progress_free(&archive->defined);
    vec_free(&raw);
    archive->epoch_events_end = archive->model.coverage.events + EPOCH_EVENTS;
    archive->epoch_least_end = archive->ring.position + (archive->ring.position - start);
}

/* However many events it has, an epoch is at least half batches. */
static bool epoch_is_over(const struct archive *archive)
{
    return ring_checkpoint_due(&archive->ring) ||
           (archive->model.coverage.events >= archive->epoch_events_end &&
            archive->ring.position >= archive->epoch_least_end);
}

void archive_flush(struct archive *archive, uint64_t queue_end, bool checkpoint)
{
    struct buffer chunk = {0};
    if (archive->batch.events) {
        batch_finish(&archive->batch);
        ring_compress(&archive->ring, &chunk, archive->batch.parts, COUNT_OF(archive->batch.parts));
        emit(archive, &chunk, CHUNK_BATCH, archive->batch.first_time, queue_end);
        batch_reset(&archive->batch);
    }
    if (checkpoint || archive->owes_checkpoint || epoch_is_over(archive))
        write_checkpoint(archive, &chunk, queue_end);
    archive->owes_checkpoint = false;
    vec_free(&chunk);
}

void archive_free(struct archive *archive)
{
    model_free(&archive->model);
    catalog_free(&archive->catalog);
    batch_free(&archive->batch);
    ring_free(&archive->ring);
    catalog_progress_free(&archive->defined);
}

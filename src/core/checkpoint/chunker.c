#include "core/checkpoint/chunker.h"

#include "core/checkpoint/checkpoint.h"

/* Room in a batch for one event and for all the definitions that it may need. */
enum { BATCH_RESERVE = (MAX_CHAINED_STACKS + 1) * MAX_STACK_FRAMES };

/* The report of a killed process reads its last epoch, and should take well under a second. */
enum { EPOCH_EVENTS = 4000000 };

/* A checkpoint takes the first of these that fits. With no labels, the first two are the same. */
static const struct checkpoint_detail details[] = {
    {.fold = FOLD_NONE, .drops_labels = false, .stacks = ALL_STACKS},
    {.fold = FOLD_NONE, .drops_labels = true, .stacks = ALL_STACKS},
    {.fold = FOLD_NONE, .drops_labels = true, .stacks = STACKS_IN_USE},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = ALL_STACKS},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = STACKS_IN_USE},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = 4096},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = 512},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = 64},
    {.fold = FOLD_MOST, .drops_labels = true, .stacks = 4},
};

void chunker_init(struct chunker *chunker, uint64_t ring_size, uint64_t salt, chunk_sink *sink,
                  void *context)
{
    *chunker = (struct chunker){
        .ring = {.size = ring_size, .salt = salt}, .sink = sink, .context = context};
    chunker->epoch_events_end = EPOCH_EVENTS;
    model_init(&chunker->model, &chunker->catalog);
}

static bool define_again(void *context, const struct event *definition, const uint8_t *payload)
{
    struct chunker *chunker = context;
    struct event event = *definition;
    event.time = chunker->model.time;
    if (chunker->batch.events + 1 < BATCH_EVENTS)
        batch_add(&chunker->batch, &event, payload);
    return true;
}

/* Defines what this epoch lacks for the event. A label is defined at its first use in each one. */
static void define_for(struct chunker *chunker, const struct event *event, const uint8_t *payload)
{
    struct catalog_emitter emitter = {&chunker->catalog, &chunker->defined, define_again, chunker};
    if (event->kind == EVENT_LABEL)
        catalog_apply(&chunker->catalog, event, payload);
    if (chunker->lacks_stacks)
        catalog_emit_stack(&emitter, event->stack);
    catalog_emit_label(&emitter, event->label);
    catalog_emit_label(&emitter, event->module);
}

void chunker_add(struct chunker *chunker, struct event *event, const uint8_t *payload)
{
    if (chunker->lacks_stacks || event->label || event->module)
        define_for(chunker, event, payload);
    if (event->kind == EVENT_LABEL)
        return;
    model_describe_free(&chunker->model, event);
    batch_add(&chunker->batch, event, payload);
    model_apply(&chunker->model, event, payload);
    /* Folded blocks do not say which context is theirs. */
    chunker->needs_checkpoint |= chunker->folded && event->kind == EVENT_CONTEXT_END;
}

bool chunker_batch_is_full(const struct chunker *chunker)
{
    /* The size of the recorder's queue bounds a batch, except for what is defined again. */
    bool defines_again = chunker->lacks_stacks || chunker->catalog.labels.count;
    return chunker->needs_checkpoint || chunker->batch.events >= BATCH_EVENTS - BATCH_RESERVE ||
           (defines_again && batch_size(&chunker->batch) > chunker->ring.size / 16);
}

size_t chunker_blocks(const struct chunker *chunker)
{
    return model_block_count(&chunker->model, TABLE_TENSORS) +
           model_block_count(&chunker->model, TABLE_DIRECT);
}

static void emit(struct chunker *chunker, struct buffer *chunk, enum chunk_type type, uint64_t time,
                 uint64_t next_event)
{
    uint64_t offset = ring_place(&chunker->ring, chunk, type, time, next_event);
    chunker->sink(chunker->context, chunk, offset);
}

static void write_checkpoint(struct chunker *chunker, struct buffer *chunk, uint64_t next_event)
{
    AUTO_FREE struct buffer raw = {0};
    uint64_t start = chunker->ring.position;
    size_t blocks = chunker_blocks(chunker);
    uint64_t room = ring_checkpoint_room(&chunker->ring);
    for (size_t i = chunker->catalog.labels.count ? 0 : 1; i < COUNT_OF(details); i++) {
        /* Do not try again what failed with fewer blocks: the job may be waiting meanwhile. */
        if (!details[i].fold && chunker->folded && blocks >= chunker->too_many_blocks)
            continue;
        checkpoint_write(&raw, &chunker->model, details[i], &chunker->defined);
        ring_compress(&chunker->ring, chunk, &raw, 1);
        chunker->lacks_stacks = details[i].stacks != ALL_STACKS;
        chunker->folded = details[i].fold;
        chunker->too_many_blocks = details[i].fold ? chunker->too_many_blocks : blocks;
        if (chunk->count <= room && raw.count <= CHUNK_MAX_RAW)
            break;
    }
    /* Segments and tensors that can sleep never fold, so the last try may still be large. Past this
     * it would not leave the ring an epoch to follow it, and readers go without. */
    if (chunk->count <= chunker->ring.size / 3)
        emit(chunker, chunk, CHUNK_CHECKPOINT, chunker->model.time, next_event);
    else
        catalog_progress_free(&chunker->defined);
    chunker->epoch_events_end = chunker->model.coverage.events + EPOCH_EVENTS;
    chunker->epoch_least_end = chunker->ring.position + (chunker->ring.position - start);
}

/* Many events end an epoch too, but only once its batches are as large as its checkpoint. */
static bool epoch_is_over(const struct chunker *chunker)
{
    return ring_checkpoint_due(&chunker->ring) ||
           (chunker->model.coverage.events >= chunker->epoch_events_end &&
            chunker->ring.position >= chunker->epoch_least_end);
}

void chunker_flush(struct chunker *chunker, uint64_t next_event, bool checkpoint)
{
    AUTO_FREE struct buffer chunk = {0};
    if (chunker->batch.events) {
        batch_finish(&chunker->batch);
        ring_compress(&chunker->ring, &chunk, chunker->batch.parts, COUNT_OF(chunker->batch.parts));
        emit(chunker, &chunk, CHUNK_BATCH, chunker->batch.first_time, next_event);
        batch_reset(&chunker->batch);
    }
    if (checkpoint || chunker->needs_checkpoint || epoch_is_over(chunker))
        write_checkpoint(chunker, &chunk, next_event);
    chunker->needs_checkpoint = false;
}

void chunker_free(struct chunker *chunker)
{
    model_free(&chunker->model);
    catalog_free(&chunker->catalog);
    batch_free(&chunker->batch);
    ring_free(&chunker->ring);
    catalog_progress_free(&chunker->defined);
}

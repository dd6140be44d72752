#include "tools/input/epochs.h"

#include "core/checkpoint/checkpoint.h"
#include "core/model/timeline.h"
#include "tools/input/workers.h"
#include "trace/batch.h"

/* Unpacked, a part's batches must outweigh the checkpoint that it starts from by this much. That is
 * some 200,000 events, or a few milliseconds. */
#define LEAST_PART MIB

/* A model takes about this many times its unpacked checkpoint. */
enum { MODEL_EXPANSION = 16 };

/* One or more epochs. */
struct part {
    struct catalog catalog;
    struct model model;
    struct coverage at_start;
    bool is_intact;
};

struct replay {
    const struct reader *reader;
    VEC(size_t) bounds; /* the index of each part's first chunk, and then the end of the last */
    uint64_t interval_width;
    size_t interval_limit;
    /* Only `take_part` uses the rest. */
    struct model *model;
    size_t reached;
    bool has_failed;
};

static bool restore(struct part *part, const struct reader *reader, const struct chunk *chunk)
{
    AUTO_FREE struct buffer raw = {0};
    return reader_unpack(reader, chunk, &raw) &&
           checkpoint_read(&part->model, cursor_over(raw.items, raw.count)) &&
           !model_is_folded(&part->model) &&
           !coverage_has(&part->model.coverage, TROUBLE_STACKS_DROPPED);
}

static bool apply_batches(struct model *model, const struct reader *reader, size_t first,
                          size_t end)
{
    AUTO_FREE struct buffer raw = {0};
    struct event_window window;
    for (const struct chunk *chunk = &reader->chunks.items[first]; first < end; first++, chunk++) {
        if (chunk->header.sequence != (first ? chunk[-1].header.sequence : 0) + 1)
            return false;
        if (chunk->header.type != CHUNK_BATCH)
            continue;
        if (!reader_unpack(reader, chunk, &raw))
            return false;
        struct batch_decoder *decoder = batch_open(cursor_over(raw.items, raw.count));
        while (batch_next(decoder, &window))
            model_apply_all(model, window.events, window.payloads, window.count);
        if (!batch_close(decoder))
            return false;
    }
    return true;
}

static void *make_part(void *context, size_t index)
{
    const struct replay *replay = context;
    const struct reader *reader = replay->reader;
    size_t first = replay->bounds.items[index], end = replay->bounds.items[index + 1];
    struct part *part = memory_zeroed(sizeof *part);
    model_init(&part->model, &part->catalog);
    const struct chunk *start = &reader->chunks.items[first];
    if (index && start->header.sequence != start[-1].header.sequence + 1)
        return part;
    bool is_restored = index || start->header.sequence != 1;
    if (is_restored && (start->header.type != CHUNK_CHECKPOINT || !restore(part, reader, start)))
        return part;
    part->at_start = part->model.coverage;
    model_skip_steps(&part->model);
    timeline_restart(&part->model, replay->interval_limit, replay->interval_width);
    part->is_intact = apply_batches(&part->model, reader, first + is_restored, end);
    return part;
}

static bool define(void *catalog, const struct event *event, const uint8_t *payload)
{
    catalog_apply(catalog, event, payload);
    return true;
}

static void add_definitions(struct catalog *catalog, const struct catalog *later)
{
    CLEANUP(catalog_progress_free) struct catalog_progress progress = {0};
    struct catalog_emitter emitter = {later, &progress, define, catalog};
    catalog_emit_facts(&emitter);
    catalog_emit_all_stacks(&emitter);
    for (uint32_t id = 1; id < later->labels.count; id++)
        catalog_emit_label(&emitter, id);
}

/* Whether a checkpoint stands for the events before it. */
static bool agrees(const struct coverage *replayed, const struct coverage *stored)
{
    return replayed->events == stored->events && replayed->lost == stored->lost &&
           replayed->mismatches == stored->mismatches && replayed->troubles == stored->troubles;
}

static bool take_part(void *context, size_t index, void *made)
{
    struct replay *replay = context;
    AUTO_FREE struct part *part = made;
    replay->has_failed |= !part->is_intact || !agrees(&replay->model->coverage, &part->at_start);
    if (replay->has_failed) {
        model_free(&part->model);
    } else {
        add_definitions(replay->model->catalog, &part->catalog);
        model_continue_as(replay->model, &part->model);
        replay->reached = replay->bounds.items[index + 1];
    }
    catalog_free(&part->catalog);
    return !replay->has_failed;
}

/* Returns the size of the largest checkpoint. */
static uint64_t divide(struct replay *replay, size_t start)
{
    const struct chunk *chunks = replay->reader->chunks.items;
    size_t count = replay->reader->chunks.count;
    uint64_t before = 0, after = 0, largest = 0;
    for (size_t i = start; i < count; i++)
        after += chunks[i].header.type == CHUNK_BATCH ? chunks[i].header.raw_size : 0;
    *vec_push(&replay->bounds) = start;
    for (size_t i = start; i < count; i++) {
        uint64_t size = chunks[i].header.raw_size;
        if (chunks[i].header.type == CHUNK_BATCH) {
            before += size;
            after -= size;
        } else if (chunks[i].header.type == CHUNK_CHECKPOINT) {
            largest = max_u64(largest, size);
            if (min_u64(before, after) >= size + LEAST_PART) {
                *vec_push(&replay->bounds) = i;
                before = 0;
            }
        }
    }
    *vec_push(&replay->bounds) = count;
    return largest;
}

size_t epochs_replay(struct model *model, const struct reader *reader, size_t first)
{
    struct replay replay = {reader, .interval_width = model->interval_width,
                            .interval_limit = model->interval_limit, .model = model,
                            .reached = first};
    uint64_t largest = divide(&replay, minus_or_zero(first, 1));
    if (replay.bounds.count > 2)
        work_in_order(&(struct work){replay.bounds.count - 1, largest * MODEL_EXPANSION, make_part,
                                     take_part, &replay});
    vec_free(&replay.bounds);
    return replay.reached;
}

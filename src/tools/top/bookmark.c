#include "tools/top/bookmark.h"

#include "core/checkpoint/checkpoint.h"
#include "core/model/fold.h"
#include "trace/batch.h"

static bool apply(void *model, const struct event *event, const uint8_t *payload)
{
    model_apply(model, event, payload);
    return true;
}

static struct cursor over(const struct buffer *bytes)
{
    return cursor_over(bytes->items, bytes->count);
}

/* A checkpoint of the recorder's saves replaying what lies before it. */
static bool skip_ahead(struct bookmark *bookmark, const struct reader *reader)
{
    for (size_t i = reader->chunks.count; i-- > 0;) {
        const struct chunk *chunk = &reader->chunks.items[i];
        if (chunk->header.type == CHUNK_CHECKPOINT && chunk->header.sequence > bookmark->sequence) {
            bookmark->sequence = chunk->header.sequence;
            bookmark->queue_end = chunk->header.queue_end;
            return reader_unpack(reader, chunk, &bookmark->checkpoint);
        }
    }
    return true;
}

static bool read_batches(struct bookmark *bookmark, struct trace *trace)
{
    struct buffer raw = {0};
    uint64_t before = bookmark->sequence;
    bool intact = true;
    vec_each (chunk, &trace->reader.chunks) {
        if (!intact || chunk->header.sequence <= before)
            continue;
        intact = chunk->header.sequence == ++bookmark->sequence &&
                 chunk->header.type == CHUNK_BATCH && reader_unpack(&trace->reader, chunk, &raw) &&
                 batch_decode(over(&raw), apply, &trace->model);
        bookmark->queue_end = chunk->header.queue_end;
    }
    vec_free(&raw);
    if (intact && bookmark->sequence != before) {
        struct catalog_progress written = {0};
        checkpoint_write(&bookmark->checkpoint, &trace->model,
                         (struct checkpoint_detail){.stacks = ALL_STACKS}, &written);
        catalog_progress_free(&written);
    }
    return intact;
}

/* Only for a process that may be running, with a trace that is whole and not folded. */
static bool resume(struct bookmark *bookmark, struct trace *trace, const char *path)
{
    struct reader *reader = &trace->reader;
    struct model *model = &trace->model;
    *trace = (struct trace){0};
    model_init(model, &trace->catalog);
    if (input_open(reader, path))
        return false;
    trace->ending = ending_of(reader);
    if ((trace->ending != ENDED_RUNNING && trace->ending != ENDED_UNKNOWN) || reader_scan(reader))
        return false;
    if (!reader->has_marks || reader->marks.flags & (TAIL_EXITED | TAIL_ABANDONED) ||
        !skip_ahead(bookmark, reader))
        return false;
    if (bookmark->sequence && !checkpoint_read(model, over(&bookmark->checkpoint)))
        return false;
    if (model_is_folded(model) || !read_batches(bookmark, trace) ||
        !reader_replay_tail(reader, bookmark->queue_end, apply, model))
        return false;
    model->coverage.lost += reader->marks.lost;
    return !model->exited;
}

const char *bookmark_load(struct bookmark *bookmark, struct trace *trace, const char *path)
{
    if (resume(bookmark, trace, path))
        return NULL;
    trace_close(trace);
    bookmark_free(bookmark);
    return trace_load(trace, path, NULL);
}

void bookmark_free(struct bookmark *bookmark)
{
    vec_free(&bookmark->checkpoint);
    *bookmark = (struct bookmark){0};
}

#include "record/stream.h"

#include "analyze/summary.h"
#include "model/archive.h"
#include "model/nursery.h"
#include "record/dump.h"
#include "record/queue.h"
#include "record/recorder.h"
#include "record/writer.h"

#define POLL_PERIOD MILLISECONDS(100)
#define SUMMARY_PERIOD MILLISECONDS(1000)

static struct {
    struct archive archive;
    struct nursery nursery;
    uint64_t position; /* in the queue, of the next event */
    uint64_t offset;   /* of that position in the data, which saves a division */
    uint64_t batch_start;
    uint64_t summary_due, summarized_events, summarized_kills;
} stream;

static void submit(void *unused, struct buffer *chunk, uint64_t offset, uint64_t queue_end)
{
    (void)unused;
    writer_submit(chunk, HEADER_SIZE + offset, queue_end);
}

static void list_gpus(struct summary *summary, const struct model *model)
{
    devices_each (device, model) {
        const char *uuid = model->catalog->devices[device->index].uuid;
        struct totals totals = device_totals(device);
        if (!uuid || summary->gpu_count == SUMMARY_GPUS)
            continue;
        summary->gpus[summary->gpu_count].key = gpu_key(uuid);
        summary->gpus[summary->gpu_count++].bytes =
            totals.reserved + totals.other + totals.other_idle;
    }
}

static void write_summary(void)
{
    struct summary summary = summarize(&stream.archive.model);
    struct buffer bytes = {0};
    summary.last_chunk = stream.archive.ring.last_sequence;
    list_gpus(&summary, &stream.archive.model);
    summary_encode(&bytes, &summary);
    writer_submit(&bytes, SUMMARY_OFFSET, 0);
    free(summary.failure_site);
    stream.summarized_events = summary.events;
    stream.summarized_kills = stream.archive.model.host_kills;
    stream.summary_due = now_ns() + SUMMARY_PERIOD;
}

/* Returns whether a write was lost, after which readers need a checkpoint. */
static bool note_lost_write(void)
{
    if (!writer_lost_a_write())
        return false;
    struct event trouble = {.kind = EVENT_TROUBLE, .a = 1 << TROUBLE_WRITE_FAILED};
    trouble.time = stream.archive.model.time;
    archive_add(&stream.archive, &trouble, NULL);
    return true;
}

static void end_batch(bool checkpoint)
{
    checkpoint |= note_lost_write();
    archive_flush(&stream.archive, stream.position, checkpoint);
    stream.batch_start = stream.position;
}

static void flush(void)
{
    end_batch(false);
    write_summary();
}

/* A queue slot is reused only once its batch is written, so a batch must leave most of the queue
 * to the job meanwhile. */
static bool batch_is_full(void)
{
    return archive_batch_is_full(&stream.archive) ||
           stream.position - stream.batch_start >= queue.journal.size * 15 / 32;
}

static bool take_event(uint64_t head, struct event *event, uint8_t payload[MAX_PAYLOAD])
{
    enum { PREFETCH_DISTANCE = 1024 };
    const uint8_t *slot = queue.journal.data + stream.offset;
    if (head - stream.position > PREFETCH_DISTANCE &&
        stream.offset + PREFETCH_DISTANCE < queue.journal.size && journal_read_bare(slot, event)) {
        __builtin_prefetch(slot + PREFETCH_DISTANCE); /* another processor wrote it */
        stream.position += journal_record_size(event);
        stream.offset += journal_record_size(event);
        return true;
    }
    bool found = journal_read(&queue.journal, &stream.position, head, event, payload);
    stream.offset = stream.position % queue.journal.size;
    return found;
}

static void drain(void)
{
    static uint8_t payload[MAX_PAYLOAD];
    struct model *model = &stream.archive.model;
    uint64_t head = queue.journal.marks->head;
    struct event event;
    while (take_event(head, &event, payload)) {
        uint64_t failures = model->failure_count;
        archive_add(&stream.archive, &event, payload);
        /* A checkpoint keeps the failure as it was reported, even if later ones have to fold. */
        if (model->failure_count != failures && dump_publish(model)) {
            end_batch(true);
            write_summary();
        } else if (batch_is_full()) {
            end_batch(false);
        }
    }
    model_end_run(model);
}

/* After a kill for host memory, the launcher may end this process at any moment. */
static bool summary_is_due(const struct model *model)
{
    return model->host_kills != stream.summarized_kills ||
           (now_ns() >= stream.summary_due && model->coverage.events != stream.summarized_events);
}

static void run(void *unused)
{
    (void)unused;
    struct model *model = &stream.archive.model;
    archive_init(&stream.archive, recorder.identity.ring_size, recorder.identity.salt, submit,
                 NULL);
    stream.archive.nursery = &stream.nursery;
    while (!model->exited) {
        uint32_t seen = queue.filled.count;
        drain();
        dump_follow(model, stream.position, flush);
        if (writer_is_stuck())
            queue_release(stream.position);
        if (summary_is_due(model)) {
            if (note_lost_write())
                end_batch(true);
            write_summary();
        }
        if (!model->exited)
            sleep_until(&queue.filled, seen, now_ns() + POLL_PERIOD);
    }
    end_batch(true);
    write_summary();
    writer_close();
}

bool stream_start(void)
{
    return recorder_spawn(run);
}

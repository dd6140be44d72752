#include "recorder/record/model_thread.h"

#include "core/analysis/summary.h"
#include "core/checkpoint/chunker.h"
#include "recorder/record/reporter.h"
#include "recorder/shared/queue.h"
#include "recorder/shared/state.h"
#include "recorder/writer/store.h"
#include "recorder/writer/tail_writer.h"
#include "recorder/writer/writer.h"

#define POLL_PERIOD MILLISECONDS(100)
#define SUMMARY_PERIOD MILLISECONDS(1000)
#define REPAIR_PERIOD MILLISECONDS(1000)
/* A checkpoint and a failure each visit every block, in about a twentieth of this. */
#define PATIENCE_FOR_A_BLOCK 5000

static struct {
    struct chunker chunker;
    struct queue_place place; /* of the next event */
    uint64_t batch_end;       /* a position */
    uint64_t repair_due;
    uint64_t summary_due, summarized_events, summarized_kills;
} stream;

static void submit(void *unused, struct buffer *chunk, uint64_t offset, uint64_t queue_end)
{
    (void)unused, (void)queue_end;
    writer_submit(chunk, HEADER_SIZE + offset, &stream.place);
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
    struct summary summary = summarize(&stream.chunker.model);
    struct buffer bytes = {0};
    summary.last_chunk = stream.chunker.ring.last_sequence;
    list_gpus(&summary, &stream.chunker.model);
    summary_encode(&bytes, &summary);
    writer_submit(&bytes, SUMMARY_OFFSET, NULL);
    free(summary.failure_site);
    stream.summarized_events = summary.events;
    stream.summarized_kills = stream.chunker.model.host_kills;
    stream.summary_due = now_ns() + SUMMARY_PERIOD;
}

static void add_trouble(enum trouble trouble)
{
    struct event event = {.kind = EVENT_TROUBLE, .troubles = (uint64_t)1 << trouble};
    event.time = stream.chunker.model.time;
    chunker_add(&stream.chunker, &event, NULL);
}

/* Returns whether a write was lost, after which readers need a checkpoint. While writes go on
 * failing, making one for every batch would slow the job. */
static bool note_lost_write(bool is_urgent)
{
    if ((!is_urgent && now_ns() < stream.repair_due) || !writer_lost_a_write())
        return false;
    add_trouble(TROUBLE_WRITE_FAILED);
    stream.repair_due = now_ns() + REPAIR_PERIOD;
    return true;
}

/* On a disk that is filling up, the ring wraps early. */
static void fit_ring_to_disk(void)
{
    struct ring *ring = &stream.chunker.ring;
    struct identity plan;
    uint64_t size = min_u64(store_most_size(), recorder.identity.queue_offset);
    size = max_u64(size, TRACE_MIN_SIZE);
    header_plan(&plan, size);
    /* It keeps the room that it has used, unless the disk has refused that. */
    ring_resize(ring, max_u64(plan.ring_size, min_u64(ring->position, size - HEADER_SIZE)));
    if (ring->size < recorder.identity.ring_size && ring_has_wrapped(ring))
        writer_note_full_disk();
}

/* The queue keeps a batch's events until it ends, so a batch must leave most of that to the job.
 * It must also be small beside the ring. */
static void begin_batch(void)
{
    fit_ring_to_disk();
    uint64_t room = min_u64(queue.usual_size, stream.chunker.ring.size / 7 + HEADER_SIZE);
    stream.batch_end = stream.place.position + room * 15 / 32;
    queue.patience = USUAL_PATIENCE + chunker_blocks(&stream.chunker) * PATIENCE_FOR_A_BLOCK;
}

static void end_batch(bool checkpoint)
{
    if (tail_has_flag(TAIL_DISK_FULL) &&
        !coverage_has(&stream.chunker.model.coverage, TROUBLE_DISK_FULL))
        add_trouble(TROUBLE_DISK_FULL);
    checkpoint |= note_lost_write(checkpoint);
    chunker_flush(&stream.chunker, stream.place.events, checkpoint);
    begin_batch();
}

static void flush(void)
{
    end_batch(false);
    write_summary();
}

static bool batch_is_full(void)
{
    return chunker_batch_is_full(&stream.chunker) || stream.place.position >= stream.batch_end;
}

static void drain(void)
{
    static uint8_t payload[MAX_PAYLOAD];
    struct model *model = &stream.chunker.model;
    uint64_t head = queue.head;
    struct event event;
    while (queue_read(&stream.place, head, &event, payload)) {
        uint64_t failures = model->failure_count;
        chunker_add(&stream.chunker, &event, payload);
        /* A checkpoint keeps the failure as it was reported, even if later ones have to fold. */
        if (model->failure_count != failures && dump_publish(model)) {
            end_batch(true);
            write_summary();
        } else if (batch_is_full()) {
            end_batch(false);
        }
    }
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
    struct model *model = &stream.chunker.model;
    chunker_init(&stream.chunker, recorder.identity.ring_size, recorder.identity.salt, submit,
                 NULL);
    begin_batch();
    while (!model->exited) {
        uint32_t seen = queue.filled.count;
        drain();
        dump_follow(model, stream.place.position, flush);
        bool needs_repair = note_lost_write(false);
        if (needs_repair || tail_is_long())
            end_batch(needs_repair);
        if (needs_repair || summary_is_due(model))
            write_summary();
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

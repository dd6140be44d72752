#include "recorder/writer/writer.h"

#include "recorder/shared/printer.h"
#include "recorder/shared/state.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/store.h"
#include "recorder/writer/tail_writer.h"

/* Well under the 50 ms that a kill may cost, since a thread can wake late. */
#define FLUSH_PERIOD MILLISECONDS(25)
#define SEGMENT_PERIOD MILLISECONDS(5)
#define OPEN_WAIT MILLISECONDS(100)
#define END_WAIT MILLISECONDS(1000)
#define BACKLOG_LIMIT (8 * MIB)

struct write {
    struct buffer bytes;
    uint64_t offset;
    const struct queue_place *chunked; /* only until it is submitted */
};

typedef VEC(struct write) write_list;

static struct {
    pthread_mutex_t lock; /* for the list and the place */
    write_list waiting;
    struct queue_place chunked;
    _Atomic uint64_t backlog;
    uint64_t largest_write; /* the model's thread's own */
    _Atomic uint64_t asked, answered;
    _Atomic uint64_t overdue; /* the last flush that outlasted its deadline */
    _Atomic bool opened, lost, closing, closed;
    struct wakeup done;
    /* The writer's own. */
    write_list taken;
    uint64_t taken_events; /* how many the chunks hold, with those */
    uint64_t ring_end, flush_due;
    bool has_file, out_of_memory, holds_back_segments;
    /* The last chunk was lost. No reader could follow a later tail, so the index stays on the
     * earlier one, which may hold an OOM. */
    bool has_gap;
} writer = {.lock = PTHREAD_MUTEX_INITIALIZER, .ring_end = HEADER_SIZE};

void writer_note_full_disk(void)
{
    say_once("the disk of %s is nearly full; the trace stops growing", recorder.folder);
    recorder.tail_flags |= TAIL_DISK_FULL;
}

static bool succeeds(int error)
{
    if (error == STORE_NO_ROOM)
        writer_note_full_disk();
    else if (error)
        say_once("cannot write the trace in %s: %s; it may have gaps", recorder.folder,
                 store_reason(error));
    return !error;
}

static void take_work(void *flushes)
{
    writer.taken = writer.waiting;
    writer.waiting = (write_list){0};
    writer.taken_events = writer.chunked.events;
    if (*(bool *)flushes && writer.has_file)
        tail_take_events(writer.chunked);
}

static void write_chunk(const struct write *write)
{
    uint64_t end = write->offset + write->bytes.count;
    bool is_in_ring = write->offset >= HEADER_SIZE;
    int error = store_check_room(end);
    if (!error)
        tail_move_past(end);
    bool is_written = succeeds(
        error ? error : store_write(write->bytes.items, write->bytes.count, write->offset));
    if (is_written)
        writer.ring_end = max_u64(writer.ring_end, end);
    if (is_in_ring && (writer.has_gap = !is_written))
        writer.lost = true;
}

static void write_taken(void)
{
    vec_each (write, &writer.taken) {
        if (writer.has_file)
            write_chunk(write);
        writer.backlog -= write->bytes.count;
        vec_free(&write->bytes);
    }
    vec_free(&writer.taken);
}

static void take(void *flushes)
{
    recorder_with_lock(&writer.lock, take_work, flushes);
}

static void update_file(bool flushes)
{
    /* The file has yet to learn how the job ends, so this thread outlives its memory. */
    flushes &= !writer.out_of_memory;
    writer.out_of_memory |= !recorder_guard(take, &flushes);
    if (writer.has_file && store_repair()) {
        say_once("something else changed the trace in %s; it will have gaps", recorder.folder);
        tail_rewrite();
        writer.lost = true;
    }
    write_taken();
    if (!writer.has_file)
        return;
    tail_drop_before(writer.taken_events, writer.ring_end);
    if (!writer.has_gap)
        succeeds(tail_write_pieces());
    succeeds(tail_write_index());
}

static void create_file(void *context UNUSED)
{
    int error = store_create(&recorder.identity);
    writer.has_file = !error;
    /* Such a process may be gone as soon as its first allocation returns. */
    if (writer.has_file && recorder.tail_flags & TAIL_RAW_EXIT)
        succeeds(tail_write_index());
    if (error)
        say("cannot create a trace in %s: %s; an OOM will still be reported here. CUTRACE_DIR "
            "sets the folder",
            recorder.folder, store_reason(error));
}

/* After a new segment, further ones wake nobody until the next flush, which comes soon. */
static bool flush_is_due(bool is_asked)
{
    uint64_t now = now_ns();
    bool is_first_segment = queue.has_new_segment && !writer.holds_back_segments;
    if (!is_asked && !is_first_segment && now < writer.flush_due)
        return false;
    if (writer.holds_back_segments)
        queue.has_new_segment = false;
    writer.holds_back_segments = is_first_segment;
    writer.flush_due = now + (is_first_segment ? SEGMENT_PERIOD : FLUSH_PERIOD);
    return true;
}

static void run(void *unused)
{
    recorder_guard(create_file, unused);
    writer.opened = true;
    wake(&writer.done);
    for (bool closing = false; !closing;) {
        uint32_t seen = queue.for_writer.count;
        uint64_t asked = writer.asked;
        closing = writer.closing;
        update_file(flush_is_due(closing || asked != writer.answered));
        if (asked != writer.answered) {
            writer.answered = asked;
            wake(&writer.done);
        }
        if (!writer.out_of_memory)
            writer.out_of_memory = !recorder_guard(reports_save, NULL);
        if (!closing)
            sleep_until(&queue.for_writer, seen, writer.flush_due);
    }
    if (store_is_deleted())
        say("the trace in %s was deleted while the job ran", recorder.folder);
    if (writer.has_file && !writer.has_gap)
        store_truncate(writer.ring_end);
    writer.closed = true;
    wake(&writer.done);
}

bool writer_start(void)
{
    if (!recorder_spawn(run))
        return false;
    /* So that even a process that is killed at once leaves a trace that opens. */
    uint64_t deadline = now_ns() + OPEN_WAIT;
    wait_until(&writer.done, writer.opened, deadline);
    return true;
}

static void add_write(void *argument)
{
    const struct write *write = argument;
    if (write->bytes.count)
        *vec_push(&writer.waiting) = *write;
    if (write->chunked)
        writer.chunked = *write->chunked;
}

void writer_submit(struct buffer *bytes, uint64_t offset, const struct queue_place *chunked)
{
    writer.largest_write = max_u64(writer.largest_write, bytes->count);
    if (writer.backlog > BACKLOG_LIMIT + 2 * writer.largest_write) {
        say_once("the disk of %s does not keep up; the trace will have gaps", recorder.folder);
        writer.lost = true;
        vec_free(bytes);
    }
    writer.backlog += bytes->count;
    recorder_with_lock(&writer.lock, add_write, &(struct write){*bytes, offset, chunked});
    *bytes = (struct buffer){0};
    if (chunked)
        queue_release(chunked->position);
    wake(&queue.for_writer);
}

bool writer_lost_a_write(void)
{
    return atomic_exchange(&writer.lost, false);
}

void writer_close(void)
{
    writer.closing = true;
    wake(&queue.for_writer);
}

bool writer_wait_closed(uint64_t deadline)
{
    wait_until(&writer.done, writer.closed, deadline);
    return writer.closed;
}

void writer_flush(uint64_t deadline)
{
    if (writer.answered < writer.overdue)
        deadline = 0;
    uint64_t ticket = ++writer.asked;
    wake(&queue.for_writer);
    wait_until(&writer.done, writer.answered >= ticket || writer.closed, deadline);
    if (writer.answered < ticket && deadline)
        writer.overdue = ticket;
}

void writer_flush_at_end(void)
{
    writer_flush(now_ns() + END_WAIT);
    say_flush();
}

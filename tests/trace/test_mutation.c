/* Nonsense behind valid checksums, through the decoders, the model and every output. Whatever it
 * means, the output is well-formed, and nothing crashes or hangs. */
#include "../support/recording.h"
#include "../support/unit.h"

#include "core/report/report.h"
#include "tools/report/chart.h"
#include "tools/report/json.h"

#include <sys/time.h>

#define RING_SIZE (128 * KIB)

/* Counts processor time, so a busy machine cannot set it off. */
static void limit_work(void)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = 30}, NULL);
}

static void assert_printable(struct text *styled)
{
    struct buffer *text = &styled->plain;
    vec_each (byte, text)
        *byte = *byte == '\n' ? ' ' : *byte;
    char *printable = printable_copy(buffer_string(text));
    assert_int_equal(strlen(printable), text->count);
    free(printable);
    text_free(styled);
}

static void show_moment(struct trace *trace, struct moment moment)
{
    struct text text = {0};
    struct process_report report;
    if (process_report_build(&report, trace, &moment, WITH_EVERY_REPORT | WITH_BLOCKS,
                             &text.plain)) {
        json_t *process = json_process(&report, false);
        assert_true(json_is_boolean(json_object_get(process, "exact")));
        json_decref(process);
        text_process(&text, &report);
    }
    if (report.oom.failure) {
        text_sections(&text, &report.oom.sections);
        report_brief(&text.plain, &report.oom);
    }
    assert_printable(&text);
    process_report_free(&report);
}

static void show_timeline(const char *path)
{
    struct trace trace;
    struct history history = {.stretches = 1000};
    struct text text = {0};
    assert_null(trace_load(&trace, path, &history));
    const struct history_row *rows = history.rows.items;
    for (size_t first = 0, end = 0; first < history.rows.count; first = end) {
        while (end < history.rows.count && rows[end].device == rows[first].device)
            end++;
        text_timeline(&text, rows + first, end - first, 80, LOSS_NONE);
    }
    assert_printable(&text);
    vec_free(&history.rows);
    trace_close(&trace);
}

/* Returns whether the reader took the mutation for sound. */
static bool show(struct recording recording)
{
    const char *path = scratch_file(recording.file.items, recording.file.count);
    struct trace trace;
    assert_null(trace_load(&trace, path, NULL));
    bool accepted = !trace.damage;
    show_moment(&trace, (struct moment){random_below(AT_TIME + 1), random_extreme()});
    trace_close(&trace);
    show_timeline(path);
    vec_free(&recording.file);
    return accepted;
}

/* In place, since most changes of length would be refused at once. */
static void mutate_bytes(struct buffer *raw)
{
    struct buffer patch = {0};
    size_t at = random_below(raw->count);
    if (random_below(3) == 0)
        buffer_varint(&patch, random_extreme());
    else if (random_below(2) == 0)
        *vec_push(&patch) = (raw->items[at] & 0x80) | random_below(9);
    else
        *vec_push(&patch) = raw->items[at] ^ 1 << random_below(7);
    memcpy(raw->items + at, patch.items, min_u64(patch.count, raw->count - at));
    vec_free(&patch);
}

/* The chunks from `first` on, with that one mutated, and without the later checkpoints that
 * would hide it. */
static struct recording rewrite(const struct reader *reader, const struct buffer *raws,
                                size_t first)
{
    struct recording copy = recording_start(RING_SIZE);
    struct ring ring = {.size = RING_SIZE, .salt = copy.identity.salt};
    struct buffer chunk = {0}, raw = {0};
    ring.last_sequence = first;
    for (size_t i = first; i < reader->chunks.count; i++) {
        const struct chunk_header *header = &reader->chunks.items[i].header;
        if (i > first && header->type == CHUNK_CHECKPOINT)
            continue;
        raw.count = 0;
        buffer_append(&raw, raws[i].items, raws[i].count);
        for (size_t changes = i == first ? 1 + random_below(6) : 0; changes; changes--)
            mutate_bytes(&raw);
        ring_compress(&ring, &chunk, &raw, 1);
        uint64_t offset = ring_place(&ring, &chunk, header->type, header->time, header->next_event);
        recording_take(&copy, &chunk, offset);
    }
    ring_free(&ring);
    vec_free(&chunk);
    vec_free(&raw);
    return copy;
}

static size_t first_of_type(const struct reader *reader, enum chunk_type type)
{
    size_t index = 0;
    while (reader->chunks.items[index].header.type != type)
        index++;
    return index;
}

static size_t mutate_job(enum chunk_type type, size_t rounds)
{
    size_t slots = 10 + random_below(200), accepted = 0;
    step_list steps = workload_make(type == CHUNK_BATCH ? 300 : 1500, slots, 12);
    struct recording original = recording_make(steps.items, steps.count, 48 * KIB);
    struct reader reader;
    assert_null(input_open(&reader, scratch_file(original.file.items, original.file.count)));
    reader_scan(&reader);
    struct buffer *raws = memory_zeroed(reader.chunks.count * sizeof *raws);
    for (size_t i = 0; i < reader.chunks.count; i++)
        assert_true(reader_unpack(&reader, &reader.chunks.items[i], &raws[i]));
    for (size_t round = 0; round < rounds; round++) {
        limit_work();
        accepted += show(rewrite(&reader, raws, first_of_type(&reader, type)));
    }
    for (size_t i = 0; i < reader.chunks.count; i++)
        vec_free(&raws[i]);
    free(raws);
    reader_close(&reader);
    vec_free(&original.file);
    workload_free(&steps);
    return accepted;
}

static void mutate_jobs(enum chunk_type type)
{
    enum { ROUNDS = 40 };
    size_t jobs = sample(8, 500), accepted = 0;
    for (size_t seed = 0; seed < jobs; seed++) {
        random_seed(seed);
        accepted += mutate_job(type, ROUNDS);
    }
    /* Both the model and the refusals must have had their share. */
    assert_in_range(accepted, jobs * ROUNDS / 10, jobs * ROUNDS - 1);
}

TEST(mutated_batches_do_no_harm)
{
    mutate_jobs(CHUNK_BATCH);
}

TEST(mutated_checkpoints_do_no_harm)
{
    mutate_jobs(CHUNK_CHECKPOINT);
}

static void mutate_step(struct step *step, const struct step *other)
{
    struct event *event = &step->event;
    uint64_t *fields[] = {&event->time, &event->address, &event->size, &event->a, &event->b};
    const uint64_t values[] = {random_extreme(), other->event.address, other->event.size};
    switch (random_below(8)) {
    case 0:
    case 1:
        event->kind = 1 + random_below(EVENT_KINDS - 1);
        break;
    case 2:
        event->flags = (uint8_t)random_bits();
        break;
    case 3:
        event->device = random_extreme() % MAX_DEVICES;
        event->stack = (uint32_t)random_extreme();
        break;
    default:
        *fields[random_below(COUNT_OF(fields))] = values[random_below(COUNT_OF(values))];
    }
    if (step->payload.count)
        mutate_bytes(&step->payload);
}

TEST(unlawful_events_do_no_harm)
{
    for (size_t seed = 0; seed < sample(120, 10000); seed++) {
        random_seed(seed);
        limit_work();
        step_list steps = workload_make(600, 10 + random_below(40), 8);
        for (size_t changes = 1 + random_below(200); changes; changes--) {
            struct step *step = &steps.items[random_below(steps.count - 1)];
            mutate_step(step, &steps.items[random_below(steps.count)]);
        }
        show(recording_make(steps.items, steps.count - random_below(2), 24 * KIB));
        workload_free(&steps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mutated_batches_do_no_harm),
        cmocka_unit_test(mutated_checkpoints_do_no_harm),
        cmocka_unit_test(unlawful_events_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

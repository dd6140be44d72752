/* Eviction: a ring that has wrapped gives the same answers as one that has not. */
#include "../support/recording.h"
#include "../support/unit.h"

static void load(struct trace *trace, const struct recording *recording, struct history *history)
{
    const char *path = scratch_file(recording->file.items, recording->file.count);
    assert_null(trace_load(trace, path, history));
}

static void check_whole_epochs(const struct reader *reader, uint64_t ring_size)
{
    size_t checkpoints = 0, largest = 0;
    struct buffer raw = {0};
    assert_int_equal(reader->chunks.items[0].header.type, CHUNK_CHECKPOINT);
    vec_each (chunk, &reader->chunks) {
        assert_int_equal(chunk->header.sequence - reader->chunks.items[0].header.sequence,
                         chunk - reader->chunks.items);
        assert_true(reader_unpack(reader, chunk, &raw));
        checkpoints += chunk->header.type == CHUNK_CHECKPOINT;
        largest = max_u64(largest, chunk->header.stored_size);
    }
    assert_true(checkpoints >= (largest <= ring_size / 10 ? 4 : 2));
    vec_free(&raw);
}

static void check_past(struct trace *trace, const step_list *steps)
{
    uint64_t earliest = trace_earliest(trace);
    struct model past;
    assert_false(trace_rewind(trace, &past, earliest - 1));
    model_free(&past);
    for (size_t i = 0; i < 20; i++) {
        uint64_t time = earliest + (i ? random_below(trace->model.time - earliest) : 0);
        assert_true(trace_rewind(trace, &past, time));
        assert_holdings(&past, step_at(steps, time));
        model_free(&past);
    }
}

static void check_timeline(const struct recording *recording, const step_list *steps)
{
    struct trace trace;
    struct history history = {.stretches = 1000};
    load(&trace, recording, &history);
    assert_null(trace.damage);
    assert_int_equal(history.rows.items[0].sample.time, 0);
    vec_each (row, &history.rows)
        assert_int_equal(row->sample.allocated,
                         step_at(steps, row->sample.time)->after[row->device].allocated);
    vec_free(&history.rows);
    trace_close(&trace);
}

/* Returns the trace's troubles. */
static uint64_t check_wrapped(size_t slots, uint32_t stacks, uint64_t ring_size)
{
    step_list steps = workload_make(sample(60000, 600000), slots, stacks);
    struct recording recording = recording_make(steps.items, steps.count, ring_size);
    struct trace trace;
    assert_true(recording.ring_bytes > 2 * ring_size);
    load(&trace, &recording, NULL);
    check_whole_epochs(&trace.reader, ring_size);
    assert_holdings(&trace.model, &steps.items[steps.count - 1]);
    check_past(&trace, &steps);
    assert_null(trace.damage);
    check_timeline(&recording, &steps);
    uint64_t troubles = trace.model.coverage.troubles;
    trace_close(&trace);
    vec_free(&recording.file);
    workload_free(&steps);
    return troubles;
}

TEST(a_wrapped_ring_keeps_whole_epochs_and_the_peak)
{
    random_seed(1);
    /* A checkpoint holds the run's steps too, which grow until they reach their limit. */
    assert_int_equal(check_wrapped(100, 20, sample(288, 576) * KIB), 0);
}

TEST(too_many_blocks_fold_and_the_totals_hold)
{
    random_seed(2);
    assert_int_equal(check_wrapped(12000, 20, 288 * KIB), 1 << TROUBLE_FOLDED);
}

TEST(too_many_stacks_are_dropped_and_the_totals_hold)
{
    random_seed(3);
    assert_int_equal(check_wrapped(3000, 5000, 256 * KIB),
                     1 << TROUBLE_FOLDED | 1 << TROUBLE_STACKS_DROPPED);
}

TEST(a_job_killed_at_any_event_reads_up_to_it)
{
    random_seed(4);
    step_list steps = workload_make(6000, 50, 10);
    for (size_t i = 0; i < sample(25, 1000); i++) {
        size_t count = 1 + random_below(steps.count - 1);
        struct recording recording = recording_make(steps.items, count, 64 * KIB);
        struct trace trace;
        load(&trace, &recording, NULL);
        assert_int_equal(trace.damage != NULL,
                         trace.model.time < steps.items[count - 1].event.time);
        if (trace.damage)
            assert_true(coverage_has(&trace.model.coverage, TROUBLE_FOLDED));
        assert_holdings(&trace.model, step_at(&steps, trace.model.time));
        trace_close(&trace);
        vec_free(&recording.file);
    }
    workload_free(&steps);
}

/* A seed fixes the salt, so a longer recording with the same seed is the same file later on. */
static void check_resumed(struct bookmark *bookmark, const step_list *steps, size_t count,
                          uint64_t seed)
{
    struct trace trace;
    random_seed(seed);
    struct recording recording = recording_make(steps->items, count, 64 * KIB);
    const char *path = scratch_file(recording.file.items, recording.file.count);
    assert_null(trace_load_from(&trace, path, bookmark));
    assert_null(trace.damage);
    assert_holdings(&trace.model, &steps->items[count - 1]);
    trace_close(&trace);
    vec_free(&recording.file);
}

TEST(a_bookmark_follows_a_trace_that_grows_wraps_and_is_replaced)
{
    random_seed(5);
    step_list steps = workload_make(20000, 20, 5), other = workload_make(2000, 20, 5);
    struct bookmark bookmark = {0};
    /* Within the tail, over a chunk, over a checkpoint, over the whole ring, and back. */
    static const size_t counts[] = {5,    100,  128,  130,   140,   300,   1000,  1001,
                                    2500, 2600, 4000, 19000, 19010, 19300, 19000, 300};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        check_resumed(&bookmark, &steps, counts[i], 1);
        assert_int_equal(bookmark.chunk != 0, counts[i] >= 128);
    }
    check_resumed(&bookmark, &other, 300, 2);
    check_resumed(&bookmark, &steps, 300, 2); /* other events under the same salt */
    bookmark_free(&bookmark);
    workload_free(&steps);
    workload_free(&other);
}

static size_t namings;

static bool name_first_frame(struct trace *trace)
{
    if (*catalog_frame(&trace->catalog, 1)->function)
        return false;
    catalog_name_late(&trace->catalog, 1, "forward");
    namings++;
    return true;
}

TEST(a_late_name_costs_a_bookmark_one_more_pass_and_not_one_at_each_load)
{
    struct step steps[200] = {{.event = {.kind = EVENT_FRAME, .address = 1, .payload_size = 5}}};
    struct bookmark bookmark = {0};
    steps[0].payload.items = (uint8_t[]){2, '/', 'a', 0, 0};
    for (size_t i = 1; i < COUNT_OF(steps); i++)
        steps[i].event = (struct event){.kind = EVENT_HOST_SAMPLE, .time = i};
    struct recording recording = recording_make(steps, COUNT_OF(steps), MIB);
    const char *path = scratch_file(recording.file.items, recording.file.count);
    trace_name_frames_with(name_first_frame);
    for (int load = 0; load < 3; load++) {
        struct trace trace;
        assert_null(trace_load_from(&trace, path, &bookmark));
        assert_string_equal(catalog_frame(&trace.catalog, 1)->function, "forward");
        trace_close(&trace);
    }
    trace_name_frames_with(NULL);
    assert_int_equal(namings, 1);
    bookmark_free(&bookmark);
    vec_free(&recording.file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrapped_ring_keeps_whole_epochs_and_the_peak),
        cmocka_unit_test(too_many_blocks_fold_and_the_totals_hold),
        cmocka_unit_test(too_many_stacks_are_dropped_and_the_totals_hold),
        cmocka_unit_test(a_job_killed_at_any_event_reads_up_to_it),
        cmocka_unit_test(a_bookmark_follows_a_trace_that_grows_wraps_and_is_replaced),
        cmocka_unit_test(a_late_name_costs_a_bookmark_one_more_pass_and_not_one_at_each_load),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

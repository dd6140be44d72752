/* A cut or altered file: what is intact is read, and no wrong total passes for exact. */
#include "../support/recording.h"
#include "../support/unit.h"

struct original {
    step_list steps; /* ends where the job did */
    struct recording recording;
    struct reader reader;
};

static struct original original_make(size_t steps, bool killed)
{
    struct original original = {.steps = workload_make(steps, 30, 8)};
    original.steps.count -= killed;
    original.recording = recording_make(original.steps.items, original.steps.count, 64 * KIB);
    const struct buffer *file = &original.recording.file;
    assert_null(input_open(&original.reader, scratch_file(file->items, file->count)));
    reader_scan(&original.reader);
    return original;
}

static void original_free(struct original *original)
{
    reader_close(&original->reader);
    vec_free(&original->recording.file);
    workload_free(&original->steps);
}

static bool is_exact(const struct trace *trace, const struct model *model)
{
    return !trace->damage && coverage_is_exact(&model->coverage);
}

static void check_moment(const struct original *original, struct trace *trace)
{
    uint64_t time = random_below(original->steps.items[original->steps.count - 1].event.time);
    struct model past;
    if (trace_rewind(trace, &past, time) && is_exact(trace, &past))
        assert_holdings(&past, step_at(&original->steps, time));
    model_free(&past);
}

/* Returns the time up to which the file was read, or UNKNOWN if it was refused. */
static uint64_t check_copy(const struct original *original, const uint8_t *bytes, size_t size)
{
    const struct step *last = &original->steps.items[original->steps.count - 1];
    struct trace trace;
    struct history history = {.stretches = 1000};
    uint64_t reached = UNKNOWN;
    if (!trace_load(&trace, scratch_file(bytes, size), NULL)) {
        reached = trace.model.time;
        if (is_exact(&trace, &trace.model))
            assert_holdings(&trace.model, last);
        check_moment(original, &trace);
    }
    trace_close(&trace);
    if (random_below(4))
        return reached;
    if (!trace_load(&trace, scratch_file(bytes, size), &history) && is_exact(&trace, &trace.model))
        assert_holdings(&trace.model, last);
    vec_free(&history.rows);
    trace_close(&trace);
    return reached;
}

/* When the last chunk that lies wholly before `cut` begins. */
static uint64_t time_before(const struct original *original, uint64_t cut)
{
    uint64_t time = 0;
    vec_each (chunk, &original->reader.chunks)
        if (chunk->offset + chunk->header.stored_size <= cut)
            time = chunk->header.time;
    return time;
}

TEST(a_file_cut_anywhere_is_read_up_to_the_cut)
{
    for (int killed = 0; killed < 2; killed++) {
        random_seed(killed);
        struct original original = original_make(1000, killed);
        const struct recording *recording = &original.recording;
        for (size_t cut = 0; cut <= recording->file.count;
             cut += 1 + random_below(sample(120, 1))) {
            uint64_t reached = check_copy(&original, recording->file.items, cut);
            if (cut >= HEADER_SIZE)
                assert_in_range(reached, time_before(&original, cut), UNKNOWN - 1);
        }
        original_free(&original);
    }
}

static size_t some_offset(const struct original *original)
{
    const struct recording *recording = &original->recording;
    const struct reader *reader = &original->reader;
    uint64_t choice = random_below(10), tail_size = recording->file.count - recording->extent;
    if (choice == 0)
        return random_below(80);
    if (choice == 1)
        return INDEX_OFFSET + random_below(sizeof(struct tail_index));
    if (choice < 5 && tail_size)
        return recording->extent + random_below(tail_size);
    if (choice < 7)
        return reader->chunks.items[random_below(reader->chunks.count)].offset - 1 -
               random_below(sizeof(struct chunk_header));
    return HEADER_SIZE + random_below(recording->extent - HEADER_SIZE);
}

static void alter(struct buffer *file, size_t at)
{
    size_t length = min_u64(random_below(8192), file->count - at);
    switch (random_below(6)) {
    case 0: /* a page that never reached the disk */
        memset(file->items + at, 0, length);
        break;
    case 1:
        memmove(file->items + at, file->items + random_below(file->count - length), length);
        break;
    case 2:
        file->items[at] = 0;
        break;
    default:
        file->items[at] ^= 1 << random_below(8);
    }
}

TEST(altered_bytes_never_give_a_wrong_exact_total)
{
    for (size_t seed = 0; seed < 4; seed++) {
        random_seed(seed);
        struct original original = original_make(seed < 2 ? 1000 : 8000, seed % 2);
        const struct buffer *file = &original.recording.file;
        for (size_t round = 0; round < sample(250, 20000); round++) {
            struct buffer copy = {0};
            buffer_append(&copy, file->items, file->count);
            for (size_t changes = 1 + random_below(3); changes; changes--)
                alter(&copy, some_offset(&original));
            check_copy(&original, copy.items, copy.count);
            vec_free(&copy);
        }
        original_free(&original);
    }
}

TEST(any_one_chunk_of_a_finished_trace_can_go)
{
    random_seed(5);
    struct original original = original_make(3000, false);
    struct buffer *file = &original.recording.file;
    const struct step *last = &original.steps.items[original.steps.count - 1];
    vec_each (chunk, &original.reader.chunks) {
        struct trace trace;
        file->items[chunk->offset] ^= 1;
        assert_null(trace_load(&trace, scratch_file(file->items, file->count), NULL));
        assert_null(trace.damage);
        assert_holdings(&trace.model, last);
        if (chunk->header.type == CHUNK_BATCH && chunk->header.sequence > 1) {
            struct model past;
            assert_true(trace_rewind(&trace, &past, chunk->header.time));
            assert_non_null(trace.damage);
            model_free(&past);
        }
        trace_close(&trace);
        file->items[chunk->offset] ^= 1;
    }
    original_free(&original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_cut_anywhere_is_read_up_to_the_cut),
        cmocka_unit_test(altered_bytes_never_give_a_wrong_exact_total),
        cmocka_unit_test(any_one_chunk_of_a_finished_trace_can_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

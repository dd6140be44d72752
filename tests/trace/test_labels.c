/* Labels, from their fields to a trace's batches, tail and checkpoints. */
#include "../support/recording.h"
#include "../support/unit.h"

#include "core/checkpoint/checkpoint.h"
#include "core/checkpoint/chunker.h"
#include "core/model/profile.h"

#include <stdio.h>

static struct label label_of(uint64_t length, uint64_t width)
{
    struct label label = {0};
    char module[32];
    snprintf(module, sizeof module, "layers.*.part%u", (unsigned)(width % 7));
    label_add_numbers(&label, LABEL_SHAPE, (uint64_t[]){2, length, width}, 3);
    label_add_text(&label, LABEL_MODULE, module);
    return label;
}

TEST(fields_have_the_bytes_of_the_specification)
{
    struct label label = {0};
    label_add_numbers(&label, LABEL_SHAPE, (uint64_t[]){2, 300}, 2);
    label_add_text(&label, LABEL_MODULE, "a\n");
    label_add_numbers(&label, LABEL_LAYER, (uint64_t[]){14}, 1);
    const uint8_t expected[] = {0, 3, 2, 0xac, 2, 1, 2, 'a', '\n', 2, 1, 14};
    assert_int_equal(label.size, sizeof expected);
    assert_memory_equal(label.bytes, expected, sizeof expected);

    struct cursor in = cursor_over(label.bytes, label.size);
    struct label_value value;
    assert_true(label_next(&in, &value) && value.count == 2 && value.numbers[1] == 300);
    assert_true(label_next(&in, &value));
    assert_string_equal(value.text, "a\\x0a");
    assert_true(label_next(&in, &value) && value.key == LABEL_LAYER && value.numbers[0] == 14);
    assert_false(label_next(&in, &value));
}

TEST(a_field_that_does_not_fit_is_left_out_whole)
{
    uint64_t numbers[300];
    char text[MAX_LABEL_SIZE] = "";
    struct label label = {0};
    memset(numbers, 0xff, sizeof numbers);
    label_add_numbers(&label, LABEL_SHAPE, numbers, COUNT_OF(numbers));
    memset(numbers, 0, sizeof numbers);
    label_add_numbers(&label, LABEL_SHAPE, numbers, COUNT_OF(numbers));
    label_add_text(&label, LABEL_MODULE, memset(text, 'x', MAX_LABEL_SIZE - 2));
    assert_int_equal(label.size, 0);
    label_add_text(&label, LABEL_MODULE, text + 1); /* behind its number, and two bytes of length */
    label_add_numbers(&label, LABEL_LAYER, numbers, 1);
    assert_int_equal(label.size, MAX_LABEL_SIZE);
}

static struct step *add_step(step_list *steps, struct event event)
{
    event.time = 3 * steps->count;
    struct step *step = vec_push(steps);
    *step = (struct step){.event = event};
    return step;
}

static void add_definition(step_list *steps, uint32_t id, struct label label)
{
    struct event event = {.kind = EVENT_LABEL, .label = id, .payload_size = label.size};
    buffer_append(&add_step(steps, event)->payload, label.bytes, label.size);
}

/* A job whose blocks each have the shape [2, length, width], and a size that tells both. */
enum { WIDTHS = 130, LAYERS = 16, LENGTHS = 2000, UNIT = 512 };

static uint64_t size_of(uint64_t length, uint64_t width)
{
    return (length * WIDTHS + width) * UNIT;
}

static step_list train(size_t step_count, bool has_labels)
{
    step_list steps = {0};
    uint32_t *ids = memory_zeroed(sizeof *ids * LENGTHS * WIDTHS), labels = 0;
    struct event live[LAYERS * WIDTHS];
    add_step(&steps, (struct event){.kind = EVENT_ALLOC, .address = GIB, .size = 1024 * GIB});
    for (size_t step = 0; step < step_count; step++) {
        uint64_t step_length = 1 + random_below(LENGTHS - 1), allocated = 0;
        for (size_t i = 0; i < COUNT_OF(live); i++) {
            /* A fifth are like gradients, which have one shape at every length. */
            uint64_t width = i % WIDTHS, length = width % 5 ? step_length : 1;
            uint32_t *id = &ids[length * WIDTHS + width];
            if (has_labels && !*id)
                add_definition(&steps, *id = ++labels, label_of(length, width));
            live[i] = (struct event){.kind = EVENT_TENSOR_ALLOC,
                                     .stack = 1 + width % 100,
                                     .label = *id,
                                     .address = GIB + allocated,
                                     .size = size_of(length, width),
                                     .torch_reserved = 1024 * GIB};
            live[i].torch_allocated = allocated += live[i].size;
            add_step(&steps, live[i]);
        }
        for (size_t i = COUNT_OF(live); i--;) {
            live[i].kind = EVENT_TENSOR_FREE;
            live[i].label = 0;
            live[i].torch_allocated -= live[i].size;
            add_step(&steps, live[i]);
        }
    }
    free(ids);
    return steps;
}

static bool has_its_label(const struct model *model, const struct block *block)
{
    struct label expected = label_of(block->size / UNIT / WIDTHS, block->size / UNIT % WIDTHS);
    struct cursor found = catalog_label(model->catalog, block->label);
    if (!cursor_left(&found))
        return false;
    assert_int_equal(cursor_left(&found), expected.size);
    assert_memory_equal(found.at, expected.bytes, expected.size);
    return true;
}

static size_t count_unlabelled(const struct model *model)
{
    size_t count = 0;
    const struct block *block;
    map_each (block, model_table(model, TABLE_TENSORS))
        count += !has_its_label(model, block);
    return count;
}

static bool apply_and_check(void *context, const struct event *event, const uint8_t *payload)
{
    struct model *model = context;
    model_apply(model, event, payload);
    if (event->kind == EVENT_TENSOR_ALLOC)
        assert_true(
            has_its_label(model, &(struct block){.size = event->size, .label = event->label}));
    return true;
}

/* Each reading has its own catalog, so it knows only the epoch that it starts in. */
static void read_epoch(const struct reader *reader, const struct chunk *chunk, size_t *blocks)
{
    struct catalog catalog = {0};
    struct model model;
    struct buffer raw = {0};
    model_init(&model, &catalog);
    assert_true(reader_unpack(reader, chunk, &raw));
    assert_true(checkpoint_read(&model, cursor_over(raw.items, raw.count)));
    assert_int_equal(count_unlabelled(&model), 0);
    *blocks += model_block_count(&model, TABLE_TENSORS);
    size_t defined = 0;
    vec_each (label, &catalog.labels)
        defined += label->size > 0;
    assert_in_range(defined, 1, 2 * WIDTHS); /* those of this step, and of the peak's */
    /* A reader may have started at a checkpoint that had no room for labels, and skip this one. */
    catalog.labels.count = 0;
    const struct chunk *end = reader->chunks.items + reader->chunks.count;
    for (chunk++; chunk < end && chunk->header.type == CHUNK_BATCH; chunk++) {
        assert_true(reader_unpack(reader, chunk, &raw));
        assert_true(batch_decode(cursor_over(raw.items, raw.count), apply_and_check, &model));
    }
    vec_free(&raw);
    model_free(&model);
    catalog_free(&catalog);
}

TEST(each_epoch_of_a_wrapped_ring_defines_the_labels_that_it_uses)
{
    random_seed(1);
    step_list steps = train(60, true);
    struct recording recording = recording_make(steps.items, steps.count, 400 * KIB);
    struct trace trace;
    size_t blocks = 0;
    assert_true(recording.ring_bytes > 800 * KIB);
    assert_null(trace_load(&trace, scratch_file(recording.file.items, recording.file.count), NULL));
    vec_each (chunk, &trace.reader.chunks)
        if (chunk->header.type == CHUNK_CHECKPOINT)
            read_epoch(&trace.reader, chunk, &blocks);
    assert_true(blocks > 1000);
    trace_close(&trace);
    vec_free(&recording.file);
    workload_free(&steps);
}

TEST(the_tail_of_a_killed_job_has_labels)
{
    random_seed(2);
    step_list steps = train(1, true);
    struct recording recording = recording_make(steps.items, 1 + 2 * 50, MIB);
    struct trace trace;
    assert_null(trace_load(&trace, scratch_file(recording.file.items, recording.file.count), NULL));
    assert_int_equal(trace.reader.chunks.count, 0);
    assert_int_equal(model_block_count(&trace.model, TABLE_TENSORS), 50);
    assert_int_equal(count_unlabelled(&trace.model), 0);
    trace_close(&trace);
    vec_free(&recording.file);
    workload_free(&steps);
}

TEST(a_bookmark_keeps_a_label_that_no_block_has_at_the_time)
{
    step_list steps = {0};
    struct bookmark bookmark = {0};
    add_definition(&steps, 1, label_of(1, 1));
    struct event block = {.kind = EVENT_ALLOC, .label = 1, .address = GIB, .size = MIB};
    add_step(&steps, block);
    add_step(&steps, (struct event){.kind = EVENT_FREE, .address = GIB});
    add_step(&steps, (struct event){.kind = EVENT_ALLOC, .address = 2 * GIB, .size = 2 * MIB});
    /* The model keeps a thread's last freed block, in case the call fails. */
    add_step(&steps, (struct event){.kind = EVENT_FREE, .address = 2 * GIB});
    while (steps.count < 130) /* enough for a chunk */
        add_step(&steps, (struct event){.kind = EVENT_HOST_SAMPLE});
    add_step(&steps, block);
    struct recording recording = recording_make(steps.items, steps.count, MIB);
    const char *path = scratch_file(recording.file.items, recording.file.count);
    for (int load = 0; load < 2; load++) {
        struct trace trace;
        assert_null(trace_load_from(&trace, path, &bookmark));
        struct cursor label = catalog_label(&trace.catalog, 1);
        assert_int_equal(cursor_left(&label), label_of(1, 1).size);
        assert_int_not_equal(bookmark.chunk, 0);
        trace_close(&trace);
    }
    bookmark_free(&bookmark);
    vec_free(&recording.file);
    workload_free(&steps);
}

TEST(labels_are_dropped_before_blocks_fold)
{
    enum { BLOCKS = 3000 };
    step_list steps = {0};
    random_seed(3);
    for (uint32_t id = 1; id <= BLOCKS + 1; id++) {
        struct label noise = {0};
        label_add_numbers(&noise, LABEL_SHAPE, (uint64_t[]){random_bits(), random_bits(), id}, 3);
        add_definition(&steps, id, noise);
        add_step(&steps, (struct event){.kind = id <= BLOCKS ? EVENT_ALLOC : EVENT_FAILURE,
                                        .label = id,
                                        .address = id <= BLOCKS ? id * MIB : 0,
                                        .size = MIB});
    }
    add_step(&steps, (struct event){.kind = EVENT_EXIT});
    for (uint64_t ring_size = 128 * KIB; ring_size <= MIB; ring_size *= 8) {
        struct recording recording = recording_make(steps.items, steps.count, ring_size);
        struct trace trace;
        const struct block *block;
        assert_null(
            trace_load(&trace, scratch_file(recording.file.items, recording.file.count), NULL));
        assert_int_equal(model_block_count(&trace.model, TABLE_DIRECT), BLOCKS);
        map_each (block, model_table(&trace.model, TABLE_DIRECT))
            assert_int_equal(block->label, ring_size == MIB ? block->address / MIB : 0);
        struct cursor label = catalog_label(&trace.catalog, trace.model.last_failure->label);
        struct label_value value;
        assert_true(label_next(&label, &value) && value.numbers[2] == BLOCKS + 1);
        trace_close(&trace);
        vec_free(&recording.file);
    }
    workload_free(&steps);
}

static void count_bytes(void *total, struct buffer *chunk, uint64_t offset)
{
    (void)offset;
    *(uint64_t *)total += chunk->count;
}

static double bytes_for_an_event(bool has_labels)
{
    enum { STEPS = 100 };
    uint64_t total = 0;
    random_seed(4);
    step_list steps = train(STEPS, has_labels);
    struct chunker *chunker = memory_zeroed(sizeof *chunker);
    chunker_init(chunker, 64 * MIB, 1, count_bytes, &total);
    vec_each (step, &steps) {
        chunker_add(chunker, &step->event, step->payload.items);
        if (chunker_batch_is_full(chunker))
            chunker_flush(chunker, 0, false);
    }
    chunker_flush(chunker, 0, true);
    chunker_free(chunker);
    free(chunker);
    workload_free(&steps);
    return (double)total / (STEPS * 2 * LAYERS * WIDTHS);
}

TEST(a_new_length_at_every_step_costs_little)
{
    double without = bytes_for_an_event(false), with = bytes_for_an_event(true);
    print_message("bytes for an event: %.3f, and with labels %.3f\n", without, with);
    assert_true(with - without < 0.25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_have_the_bytes_of_the_specification),
        cmocka_unit_test(a_field_that_does_not_fit_is_left_out_whole),
        cmocka_unit_test(each_epoch_of_a_wrapped_ring_defines_the_labels_that_it_uses),
        cmocka_unit_test(the_tail_of_a_killed_job_has_labels),
        cmocka_unit_test(a_bookmark_keeps_a_label_that_no_block_has_at_the_time),
        cmocka_unit_test(labels_are_dropped_before_blocks_fold),
        cmocka_unit_test(a_new_length_at_every_step_costs_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

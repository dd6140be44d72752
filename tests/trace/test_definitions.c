/* Stacks and labels whose definitions are in a part of the ring that a reading would skip. */
#include "../support/recording.h"
#include "../support/unit.h"

#include "core/checkpoint/checkpoint.h"
#include "tools/bundle/rewrite.h"

#include <inttypes.h>
#include <stdio.h>

/* The names of this many stacks are too much for a checkpoint in a ring of this size. */
enum { SITES = 1500, RING = 160 * KIB };

static struct step *add_step(step_list *steps, struct event event)
{
    event.time = steps->count;
    struct step *step = vec_push(steps);
    *step = (struct step){.event = event};
    return step;
}

static void end_payload(struct step *step)
{
    step->event.payload_size = (uint16_t)step->payload.count;
}

static void define_stack(step_list *steps, uint32_t id, uint32_t frame)
{
    struct step *step = add_step(steps, (struct event){.kind = EVENT_STACK, .address = id});
    buffer_varint(&step->payload, 2 * frame);
    end_payload(step);
}

/* Defines a frame, a stack and a label, which have `id` as their id, line and layer. */
static void define_site(step_list *steps, uint32_t id)
{
    char noise[80];
    snprintf(noise, sizeof noise, "%" PRIx64 "%" PRIx64 "%" PRIx64 "%" PRIx64, random_bits(),
             random_bits(), random_bits(), random_bits());
    struct step *step = add_step(
        steps,
        (struct event){.kind = EVENT_FRAME, .flags = FLAG_PYTHON, .address = id, .size = id});
    buffer_text(&step->payload, "train.py");
    buffer_text(&step->payload, noise);
    buffer_text(&step->payload, "");
    end_payload(step);
    define_stack(steps, id, id);

    struct label label = {0};
    label_add_numbers(&label, LABEL_LAYER, (uint64_t[]){id}, 1);
    step = add_step(steps, (struct event){.kind = EVENT_LABEL, .label = id});
    buffer_append(&step->payload, label.bytes, label.size);
    end_payload(step);
}

static void allocate(step_list *steps, uint32_t stack, uint32_t label)
{
    add_step(steps, (struct event){.kind = EVENT_ALLOC,
                                   .stack = stack,
                                   .label = label,
                                   .address = (uint64_t)stack * GIB,
                                   .size = MIB});
}

static void add_noise(step_list *steps, size_t count)
{
    while (count--)
        add_step(steps, (struct event){.kind = EVENT_HOST_SAMPLE, .size = random_bits()});
}

/* Each site is used once, and then none for some epochs. */
static step_list use_sites_and_rest(uint32_t sites, size_t rest)
{
    step_list steps = {0};
    for (uint32_t id = 1; id <= sites; id++) {
        define_site(&steps, id);
        allocate(&steps, id, id);
        add_step(&steps, (struct event){.kind = EVENT_FREE, .address = (uint64_t)id * GIB});
    }
    add_noise(&steps, rest);
    return steps;
}

static uint64_t line_of(const struct catalog *catalog, uint32_t id)
{
    const struct stack *stack = catalog_stack(catalog, id);
    const struct frame *frame = stack ? catalog_frame(catalog, stack->links[0] / 2) : NULL;
    return frame ? frame->position : 0;
}

static uint64_t layer_of(const struct catalog *catalog, uint32_t id)
{
    struct cursor label = catalog_label(catalog, id);
    struct label_value value;
    return label_next(&label, &value) ? value.numbers[0] : 0;
}

/* Leaves all of the next steps to the tail, as long as they are few. */
static void end_chunk(step_list *steps)
{
    add_noise(steps, EVENTS_IN_A_BATCH - steps->count % EVENTS_IN_A_BATCH);
}

enum { OLD_SITE = 1400, OLD_FRAME = 1450, NEW_STACK = SITES + 1 };

static void assert_tail_is_named(const struct buffer *file)
{
    struct trace trace;
    assert_null(trace_load(&trace, scratch_file(file->items, file->count), NULL));
    assert_int_equal(model_block_count(&trace.model, TABLE_DIRECT), 2);
    assert_int_equal(layer_of(&trace.catalog, OLD_SITE), OLD_SITE);
    assert_int_equal(line_of(&trace.catalog, OLD_SITE), OLD_SITE);
    assert_int_equal(line_of(&trace.catalog, NEW_STACK), OLD_FRAME);
    trace_close(&trace);
}

static struct recording killed_after_using_old_sites(uint64_t ring_size, size_t rest)
{
    random_seed(1);
    step_list steps = use_sites_and_rest(SITES, rest);
    end_chunk(&steps);
    allocate(&steps, OLD_SITE, OLD_SITE);
    define_stack(&steps, NEW_STACK, OLD_FRAME);
    allocate(&steps, NEW_STACK, 0);
    struct recording recording = recording_make(steps.items, steps.count, ring_size);
    workload_free(&steps);
    return recording;
}

TEST(the_tail_and_its_bundle_have_what_only_an_earlier_epoch_defines)
{
    /* The larger ring's checkpoints leave out only the labels. */
    for (uint64_t ring_size = RING; ring_size <= 4 * RING; ring_size *= 4) {
        struct recording recording = killed_after_using_old_sites(ring_size, 7000);
        assert_tail_is_named(&recording.file);

        struct scrubber scrubber = {.privacy = PRIVACY_NONE};
        struct packed_trace packed;
        const char *path = scratch_file(recording.file.items, recording.file.count);
        struct rewrite_request request = {.path = path, .host = "", .job = "", .room = GIB};
        assert_null(rewrite_trace(&packed, &request, &scrubber));
        assert_tail_is_named(&packed.bytes);
        scrubber_free(&scrubber);
        vec_free(&packed.bytes);
        vec_free(&recording.file);
    }
}

TEST(what_the_ring_has_overwritten_is_unknown)
{
    struct recording recording = killed_after_using_old_sites(RING, 50000);
    struct trace trace;
    assert_null(trace_load(&trace, scratch_file(recording.file.items, recording.file.count), NULL));
    assert_int_equal(model_block_count(&trace.model, TABLE_DIRECT), 2);
    assert_int_equal(layer_of(&trace.catalog, OLD_SITE) + line_of(&trace.catalog, OLD_SITE), 0);
    trace_close(&trace);
    vec_free(&recording.file);
}

static void add_chunk(struct recording *recording, struct ring *ring, enum chunk_type type,
                      const struct buffer *parts, size_t count)
{
    AUTO_FREE struct buffer chunk = {0};
    ring_compress(ring, &chunk, parts, count);
    recording_take(recording, &chunk, ring_place(ring, &chunk, type, 0, 0));
}

TEST(a_later_checkpoint_defines_the_stacks_that_the_first_left_out)
{
    random_seed(2);
    step_list steps = {0};
    struct catalog catalog = {0};
    struct model model;
    model_init(&model, &catalog);
    define_site(&steps, 7);
    vec_each (step, &steps)
        model_apply(&model, &step->event, step->payload.items);

    struct recording recording = recording_start(MIB);
    struct ring ring = {.size = MIB, .salt = recording.identity.salt, .last_sequence = 50};
    struct buffer raw = {0};
    checkpoint_write(&raw, &model, (struct checkpoint_detail){.stacks = STACKS_IN_USE}, NULL);
    add_chunk(&recording, &ring, CHUNK_CHECKPOINT, &raw, 1);
    checkpoint_write(&raw, &model, (struct checkpoint_detail){.stacks = ALL_STACKS}, NULL);
    add_chunk(&recording, &ring, CHUNK_CHECKPOINT, &raw, 1);

    struct trace trace;
    struct history history = {.stretches = 8};
    const char *path = scratch_file(recording.file.items, recording.file.count);
    assert_null(trace_load(&trace, path, &history));
    assert_int_equal(line_of(&trace.catalog, 7), 7);
    trace_close(&trace);
    vec_free(&history.rows);
    vec_free(&raw);
    ring_free(&ring);
    vec_free(&recording.file);
    model_free(&model);
    catalog_free(&catalog);
    workload_free(&steps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tail_and_its_bundle_have_what_only_an_earlier_epoch_defines),
        cmocka_unit_test(what_the_ring_has_overwritten_is_unknown),
        cmocka_unit_test(a_later_checkpoint_defines_the_stacks_that_the_first_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

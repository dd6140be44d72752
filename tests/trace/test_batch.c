/* A batch gives back the events that went in. */
#include "../support/unit.h"
#include "../support/workload.h"

#include "trace/batch.h"

static bool expect_next(void *context, const struct event *event, const uint8_t *payload)
{
    const struct step **next = context;
    assert_memory_equal(event, &(*next)->event, sizeof *event);
    assert_memory_equal(payload, (*next)->payload.items, event->payload_size);
    ++*next;
    return true;
}

static struct buffer encode(struct batch_encoder *encoder, const struct step *steps, size_t count)
{
    struct buffer bytes = {0};
    for (size_t i = 0; i < count; i++)
        batch_add(encoder, &steps[i].event, steps[i].payload.items);
    batch_finish(encoder);
    for (size_t i = 0; i < COUNT_OF(encoder->parts); i++)
        buffer_append(&bytes, encoder->parts[i].items, encoder->parts[i].count);
    batch_reset(encoder);
    return bytes;
}

/* One encoder serves every batch, as in a trace, where its hints outlive each. */
static void check_round_trip(step_list steps)
{
    struct batch_encoder encoder = {0};
    for (const struct step *next = steps.items, *end = next + steps.count; next < end;) {
        const struct step *first = next;
        size_t count = min_u64(end - next, next == steps.items ? BATCH_EVENTS : random_below(3000));
        encoder.skips_links = count % 3 == 0;
        struct buffer bytes = encode(&encoder, first, count);
        assert_true(batch_decode(cursor_over(bytes.items, bytes.count), expect_next, &next));
        assert_int_equal(next - first, count);
        vec_free(&bytes);
    }
    batch_free(&encoder);
    workload_free(&steps);
}

TEST(a_job_reads_back)
{
    random_seed(1);
    check_round_trip(workload_make(100000, 500, 200));
}

TEST(any_field_values_read_back)
{
    step_list steps = {0};
    random_seed(2);
    for (size_t i = 0; i < 100000; i++) {
        struct step *step = vec_reach(&steps, i);
        struct event *event = &step->event;
        event->kind = 1 + random_below(random_below(2) ? EVENT_TENSOR_FREE : EVENT_KINDS - 1);
        event->flags = (uint8_t)random_extreme();
        event->device = random_extreme() % MAX_DEVICES;
        event->thread = (uint32_t)random_extreme();
        event->stack = (uint32_t)random_extreme();
        event->label = event_has_label(event) && i % 5000 > 2000 ? random_extreme() : 0;
        uint64_t *wide[] = {&event->time, &event->address, &event->size, &event->a, &event->b};
        for (size_t field = 0; field < COUNT_OF(wide); field++)
            *wide[field] = random_extreme();
        if (event->kind > EVENT_TENSOR_FREE)
            event->payload_size = i % 1000 ? random_below(9) : MAX_PAYLOAD;
        while (step->payload.count < event->payload_size)
            *vec_push(&step->payload) = (uint8_t)random_bits();
    }
    check_round_trip(steps);
}

TEST(a_cut_batch_is_refused)
{
    struct batch_encoder encoder = {0};
    random_seed(3);
    step_list steps = workload_make(60, 20, 5);
    struct buffer bytes = encode(&encoder, steps.items, steps.count);
    for (size_t size = 0; size < bytes.count; size++) {
        const struct step *next = steps.items;
        assert_false(batch_decode(cursor_over(bytes.items, size), expect_next, &next));
    }
    vec_free(&bytes);
    batch_free(&encoder);
    workload_free(&steps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_reads_back),
        cmocka_unit_test(any_field_values_read_back),
        cmocka_unit_test(a_cut_batch_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

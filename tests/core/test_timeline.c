#include "../support/unit.h"
#include "../support/workload.h"

#include "core/model/timeline.h"

/* The slow way: the whole layout, gathered after every event. */
static struct sample *sample_every_step(const step_list *steps)
{
    struct catalog catalog = {0};
    struct model model;
    struct sample *samples = memory_zeroed(steps->count * sizeof *samples);
    model_init(&model, &catalog);
    vec_each (step, steps) {
        model_apply(&model, &step->event, step->payload.items);
        if (model.devices[0])
            samples[step - steps->items] = timeline_sample(&model, model.devices[0], NULL);
    }
    model_free(&model);
    catalog_free(&catalog);
    return samples;
}

static size_t index_at(const step_list *steps, uint64_t time)
{
    size_t index = 0;
    while (steps->items[index].event.time != time)
        index++;
    return index;
}

TEST(every_sample_is_a_state_that_the_device_was_in)
{
    for (size_t round = 0; round < sample(6, 100); round++) {
        step_list steps = workload_make(3000, 20 + 40 * (round % 6), 10);
        struct sample *expected = sample_every_step(&steps);
        struct catalog catalog = {0};
        struct model model;
        size_t holes = 0;
        model_init(&model, &catalog);
        vec_each (step, &steps)
            model_apply(&model, &step->event, step->payload.items);
        timeline_advance(&model, model.time);
        vec_each (interval, &model.devices[0]->intervals) {
            for (const struct sample *at = interval->samples; at < interval->samples + SAMPLES;
                 at++) {
                size_t index = index_at(&steps, at->time);
                assert_int_equal(at->allocated, steps.items[index].after[0].allocated);
                assert_memory_equal(at, &expected[index], sizeof *at);
                holes += at->largest_hole && at->largest_hole != UNKNOWN;
            }
        }
        assert_true(holes > 10);
        free(expected);
        model_free(&model);
        catalog_free(&catalog);
        workload_free(&steps);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sample_is_a_state_that_the_device_was_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

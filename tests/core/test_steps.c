/* Steps are found in seeded training runs, whatever checkpoints the model passes through. */
#include "../support/unit.h"

#include "core/checkpoint/checkpoint.h"
#include "core/model/evidence.h"

enum { USER_FRAME = 1, MODULE_FRAME, INPUT = 1, LAYER, LOSS, GRADIENT, STACKS };

struct job {
    struct catalog catalog;
    struct model model;
    uint64_t time, allocated, next_address;
    VEC(struct event) live;
    VEC(struct step_levels) truth;
};

static void define(struct job *job, struct event event, struct buffer *payload)
{
    event.payload_size = (uint32_t)payload->count;
    model_apply(&job->model, &event, payload->items);
    vec_free(payload);
}

static void define_frame(struct job *job, uint64_t id, const char *file, const char *function)
{
    struct buffer payload = {0};
    buffer_text(&payload, file);
    buffer_text(&payload, function);
    buffer_text(&payload, "");
    define(job, (struct event){.kind = EVENT_FRAME, .flags = FLAG_PYTHON, .address = id}, &payload);
}

static struct job *job_new(void)
{
    struct job *job = memory_zeroed(sizeof *job);
    model_init(&job->model, &job->catalog);
    define_frame(job, USER_FRAME, "/jobs/train.py", "main");
    define_frame(job, MODULE_FRAME, "/lib/site-packages/torch/nn/modules/module.py", "_call_impl");
    for (uint64_t id = INPUT; id < STACKS; id++) {
        struct buffer payload = {0};
        buffer_varint(&payload, id == LAYER ? MODULE_FRAME * 2 : USER_FRAME * 2);
        define(job,
               (struct event){.kind = EVENT_STACK, .address = id, .a = id == GRADIENT ? LOSS : 0},
               &payload);
    }
    return job;
}

static void job_free(struct job *job)
{
    model_free(&job->model);
    catalog_free(&job->catalog);
    vec_free(&job->live);
    vec_free(&job->truth);
    free(job);
}

static void pass_through_checkpoint(struct job *job)
{
    struct buffer bytes = {0};
    checkpoint_write(&bytes, &job->model, (struct checkpoint_detail){.stacks = ALL_STACKS}, NULL);
    model_free(&job->model);
    model_init(&job->model, &job->catalog);
    assert_true(checkpoint_read(&job->model, cursor_over(bytes.items, bytes.count)));
    vec_free(&bytes);
}

static void apply(struct job *job, struct event event)
{
    event.time = job->time += 1 + random_below(50);
    event.a = event.b = job->allocated;
    model_apply(&job->model, &event, NULL);
    if (!random_below(500))
        pass_through_checkpoint(job);
}

static void allocate(struct job *job, uint32_t stack)
{
    struct event event = {.kind = EVENT_TENSOR_ALLOC, .stack = stack};
    event.size = (1 + random_below(1000)) * 512;
    event.address = job->next_address += MIB;
    step_widen(&job->truth.items[job->truth.count - 1], job->allocated,
               job->allocated + event.size);
    job->allocated += event.size;
    *vec_push(&job->live) = event;
    apply(job, event);
}

static void release_newest(struct job *job)
{
    struct event event = job->live.items[--job->live.count];
    event.kind = EVENT_TENSOR_FREE;
    job->allocated -= event.size;
    apply(job, event);
}

/* The input of every step leaks. */
static void run_step(struct job *job, bool trains)
{
    uint64_t layers = 2 + random_below(6);
    *vec_push(&job->truth) = (struct step_levels){0, UINT64_MAX, 0};
    allocate(job, INPUT);
    for (uint64_t i = 0; i < layers; i++)
        allocate(job, LAYER);
    allocate(job, LOSS);
    for (uint64_t i = 0; i <= layers; i++) {
        if (trains) {
            allocate(job, GRADIENT);
            release_newest(job);
        }
        release_newest(job);
    }
}

static void assert_steps_are_true(const struct job *job, const struct series *found)
{
    assert_int_equal(found->count + 1, job->truth.count);
    assert_in_range(found->stretches.count, min_u64(found->count, 256), 512);
    for (size_t i = 0; i < found->stretches.count; i++) {
        struct step_levels all = {0, UINT64_MAX, 0};
        for (size_t n = i * found->stride; n < min_u64((i + 1) * found->stride, found->count); n++)
            step_widen(&all, job->truth.items[n].floor, job->truth.items[n].peak);
        assert_int_equal(found->stretches.items[i].floor, all.floor);
        assert_int_equal(found->stretches.items[i].peak, all.peak);
    }
    assert_int_equal(found->current.peak, job->truth.items[found->count].peak);
}

TEST(every_step_is_kept_with_its_floor_and_peak)
{
    for (size_t seed = 0; seed < sample(12, 400); seed++) {
        random_seed(seed);
        bool trains = seed % 2;
        struct job *job = job_new();
        for (uint64_t steps = 6 + random_below(seed % 3 ? 60 : 2500); steps; steps--)
            run_step(job, trains);

        struct profile end;
        profile_take(&end, &job->model, job->model.devices[0], NULL);
        struct evidence *evidence = evidence_take(&job->model, &end, NULL, NULL);
        const struct series *found = main_series(evidence->series);
        assert_int_equal(found->kind, trains ? STEPS_TRAINING : STEPS_LOOP);
        assert_steps_are_true(job, found);

        const struct survival *leaked = &evidence->sites.items->survival[SERIES_OUTER];
        assert_int_equal(leaked->this_step, job->live.items[job->live.count - 1].size);
        assert_int_equal(leaked->this_step + leaked->previous_step + leaked->earlier,
                         job->allocated);
        assert_int_equal(leaked->generations, min_u64(found->count, SURVIVAL_SLICES));
        evidence_free(evidence);
        profile_free(&end);
        job_free(job);
    }
}

TEST(a_layer_is_trained_within_one_marked_step_of_micro_batches)
{
    random_seed(1);
    struct job *job = job_new();
    apply(job, (struct event){.kind = EVENT_STEP, .size = 1});
    run_step(job, true);
    allocate(job, INPUT);
    allocate(job, LAYER);
    const struct steps *steps = &job->model.devices[0]->steps;
    assert_int_equal(steps->series[SERIES_OUTER].kind, STEPS_MARKED);
    assert_int_equal(steps->series[SERIES_OUTER].count, 0);
    assert_true(steps_catch_up(steps, *steps_site(steps, LAYER)).trained);
    job_free(job);
}

/* Step n starts at time 10n. */
TEST(a_time_is_in_its_step_or_long_ago_in_its_stretch)
{
    struct series series = {0};
    series_restart(&series, STEPS_LOOP, (struct step_levels){.start = 10});
    for (uint64_t current = 1; current < 300; current++) {
        for (uint64_t time = 0; time < 10 * current + 30; time++) {
            uint64_t step = min_u64(time / 10, current);
            if (step && current - step > RECENT_STEPS)
                step -= (step - 1) % series.stride;
            assert_int_equal(series_locate(&series, time), step);
        }
        series_advance(&series, (struct step_levels){.start = 10 * current + 10}, 5);
    }
    vec_free(&series.stretches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_step_is_kept_with_its_floor_and_peak),
        cmocka_unit_test(a_time_is_in_its_step_or_long_ago_in_its_stretch),
        cmocka_unit_test(a_layer_is_trained_within_one_marked_step_of_micro_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

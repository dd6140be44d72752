/* A long trace's timeline is true, and the same on any number of cores. This program stands in for
 * the two calls by which the reader finds its cores and starts its threads. */
#include "../../support/recording.h"
#include "../../support/unit.h"

#include "tools/input/workers.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { STEPS = 400000, STRETCHES = 500, MOST_HELPERS = 7 };

static struct machine {
    size_t cores;
    bool refuses_threads;
    size_t threads_asked;
} machine;

int sched_getaffinity(pid_t pid UNUSED, size_t size, cpu_set_t *set)
{
    memset(set, 0, size);
    for (size_t i = 0; i < machine.cores; i++)
        CPU_SET_S(i, size, set);
    return 0;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                   void *argument)
{
    __typeof__(pthread_create) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "pthread_create");
    machine.threads_asked++;
    return machine.refuses_threads ? EAGAIN : real(thread, attributes, start, argument);
}

struct result {
    struct history history;
    const char *damage;
    uint64_t events, time, earliest;
};

/* Only a history that skips steps is read side by side. */
static struct result read_on(struct machine given, const char *path, bool skips_steps)
{
    CLEANUP(trace_close) struct trace trace;
    struct history history = {.stretches = STRETCHES, .skips_steps = skips_steps};
    machine = given;
    assert_null(trace_load(&trace, path, &history));
    return (struct result){history, trace.damage, trace.model.coverage.events, trace.model.time,
                           trace_earliest(&trace)};
}

static void assert_same_end(const struct result *a, const struct result *b)
{
    assert_ptr_equal(a->damage, b->damage);
    assert_int_equal(a->events, b->events);
    assert_int_equal(a->time, b->time);
}

static void assert_same_rows(const struct history *a, const struct history *b)
{
    assert_int_equal(a->rows.count, b->rows.count);
    for (size_t i = 0; i < a->rows.count; i++) {
        const struct history_row *row = &a->rows.items[i], *other = &b->rows.items[i];
        assert_memory_equal(&row->sample, &other->sample, sizeof row->sample);
        assert_int_equal(row->device, other->device);
        assert_int_equal(row->kind, other->kind);
    }
}

static struct result read_on_every_machine(const struct buffer *file)
{
    static const struct machine machines[] = {{.cores = 512}, {4, true, 0}};
    const char *path = scratch_file(file->items, file->count);
    struct result alone = read_on((struct machine){.cores = 1}, path, true);
    assert_int_equal(machine.threads_asked, 0);
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        struct result result = read_on(machines[i], path, true);
        assert_in_range(machine.threads_asked, !alone.damage,
                        min_u64(machines[i].cores - 1, MOST_HELPERS));
        assert_same_end(&result, &alone);
        assert_same_rows(&result.history, &alone.history);
        vec_free(&result.history.rows);
    }
    struct result in_order = read_on((struct machine){.cores = 2}, path, false);
    assert_same_end(&in_order, &alone);
    vec_free(&in_order.history.rows);
    return alone;
}

static int by_time(const void *time, const void *step)
{
    return compare_u64(*(const uint64_t *)time, ((const struct step *)step)->event.time);
}

/* Each row is a state in the ledger, none is far from the next, and the peak is among them. */
static void assert_true_rows(const struct result *result, const step_list *steps, size_t count)
{
    uint64_t previous = result->earliest, peak = 0;
    uint64_t widest = 4 * (result->time - result->earliest) / STRETCHES;
    vec_each (row, &result->history.rows) {
        const struct sample *sample = &row->sample;
        const struct step *step =
            bsearch(&sample->time, steps->items, count, sizeof *step, by_time);
        assert_non_null(step);
        assert_int_equal(sample->allocated, step->after[row->device].allocated);
        assert_int_equal(sample->reserved, step->after[row->device].reserved);
        if (row->device)
            continue;
        assert_in_range(minus_or_zero(sample->time, previous), 0, widest);
        previous = max_u64(previous, sample->time);
        peak = row->kind == ROW_PEAK ? sample->allocated : peak;
    }
    assert_in_range(result->time - previous, 0, widest);
    assert_int_equal(peak, steps->items[count - 1].after[0].peak_allocated);
}

static void check_trace(const step_list *steps, size_t count, uint64_t ring_size, bool wraps)
{
    struct recording recording = recording_make(steps->items, count, ring_size);
    struct result result = read_on_every_machine(&recording.file);
    assert_int_equal(result.earliest > 0, wraps);
    assert_null(result.damage);
    assert_true_rows(&result, steps, count);
    vec_free(&result.history.rows);

    size_t rounds = sample(1, 20), damaged = 0, part = (recording.extent - HEADER_SIZE) / rounds;
    for (size_t round = 0; round < rounds; round++) {
        uint8_t *byte = &recording.file.items[HEADER_SIZE + round * part + random_below(part)];
        *byte ^= 1;
        result = read_on_every_machine(&recording.file);
        damaged += result.damage != NULL;
        vec_free(&result.history.rows);
        *byte ^= 1;
    }
    assert_true(damaged);
    vec_free(&recording.file);
}

TEST(whole_wrapped_and_damaged_traces_give_one_timeline)
{
    random_seed(1);
    step_list steps = workload_make(STEPS, 60, 30);
    check_trace(&steps, steps.count, 5 * MIB, false);
    check_trace(&steps, steps.count - EVENTS_IN_A_BATCH / 2, 3 * MIB, true);
    workload_free(&steps);
}

struct tally {
    atomic_size_t held;
    size_t most_held, taken, last_wanted;
    bool is_out_of_order;
};

static void *make_piece(void *context, size_t index)
{
    ((struct tally *)context)->held++;
    for (size_t i = 0; i < index % 3; i++)
        sched_yield();
    return memcpy(memory_zeroed(sizeof index), &index, sizeof index);
}

static bool take_piece(void *context, size_t index, void *made)
{
    struct tally *tally = context;
    tally->most_held = max_u64(tally->most_held, tally->held--);
    tally->is_out_of_order |= index != tally->taken++ || *(size_t *)made != index;
    free(made);
    return index < tally->last_wanted;
}

TEST(work_is_taken_in_order_and_little_is_held)
{
    static const struct {
        uint64_t bytes_each;
        size_t threads;
    } cases[] = {{KIB, MOST_HELPERS + 1}, {200 * MIB, 2}, {GIB, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tally tally = {.last_wanted = 99};
        machine = (struct machine){.cores = 512};
        work_in_order(&(struct work){1000, cases[i].bytes_each, make_piece, take_piece, &tally});
        assert_int_equal(machine.threads_asked, cases[i].threads - 1);
        assert_false(tally.is_out_of_order);
        assert_in_range(tally.most_held, 1, cases[i].threads);
        assert_in_range(tally.taken, 100, 99 + cases[i].threads);
        assert_int_equal(tally.held, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_wrapped_and_damaged_traces_give_one_timeline),
        cmocka_unit_test(work_is_taken_in_order_and_little_is_held),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

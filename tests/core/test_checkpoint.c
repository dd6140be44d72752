/* A model restored from a checkpoint, and given the later events, is the model that saw all. */
#include "../support/unit.h"
#include "../support/workload.h"

#include "core/checkpoint/checkpoint.h"
#include "core/model/profile.h"
#include "core/report/report.h"

struct reading {
    struct catalog catalog;
    struct model model;
};

static struct reading *reading_new(void)
{
    struct reading *reading = memory_zeroed(sizeof *reading);
    model_init(&reading->model, &reading->catalog);
    return reading;
}

static void reading_free(struct reading *reading)
{
    model_free(&reading->model);
    catalog_free(&reading->catalog);
    free(reading);
}

static struct reading *restore(struct model *model, struct checkpoint_detail detail)
{
    struct buffer bytes = {0};
    struct reading *restored = reading_new();
    checkpoint_write(&bytes, model, detail, NULL);
    assert_true(checkpoint_read(&restored->model, cursor_over(bytes.items, bytes.count)));
    vec_free(&bytes);
    return restored;
}

static void describe_blocks(struct buffer *out, const block_list *blocks)
{
    vec_each (block, blocks) {
        const uint64_t fields[] = {block->address, block->size, block->born, block->stack,
                                   block->role};
        buffer_append(out, fields, sizeof fields);
    }
}

static void append_report(struct buffer *out, struct report report)
{
    report_append(out, &report);
    report_free(&report);
}

static void describe_moment(struct buffer *out, const struct model *model,
                            const struct device *device, const struct watermark *watermark)
{
    const struct identity identity = {.host = "host", .job = "job"};
    struct profile profile;
    struct layout layout = {0};
    profile_take(&profile, model, device, watermark);
    layout_gather(&layout, model, device, watermark);
    append_report(out, report_of_moment(&identity, model->catalog, &profile, NULL, "now"));
    if (model->last_failure) {
        append_report(out, report_of_failure(&identity, model->catalog, model->first_failure));
        append_report(out, report_of_failure(&identity, model->catalog, model->last_failure));
    }
    buffer_append(out, &profile.totals, sizeof profile.totals);
    describe_blocks(out, &layout.tensors);
    describe_blocks(out, &layout.segments);
    describe_blocks(out, &layout.direct);
    layout_free(&layout);
    profile_free(&profile);
}

/* Everything that a reader can learn from the model. */
static struct buffer describe(const struct model *model)
{
    struct buffer out = {0};
    buffer_varint(&out, model->coverage.events);
    buffer_varint(&out, model->failure_count);
    devices_each (device, model) {
        describe_moment(&out, model, device, NULL);
        describe_moment(&out, model, device, &device->watermarks[WATERMARK_PEAK]);
        buffer_varint(&out, device->peak_reserved);
        buffer_append(&out, device->intervals.items,
                      device->intervals.count * sizeof(struct interval));
    }
    return out;
}

static void assert_same_model(const struct model *restored, const struct model *whole)
{
    struct buffer got = describe(restored), expected = describe(whole);
    assert_int_equal(got.count, expected.count);
    assert_memory_equal(got.items, expected.items, got.count);
    vec_free(&got);
    vec_free(&expected);
}

static void assert_same_sites(const struct model *restored, const struct model *whole)
{
    for (size_t i = 0; i < 2 * whole->device_limit; i++) {
        const struct device *ours = restored->devices[i / 2], *theirs = whole->devices[i / 2];
        struct profile got, expected;
        profile_take(&got, restored, ours, i % 2 ? &ours->watermarks[WATERMARK_PEAK] : NULL);
        profile_take(&expected, whole, theirs, i % 2 ? &theirs->watermarks[WATERMARK_PEAK] : NULL);
        if (got.totals.stranded != UNKNOWN)
            assert_int_equal(got.totals.stranded, expected.totals.stranded);
        assert_int_equal(got.sites.count, expected.sites.count);
        for (size_t site = 0; site < got.sites.count; site++) {
            assert_int_equal(got.sites.items[site].stack, expected.sites.items[site].stack);
            assert_int_equal(got.sites.items[site].bytes, expected.sites.items[site].bytes);
            assert_int_equal(got.sites.items[site].blocks, expected.sites.items[site].blocks);
        }
        profile_free(&got);
        profile_free(&expected);
    }
}

typedef void comparison(const struct model *restored, const struct model *whole);

static void follow_job(struct checkpoint_detail detail, comparison *compare)
{
    size_t slots = 10 + random_below(300);
    step_list steps = workload_make(3000, slots, 1 + random_below(60));
    struct reading *whole = reading_new(), *restored = reading_new();
    vec_each (step, &steps) {
        model_describe_free(&whole->model, &step->event);
        model_apply(&whole->model, &step->event, step->payload.items);
        model_apply(&restored->model, &step->event, step->payload.items);
        if (random_below(500) == 0) {
            reading_free(restored);
            restored = restore(&whole->model, detail);
        }
        if (random_below(50) == 0) {
            assert_holdings(&whole->model, step);
            assert_holdings(&restored->model, step);
            assert_true(coverage_is_exact(&restored->model.coverage));
            if (compare)
                compare(&restored->model, &whole->model);
        }
    }
    reading_free(whole);
    reading_free(restored);
    workload_free(&steps);
}

static void follow_jobs(struct checkpoint_detail detail, comparison *compare)
{
    for (size_t seed = 0; seed < sample(20, 1000); seed++) {
        random_seed(seed);
        follow_job(detail, compare);
    }
}

TEST(a_whole_checkpoint_loses_nothing)
{
    follow_jobs((struct checkpoint_detail){.stacks = ALL_STACKS}, assert_same_model);
}

TEST(a_folded_checkpoint_keeps_each_site_total)
{
    follow_jobs(
        (struct checkpoint_detail){.fold = FOLD_MOST, .drops_labels = true, .stacks = ALL_STACKS},
        assert_same_sites);
}

TEST(a_checkpoint_without_most_stacks_keeps_the_totals)
{
    follow_jobs((struct checkpoint_detail){.fold = FOLD_MOST, .drops_labels = true, .stacks = 4},
                NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_checkpoint_loses_nothing),
        cmocka_unit_test(a_folded_checkpoint_keeps_each_site_total),
        cmocka_unit_test(a_checkpoint_without_most_stacks_keeps_the_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

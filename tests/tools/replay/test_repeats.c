/* A replay that skips repeated steps, against the same replay run entry by entry. */
#include "../../support/unit.h"

#include "tools/replay/repeats.h"
#include "tools/replay/replay.h"

enum { STEPS = 150, BLOCKS = 60, ODD_STEP = 90 };

static void add_block(struct request_log *log, uint32_t slot, uint64_t size)
{
    uint32_t request =
        requests_add(&log->requests, request_exactly(0, round_up_to(size, BLOCK_GRAIN)));
    request_log_add(log, log->entries.count, LOG_ALLOC, slot, request);
}

/* Each step frees its blocks in a mixed order, and keeps one into the next. One step is larger, and
 * readings of free memory come at any time. */
static struct request_log steps_from(uint64_t seed)
{
    struct request_log log = {.conf = conf_default(),
                              .capacity = 64 * GIB,
                              .cap = {NO_LIMIT, NO_LIMIT},
                              .slot_count = BLOCKS + STEPS};
    *vec_push(&log.orders) = ORDER_LINUX;
    *vec_push(&log.untraced) = (struct bounds){300 * MIB, 300 * MIB};
    request_log_add(&log, 0, LOG_UNTRACED, 0, 0);
    request_log_add_amount(&log, 0, LOG_LIBRARY_BYTES, 0);
    for (uint32_t step = 0; step < STEPS; step++) {
        for (uint32_t i = 0; i < BLOCKS; i++) {
            uint64_t most = (uint64_t)1 << (16 + scramble(seed + i) % 13);
            add_block(&log, i, 1 + scramble(seed * i) % most + (step == ODD_STEP) * MIB);
            if (log.entries.count % 1009 == 0)
                request_log_add(&log, log.entries.count, LOG_UNTRACED, 0, 0);
        }
        add_block(&log, BLOCKS + step, 3 * MIB);
        if (step)
            request_log_add(&log, log.entries.count, LOG_FREE, BLOCKS + step - 1, 0);
        for (uint32_t i = 0; i < BLOCKS; i++)
            request_log_add(&log, log.entries.count, LOG_FREE, i * 7 % BLOCKS, 0);
    }
    return log;
}

TEST(skipping_changes_nothing_but_the_work)
{
    static const char *const confs[] = {"", "expandable_segments:True", "max_split_size_mb:64"};
    uint64_t work = 0, full_work = 0, failures = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        CLEANUP(request_log_free) struct request_log full = steps_from(seed);
        CLEANUP(request_log_free) struct request_log log = steps_from(seed);
        request_log_find_repeats(&log);
        struct question question = {conf_as_recorded(confs[seed % COUNT_OF(confs)]), log.capacity};
        uint64_t peak = replay_run(&full, &question, 0).peak_allocated;
        for (uint64_t number = 0; number < 12; number++) {
            question.capacity = 300 * MIB + peak + peak * number * number / 200;
            struct outcome expected = replay_run(&full, &question, number);
            struct outcome outcome = replay_run(&log, &question, number);
            assert_int_equal(outcome.fits, expected.fits);
            assert_int_equal(outcome.margin, expected.margin);
            assert_int_equal(outcome.peak_reserved, expected.peak_reserved);
            assert_int_equal(outcome.nearest_miss, expected.nearest_miss);
            failures += !expected.fits;
            work += outcome.work;
            full_work += expected.work;
        }
    }
    assert_true(failures > 0);
    assert_true(work < full_work / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(skipping_changes_nothing_but_the_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "../support/unit.h"

#include "recorder/shared/event_clock.h"

/* Long enough for the counter's rate to be learnt. Being preempted only widens the bounds. */
TEST(times_rise_and_stay_beside_the_real_clock)
{
    enum { TOLERANCE_NS = 1000 };
    struct event_clock clock = {0};
    uint64_t previous = 0;
    for (uint64_t end = now_ns() + MILLISECONDS(1300), before; (before = now_ns()) < end;) {
        uint64_t time = event_clock_now(&clock);
        assert_in_range(time, previous, now_ns() + TOLERANCE_NS);
        assert_true(time + TOLERANCE_NS >= before);
        previous = time;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_rise_and_stay_beside_the_real_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

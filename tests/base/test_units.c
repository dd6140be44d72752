/* Sizes and durations, in and out. */
#include "../support/unit.h"

#include "base/units.h"

struct quantity {
    const char *text;
    uint64_t value;
};

TEST(sizes_are_read_as_people_type_them)
{
    static const struct quantity sizes[] = {
        {"64M", 67108864},      {"64MiB", 67108864}, {"64 mb", 67108864},   {"64Mi", 67108864},
        {"0.5G", 536870912},    {".5g", 536870912},  {"1.5 KB", 1536},      {"4096", 4096},
        {" 64M\r\n", 67108864}, {"'64M'", 67108864}, {"2T", 2199023255552}, {"064.0M", 67108864},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t bytes = 0;
        assert_true(parse_size(sizes[i].text, &bytes));
        assert_int_equal(bytes, sizes[i].value);
    }
}

TEST(what_is_no_size_is_refused)
{
    static const char *const texts[] = {
        "",      "M",     ".",   "-1M",      "64Q",  "64M 1",       "0,5G",
        "1,024", "1.2.3", "1e9", "0x100000", "6 4M", "9999999999T", "18446744073709551617"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t bytes;
        if (parse_size(texts[i], &bytes))
            fail_msg("accepted \"%s\"", texts[i]);
    }
}

TEST(durations_are_read_to_the_microsecond)
{
    static const struct quantity durations[] = {
        {"12", 12000000},      {"0.000001", 1}, {"250ms", 250000},
        {"1.5 min", 90000000}, {"7us", 7},      {"48h", 172800000000},
    };
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        uint64_t microseconds = 0;
        assert_true(parse_duration(durations[i].text, &microseconds));
        assert_int_equal(microseconds, durations[i].value);
    }
    random_seed(1);
    for (size_t i = 0; i < 10000; i++) {
        uint64_t time = random_extreme() >> 2, read = 0;
        assert_true(parse_duration(SECONDS(time), &read));
        assert_int_equal(read, time);
    }
}

TEST(sizes_are_shown_rounded)
{
    assert_string_equal(SIZE(0), "0 B");
    assert_string_equal(SIZE(1023), "1023 B");
    assert_string_equal(SIZE(1536), "1.50 KiB");
    assert_string_equal(SIZE(MIB - 1), "1.00 MiB");
    assert_string_equal(SIZE(80000000000), "74.51 GiB");
    assert_string_equal(SIZE(UNKNOWN - 1), "16.00 EiB");
    assert_string_equal(SIZE(UNKNOWN), "unknown");
    assert_string_equal(format_signed_size(-2048).text, "-2.00 KiB");
    assert_string_equal(format_signed_size(INT64_MIN).text, "-8.00 EiB");
}

TEST(durations_are_shown_in_a_fitting_unit)
{
    assert_string_equal(DURATION(999), "999 us");
    assert_string_equal(DURATION(1250), "1.3 ms");
    assert_string_equal(DURATION(12000), "12 ms");
    assert_string_equal(DURATION(3400000), "3.4 s");
    assert_string_equal(DURATION(300000000), "5 min");
    assert_string_equal(DURATION(172800000000), "48.0 h");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(what_is_no_size_is_refused),
        cmocka_unit_test(durations_are_read_to_the_microsecond),
        cmocka_unit_test(sizes_are_shown_rounded),
        cmocka_unit_test(durations_are_shown_in_a_fitting_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Varints, the bounded cursor, and printable text. */
#include "../support/unit.h"

#include "base/codec.h"

#include <locale.h>
#include <wchar.h>

TEST(varints_are_leb128)
{
    struct buffer out = {0};
    buffer_varint(&out, 127);
    buffer_varint(&out, 300);
    buffer_varint(&out, UINT64_MAX);
    assert_int_equal(out.count, 13);
    assert_memory_equal(out.items, "\x7f\xac\x02\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 13);
    assert_int_equal(zigzag(-1), 1);
    assert_int_equal(zigzag(1), 2);
    assert_int_equal(zigzag((uint64_t)INT64_MIN), UINT64_MAX);
    vec_free(&out);
}

TEST(a_varint_reads_back_whole_or_not_at_all)
{
    struct buffer out = {0};
    random_seed(1);
    for (size_t i = 0; i < 20000; i++) {
        uint64_t value = random_extreme();
        out.count = 0;
        buffer_varint(&out, value);
        for (size_t size = 0; size <= out.count; size++) {
            struct cursor in = cursor_over(out.items, size);
            assert_int_equal(cursor_varint(&in), size == out.count ? value : 0);
            assert_int_equal(in.failed, size < out.count);
        }
        assert_int_equal(unzigzag(zigzag(value)), value);
    }
    vec_free(&out);
}

TEST(a_cursor_stays_failed)
{
    struct cursor in = cursor_over("\x05\x01\x02", 3);
    char *text = cursor_text(&in);
    assert_string_equal(text, "");
    assert_int_equal(cursor_varint(&in), 0);
    assert_true(in.failed);
    free(text);

    in = cursor_over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11);
    assert_int_equal(cursor_varint(&in), 0);
    assert_true(in.failed);
}

TEST(a_count_cannot_exceed_its_bytes)
{
    struct codec fits = {.in = cursor_over("\x02wxyz", 5)};
    struct codec inflated = {.in = cursor_over("\x03wxyz", 5)};
    assert_int_equal(codec_count(&fits, 0, 2), 2);
    assert_int_equal(codec_count(&inflated, 0, 2), 0);
    assert_true(inflated.in.failed);
}

TEST(only_harmful_bytes_are_spelled_out)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"caf\xc3\xa9 \xe8\xae\xad \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xe8\xae\xad \xf0\x9f\x94\xa5"},
        {"a\n\033[2J\x7f", "a\\x0a\\x1b[2J\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a one-character escape */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},          /* a line separator */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past U+10FFFF */
        {"caf\xe9", "caf\\xe9"},                      /* Latin-1 */
        {"\xe8\xad", "\\xe8\\xad"},                   /* cut short */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = printable_copy(cases[i][0]);
        assert_string_equal(text, cases[i][1]);
        free(text);
    }
}

TEST(any_bytes_become_text_that_the_c_library_decodes)
{
    if (!setlocale(LC_CTYPE, "C.UTF-8")) {
        print_message("needs the C.UTF-8 locale\n");
        skip();
    }
    random_seed(2);
    for (size_t round = 0; round < 50000; round++) {
        uint64_t bytes = random_bits() | (random_below(2) ? 0x8080808080808080 : 0);
        struct buffer out = {0};
        wchar_t decoded[4 * sizeof bytes + 1];
        buffer_printable(&out, &bytes, sizeof bytes);
        size_t length = mbstowcs(decoded, buffer_string(&out), COUNT_OF(decoded));
        assert_in_range(length, 2, 4 * sizeof bytes);
        for (size_t i = 0; i < length; i++)
            assert_true(decoded[i] >= 0xa0 || (decoded[i] >= ' ' && decoded[i] <= '~'));
        char *again = printable_copy(buffer_string(&out));
        assert_string_equal(again, buffer_string(&out));
        free(again);
        vec_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_are_leb128),
        cmocka_unit_test(a_varint_reads_back_whole_or_not_at_all),
        cmocka_unit_test(a_cursor_stays_failed),
        cmocka_unit_test(a_count_cannot_exceed_its_bytes),
        cmocka_unit_test(only_harmful_bytes_are_spelled_out),
        cmocka_unit_test(any_bytes_become_text_that_the_c_library_decodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

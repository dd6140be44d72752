/* Styled text, wrapped and coloured. */
#include "../../support/unit.h"

#include "tools/output/render.h"

static void assert_rendered(struct text *text, size_t width, bool colour, const char *expected)
{
    struct buffer out = {0};
    render_text(&out, text, width, colour);
    assert_string_equal(buffer_string(&out), expected);
    vec_free(&out);
    text_free(text);
}

TEST(a_format_converts_as_printf_does)
{
    struct text text = {0};
    text_add(&text, "%-4s|%*d|%.2s|%zu|%+ld|%.1f|%c|%%|{{}", "a", 3, -7, "xyz", SIZE_MAX, -5L,
             0.25 * 6, 'c');
    assert_rendered(&text, 80, true, "a   | -7|xy|18446744073709551615|-5|1.5|c|%|{}");
}

TEST(an_argument_cannot_set_a_style_or_hold_words_together)
{
    struct text text = {0};
    text_add(&text, "%s\n%s", "CAUSE a.py:1 \033[1m\t%p", "aaaaaaaaaaaaaaaaaaaaaaaaaa {1 GiB}");
    assert_rendered(&text, 30, true,
                    "CAUSE a.py:1 \\x1b[1m\\x09%p\naaaaaaaaaaaaaaaaaaaaaaaaaa {1\nGiB}");
}

TEST(a_figure_stays_with_its_unit)
{
    struct text text = {0};
    text_add(&text, "aaaaaaaaaaaaaaaaaaaaaaaaaa ({%s}).\n", "1 GiB");
    assert_rendered(&text, 30, false, "aaaaaaaaaaaaaaaaaaaaaaaaaa\n(1 GiB).\n");
}

TEST(a_row_goes_on_under_its_last_column_and_a_step_moves_whole)
{
    struct text text = {0};
    text_add(&text, "{%6s}  \t%s\n", "1 B", "one two three  four five six seven");
    text_add(&text, "{%6s}  \t%s ", "2 B", "train.py main");
    text_step(&text, "compiled code");
    assert_rendered(&text, 34, false,
                    "   1 B  one two three  four five\n        six seven\n"
                    "   2 B  train.py main\n          -> compiled code");
}

TEST(a_command_is_never_wrapped)
{
    struct text text = {0};
    text_styled(&text, STYLE_COMMAND, "cutrace report --at peak");
    assert_rendered(&text, 10, true, "cutrace report --at peak");
}

TEST(an_inner_text_keeps_its_style_and_no_escape_spans_a_line)
{
    struct text place = {0}, text = {0};
    text_styled(&place, STYLE_PLACE, "a.py:1");
    text_styled(&text, STYLE_HEADING, "aaaaaaaaaa bbbbbbbbbb cccccc %p", &place);
    text_free(&place);
    assert_rendered(
        &text, 24, true,
        "\033[1maaaaaaaaaa bbbbbbbbbb\033[0m\n\033[1mcccccc \033[0m\033[36ma.py:1\033[0m");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_format_converts_as_printf_does),
        cmocka_unit_test(an_argument_cannot_set_a_style_or_hold_words_together),
        cmocka_unit_test(a_figure_stays_with_its_unit),
        cmocka_unit_test(a_row_goes_on_under_its_last_column_and_a_step_moves_whole),
        cmocka_unit_test(a_command_is_never_wrapped),
        cmocka_unit_test(an_inner_text_keeps_its_style_and_no_escape_spans_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

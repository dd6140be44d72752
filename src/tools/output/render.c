#include "tools/output/render.h"

#include "tools/output/print.h"
#include "tools/output/terminal.h"

#include <locale.h>
#include <stdio.h>
#include <unistd.h>
#include <wchar.h>

enum { NARROWEST_COLUMN = 24, HANGING = 2 };

static const char *const colours[TEXT_STYLE_MASK + 1] = {
    [STYLE_HEADING] = "1",  [STYLE_ALARM] = "1;31", [STYLE_GOOD] = "32",
    [STYLE_WARNING] = "33", [STYLE_PLACE] = "36",   [STYLE_SELECTED] = "7",
};

/* One line of a text: its bytes from `start` up to `end`, where the newline is. */
struct line {
    const struct text *text;
    const char *bytes; /* of the whole text */
    size_t start, end;
    bool colour;
};

/* The columns that printable UTF-8 takes on a terminal. */
static size_t display_width(const char *text, size_t size)
{
    /* The rest of the CLI stays in the C locale, so that numbers read the same everywhere. */
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t old = uselocale(unicode);
    size_t width = 0;
    for (size_t at = 0; at < size; at++) {
        wchar_t character;
        if ((text[at] & 0xc0) == 0x80)
            continue;
        bool known = text[at] & 0x80 &&
                     mbrtowc(&character, text + at, size - at, &(mbstate_t){0}) <= size - at;
        width += known && wcwidth(character) >= 0 ? (size_t)wcwidth(character) : 1;
    }
    uselocale(old);
    return width;
}

static size_t width_of(const struct line *line, size_t from, size_t to)
{
    return display_width(line->bytes + from, to - from);
}

static enum style style_at(const struct line *line, size_t at)
{
    return text_attributes(line->text, at) & TEXT_STYLE_MASK;
}

static void append_part(struct buffer *out, const struct line *line, size_t from, size_t to)
{
    for (size_t end = from; from < to; from = end) {
        while (end < to && style_at(line, end) == style_at(line, from))
            end++;
        const char *colour = line->colour ? colours[style_at(line, from)] : NULL;
        if (colour)
            buffer_printf(out, "\033[%sm%.*s\033[0m", colour, (int)(end - from),
                          line->bytes + from);
        else
            buffer_append(out, line->bytes + from, end - from);
    }
}

static size_t skip_spaces(const struct line *line, size_t at)
{
    return at + strspn(line->bytes + at, " ");
}

static size_t next_break(const struct line *line, size_t at)
{
    while (at < line->end &&
           (line->bytes[at] != ' ' || text_attributes(line->text, at) & TEXT_NO_BREAK))
        at++;
    return at;
}

/* A site's name reads best broken at its arrows. If a step starts at `word`, gives its width up to
 * the next step or the line's end; otherwise SIZE_MAX. */
static size_t step_width(const struct line *line, size_t word)
{
    if (!(text_attributes(line->text, word) & TEXT_STEP))
        return SIZE_MAX;
    size_t end = word + 1;
    while (end < line->end && !(text_attributes(line->text, end + 1) & TEXT_STEP))
        end++;
    return width_of(line, word, end);
}

/* Where the later parts of a wrapped line begin: under its last column if that leaves room, and
 * further in if they may begin with a site's steps. */
static size_t hanging_indent(const struct line *line, size_t width)
{
    size_t first = skip_spaces(line, line->start), column = first;
    bool has_steps = false;
    for (size_t at = line->start; at < line->end; at++) {
        if (text_attributes(line->text, at) & TEXT_COLUMN)
            column = skip_spaces(line, at);
        has_steps |= text_attributes(line->text, at) & TEXT_STEP;
    }
    size_t indent = width_of(line, line->start, column);
    if (indent + NARROWEST_COLUMN <= width)
        return indent + (indent && has_steps ? HANGING : 0);
    return min_u64(first - line->start + HANGING, width / 4);
}

static bool needs_wrapping(const struct line *line, size_t width)
{
    for (size_t at = line->start; at < line->end; at++)
        if (style_at(line, at) == STYLE_COMMAND)
            return false;
    return width_of(line, line->start, line->end) > width;
}

static void append_wrapped(struct buffer *out, const struct line *line, size_t width)
{
    size_t indent = hanging_indent(line, width), column = 0;
    size_t unwritten = line->start; /* written only at a break, so that a style is one escape */
    size_t end = line->start;
    for (size_t word; (word = skip_spaces(line, end)) < line->end;) {
        size_t gap = word - end, word_end = next_break(line, word);
        size_t own = width_of(line, word, word_end), step = step_width(line, word);
        if (column && column + gap + (step <= width - indent ? step : own) > width) {
            append_part(out, line, unwritten, end);
            buffer_append(out, "\n", 1);
            column = 0;
            gap = indent;
        }
        if (!column) {
            gap = min_u64(gap, minus_or_zero(width, own));
            buffer_printf(out, "%*s", (int)gap, "");
            unwritten = word;
        }
        column += gap + own;
        end = word_end;
    }
    append_part(out, line, unwritten, end);
}

void render_text(struct buffer *out, const struct text *text, size_t width, bool colour)
{
    struct line line = {.text = text, .bytes = text_string(text), .colour = colour};
    for (; line.start < text->plain.count; line.start = line.end + 1) {
        line.end = line.start + strcspn(line.bytes + line.start, "\n");
        if (needs_wrapping(&line, width))
            append_wrapped(out, &line, width);
        else
            append_part(out, &line, line.start, line.end);
        buffer_append(out, "\n", line.end < text->plain.count);
    }
}

void print_text(struct text *text)
{
    AUTO_FREE struct buffer shown = {0};
    render_text(&shown, text,
                isatty(STDOUT_FILENO) ? terminal_size(STDOUT_FILENO).columns : SIZE_MAX,
                terminal_takes_colour(STDOUT_FILENO));
    progress_end();
    fputs(buffer_string(&shown), stdout);
    text_free(text);
}

#include "tools/output/fit.h"

#include <ctype.h>
#include <locale.h>
#include <wchar.h>

#define ARROW "-> "

enum { NARROWEST_COLUMN = 24, HANGING = 2 };

size_t text_width(const char *text, size_t size)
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

static bool is_unit(const char *text)
{
    static const char *const units[] = {"B",  "KiB", "MiB", "GiB", "TiB", "PiB", "EiB",
                                        "us", "ms",  "s",   "min", "h",   "x",   "bytes"};
    size_t length = 0;
    while (isalpha((unsigned char)text[length]))
        length++;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i]) == length && starts_with(text, units[i]))
            return true;
    return false;
}

/* The end of the word at `text`, with whatever must stay beside it. */
static const char *word_end(const char *text)
{
    const char *end = text + strcspn(text, " ");
    while (*end && end > text) {
        bool has_unit = isdigit((unsigned char)end[-1]) && is_unit(end + 1);
        bool is_arrow = end - text == 2 && starts_with(text, ARROW);
        if (!has_unit && !is_arrow)
            break;
        end += 1 + strcspn(end + 1, " ");
    }
    return end;
}

/* A site's name reads best broken at its arrows, so each step is kept whole where it can be. */
static size_t width_to_keep(const char *word, size_t room)
{
    size_t own = text_width(word, (size_t)(word_end(word) - word));
    if (!starts_with(word, ARROW))
        return own;
    const char *next = strstr(word, " " ARROW);
    size_t step = text_width(word, next ? (size_t)(next - word) : strlen(word));
    return step <= room ? step : own;
}

static size_t hanging_indent(const char *line, size_t width)
{
    size_t indent = strspn(line, " ");
    const char *column = line + indent;
    for (const char *gap = column; (gap = strstr(gap, "  "));)
        column = gap += strspn(gap, " ");
    size_t start = text_width(line, (size_t)(column - line));
    if (start + NARROWEST_COLUMN <= width)
        return start + (start && strstr(column, ARROW) ? HANGING : 0);
    return min_u64(indent + HANGING, width / 4);
}

static bool is_to_copy(const char *line)
{
    static const char *const starts[] = {"cutrace ", "example: ", "export ", "$ "};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(line + strspn(line, " "), starts[i]))
            return true;
    return false;
}

void fit_line(struct buffer *out, const char *line, size_t width)
{
    if (text_width(line, strlen(line)) <= width || is_to_copy(line)) {
        buffer_printf(out, "%s\n", line);
        return;
    }
    size_t indent = hanging_indent(line, width), column = 0;
    for (const char *word; *(word = line + strspn(line, " "));) {
        size_t gap = (size_t)(word - line), size = (size_t)(word_end(word) - word);
        size_t own = text_width(word, size), leftmost = width - min_u64(own, width);
        if (column && column + gap + width_to_keep(word, width - indent) > width) {
            buffer_printf(out, "\n");
            column = 0;
            gap = indent;
        }
        gap = column ? gap : min_u64(gap, leftmost);
        buffer_printf(out, "%*s%.*s", (int)gap, "", (int)size, word);
        column += gap + own;
        line = word + size;
    }
    buffer_printf(out, "\n");
}

void fit_text(struct buffer *out, const char *text, size_t width)
{
    char *copy = memory_strdup(text), *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));) {
        fit_line(out, line, width);
        out->count -= !rest; /* what follows the last newline has none of its own */
    }
    free(copy);
}

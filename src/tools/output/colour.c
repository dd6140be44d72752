#include "tools/output/colour.h"

#include <ctype.h>

#define BOLD "1"
#define RED "1;31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

/* Each counts at the start of a line, after any indent. */
static const struct {
    const char *phrase, *style;
} openings[] = {
    {"cutrace: GPU OUT OF MEMORY", RED},
    {"cutrace: GPU ALLOCATION FAILED", RED},
    {"does not fit  ", RED},
    {"fits  ", GREEN},
    {"uncertain  ", YELLOW},
    {"Warning:", YELLOW},
    {"Note:", YELLOW},
    {"Fix:", GREEN},
    {"usage:", BOLD},
    {"example:", BOLD},
};

static const char *paint(struct buffer *out, const char *text, size_t size, const char *style)
{
    buffer_printf(out, "\033[%sm%.*s\033[0m", style, (int)size, text);
    return text + size;
}

/* The words in capitals that begin a section, as in "LIVE TENSORS" or "STRANDED: idle". */
static size_t heading_size(const char *line)
{
    enum { SHORTEST = 5 }; /* so that a sentence may start with GPU or NCCL */
    size_t size = 0;
    for (size_t at = 0, length; (length = strspn(line + at, size ? CAPITALS DIGITS "'" : CAPITALS));
         at = size + 1) {
        if (!strchr(" :,", line[at + length]))
            break;
        size = at + length;
        if (line[size] != ' ')
            break;
    }
    return strspn(line, CAPITALS) >= SHORTEST || (size > SHORTEST && !line[size]) ? size : 0;
}

/* Returns what is left of the line. */
static const char *paint_opening(struct buffer *out, const char *line)
{
    size_t indent = strspn(line, " ");
    for (size_t i = 0; i < COUNT_OF(openings); i++) {
        if (starts_with(line + indent, openings[i].phrase)) {
            buffer_append(out, line, indent);
            return paint(out, line + indent, strlen(openings[i].phrase), openings[i].style);
        }
    }
    return heading_size(line) ? paint(out, line, heading_size(line), BOLD) : line;
}

/* How much of a word is "train.py:12" or "train.py:12-17"; 0 if it is no such place. */
static size_t place_size(const char *word, size_t size)
{
    const char *dot = memchr(word, '.', size);
    const char *colon = dot ? memchr(dot, ':', size - (size_t)(dot - word)) : NULL;
    if (!colon || !isalpha((unsigned char)colon[-1]) || !isdigit((unsigned char)colon[1]))
        return 0;
    return (size_t)(colon + 1 - word) + strspn(colon + 1, DIGITS "-");
}

static void colour_line(struct buffer *out, const char *line)
{
    for (line = paint_opening(out, line); *line;) {
        size_t size = max_u64(strcspn(line, " ("), 1), place = place_size(line, size);
        if (place)
            paint(out, line, place, CYAN);
        buffer_append(out, line + place, size - place);
        line += size;
    }
}

void colour_text(struct buffer *out, const char *text)
{
    char *copy = memory_strdup(text), *rest = copy;
    for (char *line; (line = strsep(&rest, "\n"));) {
        colour_line(out, line);
        buffer_printf(out, "%s", rest ? "\n" : "");
    }
    free(copy);
}

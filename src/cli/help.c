#include "cli/help.h"

#include "tools/output/colour.h"
#include "tools/output/fit.h"
#include "tools/output/terminal.h"

#include <unistd.h>

enum { TERM_INDENT = 2, EASY_WIDTH = 100 };

static bool is_term(const char *line)
{
    return strspn(line, " ") == TERM_INDENT &&
           (line[TERM_INDENT] == '-' || strstr(line + TERM_INDENT, "  "));
}

static bool is_prose(const char *line)
{
    return *line && *line != ' ' && !starts_with(line, "usage:") && !starts_with(line, "example:");
}

static size_t term_size(const char *line)
{
    const char *gap = strstr(line + TERM_INDENT, "  ");
    return gap ? (size_t)(gap - line) : strlen(line);
}

/* Gives each paragraph and each term one line. Returns the size of the longest term. */
static size_t join_lines(struct buffer *out, char *rest)
{
    size_t longest = 0;
    const char *first = NULL; /* of those being joined */
    bool lacks_meaning = false;
    for (char *line; (line = strsep(&rest, "\n"));) {
        size_t indent = strspn(line, " ");
        if (first && (is_term(first) ? indent > TERM_INDENT : is_prose(first) && is_prose(line))) {
            buffer_printf(out, "%s%s", lacks_meaning ? "  " : " ", line + indent);
            lacks_meaning = false;
            continue;
        }
        buffer_printf(out, "%s%s", first ? "\n" : "", line);
        first = line;
        lacks_meaning = is_term(line) && !line[term_size(line)];
        longest = max_u64(longest, is_term(line) ? term_size(line) : 0);
    }
    return longest;
}

static void align_terms(struct buffer *out, char *rest, size_t longest)
{
    for (char *line; (line = strsep(&rest, "\n"));) {
        size_t size = is_term(line) ? term_size(line) : 0;
        if (size)
            buffer_printf(out, "%-*.*s  ", (int)longest, (int)size, line);
        buffer_printf(out, "%s%s", line + (size ? size + strspn(line + size, " ") : 0),
                      rest ? "\n" : "");
    }
}

void help_print(FILE *out, const char *help)
{
    struct buffer joined = {0}, aligned = {0}, fitted = {0}, coloured = {0};
    char *copy = memory_strdup(help);
    size_t longest = join_lines(&joined, copy), width = terminal_size(fileno(out)).columns;
    align_terms(&aligned, (char *)buffer_string(&joined), longest);
    fit_text(&fitted, buffer_string(&aligned),
             isatty(fileno(out)) ? min_u64(width, EASY_WIDTH) : width);
    colour_text(&coloured, buffer_string(&fitted));
    fputs(buffer_string(terminal_takes_colour(fileno(out)) ? &coloured : &fitted), out);
    free(copy);
    vec_free(&joined);
    vec_free(&aligned);
    vec_free(&fitted);
    vec_free(&coloured);
}

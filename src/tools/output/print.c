#include "tools/output/print.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

int print_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    AUTO_FREE char *raw = memory_format(format, values), *message = printable_copy(raw);
    va_end(values);
    progress_end();
    fflush(stdout);
    fprintf(stderr, "cutrace: %s\n", message);
    return EXIT_BAD_INPUT;
}

void print_complaints(struct buffer *lines)
{
    progress_end();
    fputs(buffer_string(lines), stderr);
    vec_free(lines);
}

enum { LONGEST_WORD = 40 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
                                   cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            bool swapped = i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                           same_letter(a[i - 2], b[j - 1]);
            cost[i][j] = swapped ? min_u64(least, cost[i - 2][j - 2] + 1) : least;
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *word)
{
    size_t typed = strlen(suggestion->typed), length = strlen(word);
    if (typed > LONGEST_WORD || length > LONGEST_WORD)
        return;
    size_t distance = edit_distance(suggestion->typed, typed, word, length);
    size_t shared = min_u64(typed, length);
    bool one_begins_other = shared >= 3 && strncasecmp(suggestion->typed, word, shared) == 0;
    bool is_close = one_begins_other || distance <= max_u64(typed, length) / 3;
    if (is_close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

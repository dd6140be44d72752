#include "tools/output/print.h"

#include "tools/output/colour.h"
#include "tools/output/fit.h"
#include "tools/output/progress.h"
#include "tools/output/terminal.h"

#include <stdio.h>
#include <unistd.h>

void print_unstyled(struct buffer *text)
{
    struct buffer fitted = {0};
    if (isatty(STDOUT_FILENO)) {
        fit_text(&fitted, buffer_string(text), terminal_size(STDOUT_FILENO).columns);
        text->count = 0;
        if (terminal_takes_colour(STDOUT_FILENO))
            colour_text(text, buffer_string(&fitted));
        else
            buffer_printf(text, "%s", buffer_string(&fitted));
    }
    progress_end();
    fputs(buffer_string(text), stdout);
    vec_free(&fitted);
    vec_free(text);
}

int print_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *raw = memory_format(format, values), *message = printable_copy(raw);
    va_end(values);
    progress_end();
    fflush(stdout);
    fprintf(stderr, "cutrace: %s\n", message);
    free(message);
    free(raw);
    return EXIT_BAD_INPUT;
}

void print_complaints(struct buffer *lines)
{
    progress_end();
    fputs(buffer_string(lines), stderr);
    vec_free(lines);
}

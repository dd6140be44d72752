#include "tools/output/print.h"

#include "tools/output/progress.h"

#include <stdio.h>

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

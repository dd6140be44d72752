/* A command's errors, and its exit status. Whatever prints first erases the progress line. */
#pragma once

#include "base/bytes.h"

enum { EXIT_DONE = 0, EXIT_OVER_LIMIT = 1, EXIT_BAD_INPUT = 2 };

/* Prints one line to stderr, with control characters escaped, and returns EXIT_BAD_INPUT. */
PRINTF(1) int print_error(const char *format, ...);
/* Writes lines that are already printable to stderr, and frees them. */
void print_complaints(struct buffer *lines);

/* The word that someone probably meant to type. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);

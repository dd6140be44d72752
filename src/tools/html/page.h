/* A job as one HTML file that needs nothing else. docs/page.md says what it holds. */
#pragma once

#include "tools/input/job.h"
#include "tools/input/view.h"

#include <stdio.h>

enum { PAGE_DEFAULT_BYTES = 9000000, PAGE_LEAST_BYTES = 500000 };

struct page_options {
    uint64_t most_bytes;         /* 0 for PAGE_DEFAULT_BYTES; less than the least counts as that */
    const struct moment *moment; /* to open at; NULL for the last OOM, or else the peak */
    void (*progress)(const char *doing, size_t done, size_t total); /* may be NULL */
};

/* Keeps within the size for any number of ranks, by thinning, and the page says what it left out.
 * It names no trace's path. Appends a line to `complaints` for each trace that is unreadable or
 * damaged. Returns false, having written nothing, if it can show none. The caller checks `out`. */
bool page_write(FILE *out, struct job *job, const struct page_options *options,
                struct buffer *complaints);

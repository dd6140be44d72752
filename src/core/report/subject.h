/* How every text names what it is about: a process, a device, a failure or a file. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "core/model/profile.h"
#include "trace/header.h"

struct subject {
    const struct identity *identity;
    const struct catalog *catalog;
};

/* "rank 0 of 2", or "pid 123". */
void append_process(struct buffer *out, const struct identity *identity);
/* The date of the trace's `time` between two texts; nothing for a snapshot with no clock. */
void append_date(struct buffer *out, const char *before, const struct identity *identity,
                 uint64_t time, const char *after);
/* "GPU 0", or "pinned host memory". */
struct short_text device_name(uint16_t device);
/* "GPU 0 (NVIDIA H100, 79.19 GiB)". */
void append_device(struct buffer *out, const struct catalog *catalog, uint16_t device);
/* Printable, and quoted if a shell would need that. */
void append_shell_word(struct buffer *out, const char *word);

/* "GPU out of memory", or "GPU allocation failed" where the program may do without. */
const char *failure_headline(const struct failure *failure);
/* Completes "asked for". */
struct short_text failure_wanted(const struct failure *failure);
void text_device(struct text *out, const struct catalog *catalog, uint16_t device);

/* The words for a process, a device, a failure or a file, so that every output names them alike. */
#pragma once

#include "base/text.h"
#include "base/units.h"
#include "core/model/profile.h"
#include "trace/header.h"

/* "rank 0 of 2", or "pid 123". */
struct short_text process_name(const struct identity *identity);
/* The date of the trace's `time` between two texts; nothing for a snapshot with no clock. */
void append_date(struct buffer *out, const char *before, const struct identity *identity,
                 uint64_t time, const char *after);
/* "GPU 0", or "pinned host memory". */
struct short_text device_name(uint16_t device);
/* "GPU 0 (NVIDIA H100, 79.19 GiB)". */
void text_device(struct text *out, const struct catalog *catalog, uint16_t device);
/* Printable, and quoted if a shell would need that. */
void append_shell_word(struct buffer *out, const char *word);

/* Whether PyTorch's allocator gave up, or the driver could not go on. Of any other allocation,
 * nothing tells in advance whether the program can do without it. */
bool failure_is_out_of_memory(const struct failure *failure);
/* "GPU out of memory", or else such as "GPU allocation failed". */
const char *failure_headline(const struct failure *failure);
/* Completes "asked for". */
struct short_text failure_wanted(const struct failure *failure);

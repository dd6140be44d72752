/* The thread that writes, so that a slow or hung disk stalls nothing else. */
#pragma once

#include "base/bytes.h"

/* Creates the trace and opens the queue. */
bool writer_start(void);

/* Takes over `bytes`, to be written at `offset`; the queue is then released up to `queue_end`. */
void writer_submit(struct buffer *bytes, uint64_t offset, uint64_t queue_end);
/* Whether a write was lost since the last call, so that readers need a new checkpoint. */
bool writer_lost_a_write(void);
/* Whether the disk has held the writer for so long that the job should not wait for it. */
bool writer_is_stuck(void);
/* Has it look for a report to save. */
void writer_nudge(void);

/* After what is submitted, drops the queue from the file and ends. */
void writer_close(void);
bool writer_wait_closed(uint64_t deadline);
/* Waits until the file has everything that is queued. Safe in a signal handler. */
void writer_flush(uint64_t deadline);
/* The same at once, for the writer's own thread before it risks a wait. On others, nothing. */
void writer_flush_if_caller(void);

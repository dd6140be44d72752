/* The thread that does all writing of files, so that a slow or hung disk stalls nothing else. */
#pragma once

#include "recorder/shared/queue.h"

/* Creates the trace. */
bool writer_start(void);

/* Takes over `bytes`, to be written at `offset`. With them the file has the events before
 * `chunked`, unless that is NULL, and the queue is released up to there. */
void writer_submit(struct buffer *bytes, uint64_t offset, const struct queue_place *chunked);
/* Whether a write was lost since the last call, so that readers need a new checkpoint. */
bool writer_lost_a_write(void);
/* The trace has to make do with less room than it was given. */
void writer_note_full_disk(void);

/* After what is submitted, cuts the tail off the file and ends. */
void writer_close(void);
bool writer_wait_closed(uint64_t deadline);
/* Waits until the file has everything that is queued; not at all while the disk still holds up
 * what an earlier call gave up on. Safe in a signal handler. */
void writer_flush(uint64_t deadline);
/* The same for a process that may end at any moment, which also waits for stderr. */
void writer_flush_at_end(void);

/* Keeps the file's tail in step with the queue, on the writer's thread. A kill between any two of
 * its writes leaves the marks pointing at whole pieces. */
#pragma once

#include "recorder/shared/queue.h"
#include "trace/tail.h"

/* Encodes the queue from `chunked`, before which chunks have the events, to its head. The caller
 * keeps that part from being released. */
void tail_take_events(struct queue_place chunked);
/* Before a chunk is written that ends at `end`: moves the pieces out of its way. */
void tail_make_way(uint64_t end);
/* After chunks that reach event number `next` are written, and the ring ends at `ring_end`. */
void tail_drop_before(uint64_t next, uint64_t ring_end);

/* These return 0 or -errno, and allocate nothing. */
int tail_write_pieces(void);
int tail_write_marks(void);

/* What was written is gone from the file. */
void tail_rewrite(void);

/* These are safe on any thread, and in a signal handler. A flag goes into the next marks. */
void tail_set_flag(enum tail_flag flag);
void tail_clear_flag(enum tail_flag flag);
bool tail_has_flag(enum tail_flag flag);
/* Whether the pieces take so much room that the batch should end. */
bool tail_is_long(void);

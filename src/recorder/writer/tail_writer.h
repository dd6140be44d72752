/* Copies the newest events from the queue to the trace's tail, on the writer's thread. A kill
 * between any two of its writes leaves the tail's index pointing at whole pieces. */
#pragma once

#include "recorder/shared/queue.h"

/* Encodes the queue from `chunked`, before which chunks have the events, to its head. The caller
 * keeps that part from being released. */
void tail_take_events(struct queue_place chunked);
/* Before a chunk is written that ends at `end`: moves the pieces out of its way. */
void tail_move_past(uint64_t end);
/* After chunks that reach event number `next` are written, and the ring ends at `ring_end`. */
void tail_drop_before(uint64_t next, uint64_t ring_end);

/* These return 0 or -errno, and allocate nothing. */
int tail_write_pieces(void);
int tail_write_index(void);

/* What was written is gone from the file. */
void tail_rewrite(void);

/* Whether the pieces take so much room that the batch should end. Safe on any thread. */
bool tail_is_long(void);

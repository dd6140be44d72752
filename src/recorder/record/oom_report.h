/* What a thread of the job does for a report. It asks CUDA for the facts and waits; the model's
 * thread renders the text, as reporter.h says; the writer saves and prints it. */
#pragma once

#include "trace/event.h"

/* On the failing thread: records the failure, and waits at most two seconds for its report to
 * reach the disk, since launchers kill quickly. For an open failure, one that its caller may yet
 * get past, returns the queue's position after it; otherwise 0. */
uint64_t oom_record(struct event failure);
/* On the same thread, when PyTorch raises an open failure: prints it, with the same wait. */
void oom_raised(void);
/* When walks_is_due_here(), and PyTorch's OOM is about to become Python's exception: finds its
 * holders and prints it, with the same wait. */
void oom_reached_python(void);

/* For cutrace.dump(): finds the holders and saves a report of this moment, with the same wait. */
void dump_now(void);

/* If a notebook's cell has ended in an error, has its last OOM printed, however many came before.
 */
void oom_end_cell(bool has_failed);
/* Waits until a reader of the trace would find all that has happened so far. */
void trace_update_now(void);

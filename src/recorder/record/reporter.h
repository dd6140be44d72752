/* The report at an OOM. The failing thread asks CUDA and waits; the model's thread writes the
 * text; the writer saves and prints it. A job that keeps catching OOMs gets a few reports, then
 * one in ten minutes, and the last one at exit. A failure that its caller may yet get past is
 * saved at once, but printed only when it proves final; otherwise its file is removed. */
#pragma once

#include "core/model/model.h"

/* On the failing thread: records the failure, and waits at most two seconds for its report to
 * reach the disk, since launchers kill quickly. */
void dump_failure(struct event failure);

/* On the same thread, when PyTorch raises an open failure: prints it, with the same wait. */
void dump_raised(void);

/* For _exit, so safe in a signal handler: has the last failure printed, if it was not. */
void dump_last_failure(uint64_t deadline);

/* On any of the job's threads: saves a report of this moment, with the same wait. */
void dump_now(void);

/* On the model's thread, for each new final failure. Returns whether it is reported at once. */
bool dump_publish(const struct model *model);
/* On the model's thread, when it has applied the queue up to `position`. `flush` sends
 * the trace so far to the disk. */
void dump_follow(const struct model *model, uint64_t position, void (*flush)(void));

/* On the writer's thread. */
void dump_save(void);
/* Prints in full what the writer has not saved, and returns whether there was anything. Safe in a
 * signal handler. */
bool dump_rescue(void);

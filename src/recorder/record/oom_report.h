/* The report at an OOM. The failing thread asks CUDA for the facts and waits; the model's thread
 * renders the text; the writer saves and prints it. A job that keeps catching OOMs has a few
 * printed, then one in ten minutes, and the last one at exit. A failure is open while its caller
 * may yet get past it. It is saved at once, but printed only when it proves final; otherwise its
 * file is removed. */
#pragma once

#include "core/model/model.h"

/* On the failing thread: records the failure, and waits at most two seconds for its report to
 * reach the disk, since launchers kill quickly. For an open failure, returns the queue's position
 * after it; otherwise 0. */
uint64_t oom_record(struct event failure);
/* On the same thread, when PyTorch raises an open failure: prints it, with the same wait. */
void oom_raised(void);
/* Has the last failure printed, if it was not. Safe in a signal handler. */
void oom_print_last(uint64_t deadline);

/* For cutrace.dump(): saves a report of this moment, with the same wait. */
void dump_now(void);

/* On the model's thread, for each new final failure. Returns whether it is reported at once. */
bool oom_report_final(const struct model *model);

/* The positions of the queue at which threads wait for a report; 0 where none does. */
struct due_reports {
    uint64_t failure, moment;
};

/* The model's thread calls these in turn when it has applied the queue up to `position`. The second
 * returns whether an open failure was saved or resolved, so that the trace must be written too. */
struct due_reports oom_reports_due(uint64_t position);
bool oom_follow_failures(const struct model *model, bool is_awaited);
void oom_serve_reports(const struct model *model, struct due_reports due);

/* Decides which reports are saved and printed, and renders them on the model's thread. A job that
 * keeps catching OOMs has a few printed, then one in ten minutes, and the last one at exit. Two
 * kinds of failure are saved at once, but printed later. One is open while its caller may yet get
 * past it, and is printed only when it proves final; otherwise its file is removed. The other waits
 * for the walk that finds its holders. */
#pragma once

#include "core/model/model.h"

#define QUIET_SAVE_PERIOD MILLISECONDS(1000)

/* For the job's threads. */

enum report_subject { OF_FAILURE, OF_MOMENT };

/* Waits until the report for that position of the queue is saved, and returns whether it is. */
bool reporter_await(enum report_subject subject, uint64_t position, uint64_t deadline);
/* Whether the last failure that a thread has waited for is still not saved. */
bool reporter_is_behind(void);
/* Whether too many failures have been printed for another to be. */
bool reporter_is_quiet(uint64_t now);
void reporter_expect_failure(void);
/* The next failures are printed as a process's first ones are. */
void reporter_start_afresh(void);
/* Has the last failure printed, if it was not. Safe in a signal handler. */
void reporter_print_last(uint64_t deadline);

/* For the model's thread. */

/* Before and after each event is applied. The second returns whether it has reported a failure, so
 * that a checkpoint must keep that. */
void reporter_before_event(const struct model *model, const struct event *event);
bool reporter_after_event(const struct model *model, const struct event *event);
/* Whether a failure's lines have yet to be printed, and would be lost in a crash. */
bool reporter_is_holding_back(const struct model *model);

/* The positions of the queue at which threads wait for a report; 0 where none does. */
struct due_reports {
    uint64_t failure, moment;
};

/* It calls these in turn when it has applied the queue up to `position`. The second returns whether
 * an open failure was saved or resolved, so that the trace must be written too. */
struct due_reports reporter_due(uint64_t position);
bool reporter_follow_failures(const struct model *model, bool is_awaited);
void reporter_serve(const struct model *model, struct due_reports due);

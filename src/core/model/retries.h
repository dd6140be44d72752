/* Whether a failure's caller gets past it, as the events after it tell. */
#pragma once

#include "core/model/profile.h"

enum retry_state {
    RETRY_OPEN,
    RETRY_FINAL,
    RETRY_RECOVERED,
    RETRY_REPLACED, /* by the failure of its retry, which tells more */
};

/* For a new failure. Gives it its deadline, and returns whether it is to stay open. */
bool retry_may_follow(const struct model *model, struct failure *failure);
/* What `event` makes of an open failure. It may move the deadline. */
enum retry_state retry_follow(const struct model *model, struct failure *failure,
                              const struct event *event);

/* Such a failure counts only if an exception leaves its convolution. */
bool retry_is_left_to_cudnn(const struct model *model, const struct failure *failure);

/* The very same request may be a wait for memory, or a loop that fails every time. */
static inline bool failure_is_repeated_by(const struct failure *failure, const struct event *event)
{
    return event->thread == failure->thread && event->stack == failure->stack &&
           event->size == failure->requested;
}

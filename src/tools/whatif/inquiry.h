/* What all the answers about one trace rest on, and the work that they have taken. */
#pragma once

#include "core/causes/outlook.h"
#include "tools/replay/replay.h"

struct inquiry {
    const struct trace *trace;
    struct request_log log;
    /* The most and the least that follow the failure; empty if there is none. */
    struct outlook outlook;
    struct need need;
    uint64_t work;          /* in entries replayed */
    uint64_t work_limit;    /* for the replays of all questions; NO_LIMIT at first */
    uint64_t search_budget; /* the work that the search for one shortfall may take; 0 at first */
};

/* Reads the log as request_log_read does, with cuDNN's workspaces as optional. */
void inquiry_open(struct inquiry *inquiry, struct trace *trace, uint64_t most_events);
void inquiry_close(struct inquiry *inquiry);
/* The first that needs replays is always affordable. */
bool inquiry_can_afford_question(const struct inquiry *inquiry);
/* As replay_run, and counts the work. */
struct outcome inquiry_replay(struct inquiry *inquiry, const struct question *question,
                              uint64_t number);

bool question_is_as_recorded(const struct request_log *log, const struct question *question);

/* A snapshot tells how much was free only at an OOM. */
static inline bool question_lacks_capacity(const struct request_log *log,
                                           const struct question *question)
{
    return log->is_snapshot && !log->failure && question->capacity == log->capacity;
}

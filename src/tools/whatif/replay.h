/* One replay of a script. A trace leaves some things open: the addresses that the driver would
 * choose, untraced memory between readings, all that the ring has lost, and in some traces the
 * exact requests and the stream of the failed one. Each trial settles them in another way. */
#pragma once

#include "tools/whatif/request_log.h"

enum { FEWEST_TRIALS = 4, MOST_TRIALS = 128 };

struct question {
    struct conf conf;
    uint64_t capacity;
};

struct outcome {
    bool fits;
    int64_t margin;    /* at the request that failed, in the job or here; else the tightest */
    int64_t tightest;  /* over the whole script */
    uint64_t stranded; /* where the margin is taken */
    uint64_t time;     /* of a failure before the job's own; else UNKNOWN */
};

/* Long scripts get fewer, so that the time stays in proportion to the trace. */
uint64_t trial_count(const struct script *script);

/* Such a trial takes the worse of what is open, and has a little less memory. */
static inline bool trial_is_strict(uint64_t number)
{
    return number % 2;
}

/* The first four cover each extreme. */
struct outcome trial_run(const struct script *script, const struct question *question,
                         uint64_t number);
/* The cap on reserved memory, at its least or its most, or NO_LIMIT. */
uint64_t question_cap(const struct script *script, const struct question *question, bool at_least);

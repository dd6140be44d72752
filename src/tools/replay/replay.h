/* One run of a request log through the model of the allocator.
 *
 * A trace leaves some things open: the addresses that the driver would choose, untraced memory
 * between readings, all that the ring has lost, and in some traces the exact requests and the
 * stream of the failed one. Replays are numbered, and the number decides each of these. */
#pragma once

#include "tools/replay/request_log.h"

enum { FEWEST_REPLAYS = 4, MOST_REPLAYS = 128 };

struct question {
    struct conf conf;
    uint64_t capacity;
};

struct outcome {
    bool fits;
    bool
        crowds_driver; /* the cache took memory that something untraced may have needed just then */
    bool waits_for_cache; /* a library's failed request would fit if the cache were emptied */
    int64_t margin;       /* at the request that failed, in the job or here; else the tightest */
    int64_t tightest;     /* the least margin over the whole log */
    uint64_t stranded;    /* free in the cache but not releasable, at the moment of `margin` */
    uint64_t peak_allocated, peak_reserved; /* as PyTorch counts them, private pools aside */
    uint64_t left_out;                      /* how many LOG_OPTIONAL_ALLOCs found no room */
    uint64_t time;                          /* of a failure before the job's own; else UNKNOWN */
    uint64_t peak_with_private;             /* reserved, as PyTorch counts it */
    uint64_t nearest_miss; /* with less than this much more memory, the replay would go the same */
    uint64_t work;         /* about its time, in entries */
};

/* How many replays a question gets. A long log gets fewer, to bound the time. */
uint64_t replay_count(const struct request_log *log);

/* The work of a replay that gets through, if the allocator settles at once where steps repeat. */
uint64_t replay_least_work(const struct request_log *log);

/* A strict replay assumes the worse case of what is open, and has a little less memory. */
static inline bool replay_is_strict(uint64_t number)
{
    return number % 2;
}

/* How many strict replays may fail of a job that is said to fit. With a little less memory the
 * cache is emptied at other moments, the blocks land elsewhere, and one can fail by bad luck. */
static inline uint64_t replay_exceptions(uint64_t count)
{
    return count / 16;
}

/* The first FEWEST_REPLAYS numbers cover each extreme. */
struct outcome replay_run(const struct request_log *log, const struct question *question,
                          uint64_t number);
/* The same, but it runs only the first few of the steps that repeat, even if the allocator has not
 * settled by then. So it can guide a search, and proves nothing. */
struct outcome replay_sketch(const struct request_log *log, const struct question *question,
                             uint64_t number);
/* The cap on reserved memory, at its least or its most, or NO_LIMIT. */
uint64_t question_cap(const struct request_log *log, const struct question *question,
                      bool at_least);

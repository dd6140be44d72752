#include "tools/whatif/shortfall.h"

/* No step up is less than one part in STEPS of the shortfall so far. */
enum { STEPS = 256, TOLERANCE = 64, REPLAYS_PER_STEP = 8 };

struct search {
    struct inquiry *inquiry;
    uint64_t work_limit;
};

static bool can_go_on(const struct search *search)
{
    const struct request_log *log = &search->inquiry->log;
    return search->inquiry->work + max_u64(log->entries.count, replay_least_work(log)) <=
           search->work_limit;
}

static bool fail_alike(const struct outcome *a, const struct outcome *b)
{
    return a->margin == b->margin && a->time == b->time && a->stranded == b->stranded &&
           a->peak_reserved == b->peak_reserved;
}

/* The least that would change any of the ordinary replays, or UNKNOWN if the budget is spent. It is
 * 0 if a rerun might fit: if one replay does, or if they differ, since luck then plays a part. */
static uint64_t next_step_up(const struct search *search, const struct question *question)
{
    uint64_t step = UNKNOWN;
    struct outcome first = {0};
    for (uint64_t i = 0; i < REPLAYS_PER_STEP; i++) {
        if (!can_go_on(search))
            return UNKNOWN;
        struct outcome outcome = inquiry_replay(search->inquiry, question, 2 * i);
        first = i ? first : outcome;
        /* The trace has no call of empty_cache() that released nothing under its own settings. */
        bool may_be_emptied = outcome.waits_for_cache &&
                              !conf_same_placement(&search->inquiry->log.conf, &question->conf);
        if (outcome.fits || may_be_emptied || !fail_alike(&first, &outcome))
            return 0;
        step = min_u64(step, outcome.nearest_miss);
    }
    return step;
}

/* Kernels take memory when they first run, at moments that the readings do not give. */
static uint64_t untraced_change(const struct request_log *log)
{
    struct bounds all = {UINT64_MAX, 0};
    vec_each (bounds, &log->untraced)
        all = (struct bounds){min_u64(all.least, bounds->least), max_u64(all.most, bounds->most)};
    return all.most - all.least;
}

/* A kernel cannot empty PyTorch's cache, so if any are loaded, it may never fill the GPU. */
static bool all_fit(struct inquiry *inquiry, const struct question *question, bool may_fill_gpu)
{
    uint64_t count = max_u64(replay_count(&inquiry->log), 2 * (uint64_t)REPLAYS_PER_STEP);
    for (uint64_t number = 0; number < count; number += 2) {
        struct outcome outcome = inquiry_replay(inquiry, question, number);
        if (!outcome.fits || outcome.left_out || (outcome.nearest_miss && !may_fill_gpu))
            return false;
    }
    return true;
}

struct shortfall shortfall_of(struct inquiry *inquiry, struct question question,
                              const struct packed *packed)
{
    const struct request_log *log = &inquiry->log;
    struct search search = {inquiry, inquiry->work + inquiry->search_budget};
    uint64_t asked = question.capacity, step;
    uint64_t least = question.capacity = max_u64(asked, packed->this_step);
    while ((step = next_step_up(&search, &question)) && step < LARGEST_SIZE) {
        least = question.capacity + step;
        question.capacity += max_u64(step, (least - asked) / STEPS);
    }
    struct shortfall shortfall = {least - asked, false};
    uint64_t tolerance = shortfall.bytes / TOLERANCE, doubt = untraced_change(log);
    /* After a failure, or where the end is lost, the job goes on to what the trace does not hold.
     */
    if (step || log->failure || log->lacks_end || doubt > tolerance)
        return shortfall;
    question.capacity = least + tolerance - doubt;
    shortfall.is_whole = all_fit(inquiry, &question, !doubt);
    return shortfall;
}

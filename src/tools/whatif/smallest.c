#include "tools/whatif/smallest.h"

#include "core/pytorch/release.h"
#include "tools/whatif/packed.h"

/* The search stops within one part in PRECISION. */
enum { PRECISION = 256, ATTEMPTS_UPWARD = 24, USUAL_SKETCHES = 6 };

static struct outcome sketch(struct inquiry *inquiry, const struct question *question)
{
    struct outcome outcome = replay_sketch(&inquiry->log, question, 1);
    inquiry->work += outcome.work;
    outcome.fits = outcome.fits && !outcome.left_out &&
                   leaves_room_for_rest(inquiry, &question->conf, &outcome);
    return outcome;
}

/* Bisects for the capacity at which the first strict replay begins to fit; UNKNOWN if none does. */
static uint64_t bisect_capacity(struct inquiry *inquiry, struct question question, uint64_t low)
{
    struct outcome outcome;
    question.capacity = max_u64(question.capacity, low + low / 4);
    for (; !(outcome = sketch(inquiry, &question)).fits; question.capacity *= 2) {
        low = question.capacity;
        if (low > LARGEST_SIZE / 2)
            return UNKNOWN;
    }
    /* The result is mostly just above what that replay could not release, so look there first. */
    uint64_t high = question.capacity, held = minus_or_zero(high, (uint64_t)outcome.tightest);
    const uint64_t probes[] = {held + held / 64, minus_or_zero(held, outcome.stranded)};
    for (size_t i = 0; high - low > max_u64(high / PRECISION, MIB); i++) {
        bool is_probe = i < COUNT_OF(probes) && low < probes[i] && probes[i] < high;
        question.capacity = is_probe ? probes[i] : low + (high - low) / 2;
        *(sketch(inquiry, &question).fits ? &high : &low) = question.capacity;
    }
    return high;
}

static bool surely_fits(struct inquiry *inquiry, struct question question)
{
    struct answer answer = answer_question(inquiry, question);
    text_free(&answer.reason);
    return answer.fit == FIT_YES;
}

/* With more memory the cache is emptied later, which can do worse. So bisection only finds a place
 * to start, and a full answer has to confirm the result. */
static void search(struct smallest *smallest, struct inquiry *inquiry, uint64_t work_limit)
{
    const struct request_log *log = &inquiry->log;
    struct question question = {smallest->conf, log->capacity};
    uint64_t sketch_work = replay_least_work(log), answer_work = FEWEST_REPLAYS * sketch_work;
    smallest->is_cut_short =
        inquiry->work + USUAL_SKETCHES * sketch_work + answer_work > work_limit;
    if (smallest->is_cut_short)
        return;
    uint64_t high = bisect_capacity(inquiry, question, known_or_zero(smallest->floor));
    uint64_t stride = high / PRECISION;
    for (size_t i = 0; i < ATTEMPTS_UPWARD && high < LARGEST_SIZE; i++) {
        question.capacity = round_up_to(high, MIB);
        if (surely_fits(inquiry, question)) {
            smallest->capacity = question.capacity;
            return;
        }
        smallest->is_cut_short = inquiry->work + answer_work > work_limit;
        if (smallest->is_cut_short)
            return;
        high += stride;
        stride += stride / 3;
    }
}

struct smallest smallest_capacity(struct inquiry *inquiry, const struct conf *conf,
                                  uint64_t work_limit)
{
    const struct request_log *log = &inquiry->log;
    struct smallest smallest = {*conf, UNKNOWN, UNKNOWN, false};
    if (!request_log_is_usable(log) || release_lacks(release_of(log->catalog), conf))
        return smallest;
    smallest.floor = packed_capacity(inquiry, &(struct question){*conf, log->capacity}).next_step;
    if (log->lacks_end || inquiry->outlook.to_come)
        return smallest;
    inquiry->search_budget = 0; /* the shortfalls of the attempts are of no use */
    search(&smallest, inquiry, work_limit);
    bool ran_as_is = !log->failure && conf_same_placement(&log->conf, conf) &&
                     conf->fraction == log->conf.fraction;
    if (ran_as_is && !smallest.is_cut_short)
        smallest.capacity = min_u64(smallest.capacity, log->capacity);
    return smallest;
}

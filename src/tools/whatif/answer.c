#include "tools/whatif/answer.h"

#include "base/units.h"
#include "core/pytorch/release.h"

/* The search for the smallest capacity stops within one part in PRECISION. */
enum { PRECISION = 256, ATTEMPTS_UPWARD = 24 };

bool question_is_as_recorded(const struct request_log *log, const struct question *question)
{
    struct question recorded = {log->conf, log->capacity};
    return conf_same_placement(&log->conf, &question->conf) &&
           question->capacity == log->capacity && question->conf.threshold == log->conf.threshold &&
           question_cap(log, question, true) == question_cap(log, &recorded, true);
}

/* The least that a site can have asked for. A block holds a spare tail of up to 1 MiB, or more if
 * it cannot be split, and rounding can double a request. */
static uint64_t least_asked(const struct conf *conf, const struct site *site)
{
    uint64_t bytes = site->bytes > 0 ? (uint64_t)site->bytes : 0;
    uint64_t tail = conf->max_split == NO_LIMIT ? SMALL_REQUEST : conf->max_rounding;
    bool is_counted = site->stack && site->blocks <= bytes / tail;
    bytes -= min_u64(bytes / 2, is_counted ? site->blocks * tail : bytes);
    return conf_rounds(conf) ? bytes / 2 : bytes;
}

/* What would be lacking at the failure even with no byte idle. It needs no replay. */
static uint64_t lacking_when_packed(const struct request_log *log, const struct question *question)
{
    const struct failure *failure = log->failure;
    if (!failure || !is_gpu(log->device) || !failure->profile.has_tensors ||
        failure->attempt != ATTEMPT_ALLOCATION || failure->free == UNKNOWN ||
        (log->end == ENDS_AT_LIBRARY_OOM && failure->flags & FLAG_TORCH))
        return 0;
    uint64_t needed = min_u64(failure->requested, LARGEST_SIZE);
    needed /= conf_rounds(&log->conf) ? 2 : 1;
    uint64_t tensors = 0;
    vec_each (site, &failure->profile.sites)
        tensors += least_asked(&log->conf, site);
    /* After unseen frees the sites add up to more than was allocated. */
    if (!coverage_is_exact(&failure->profile.coverage))
        tensors = least_asked(&log->conf,
                              &(struct site){.bytes = (int64_t)failure->profile.totals.allocated});
    uint64_t room = minus_or_zero(
        failure->profile.totals.reserved + failure->free + question->capacity, log->capacity);
    if (log->end == ENDS_AT_PYTORCH_OOM)
        room = min_u64(room, question_cap(log, question, false));
    return minus_or_zero(needed + tensors, room);
}

static void set_answer(struct answer *answer, enum fit fit, int64_t margin, const char *reason)
{
    answer->fit = fit;
    answer->margin = margin;
    text_free(&answer->reason);
    text_add(&answer->reason, "%s", reason);
}

static void set_uncertain(struct answer *answer, const char *reason)
{
    set_answer(answer, FIT_UNCERTAIN, MARGIN_UNKNOWN, reason);
}

static uint64_t magnitude(int64_t margin)
{
    return margin < 0 ? -(uint64_t)margin : (uint64_t)margin;
}

/* Keeps the outcome whose margin is nearest to 0, and the tightest moment of all. */
static void keep_closest(struct outcome *closest, struct outcome outcome)
{
    int64_t tightest = outcome.tightest < closest->tightest ? outcome.tightest : closest->tightest;
    if (magnitude(outcome.margin) < magnitude(closest->margin))
        *closest = outcome;
    closest->tightest = tightest;
}

/* Returns whether the replays agree. "Fits" needs every plain replay, but only most strict ones:
 * with a little less memory the cache is emptied at other moments, the blocks land elsewhere, and a
 * replay can fail by bad luck. A wrong "does not fit" costs less, so that needs only most plain
 * ones. */
static bool run_replays(const struct request_log *log, const struct question *question,
                        struct outcome *closest)
{
    uint64_t count = replay_count(log);
    *closest = replay_run(log, question, 0);
    uint64_t exceptions_left = count / 16;
    for (uint64_t number = 1; number < count; number++) {
        if (!closest->fits && replay_is_strict(number))
            continue;
        struct outcome outcome = replay_run(log, question, number);
        if (outcome.fits == closest->fits)
            keep_closest(closest, outcome);
        else if ((closest->fits && !replay_is_strict(number)) || !exceptions_left--)
            return false;
    }
    return true;
}

/* How much more the lost start of the run might have stranded under other settings. Each old block
 * can cost a page or a shared segment more or less, and such errors add up as the square root of
 * their number. Plain segments also vary with how much they strand. */
static uint64_t history_allowance(const struct request_log *log, const struct conf *conf,
                                  const struct outcome *outcome)
{
    uint64_t blocks = 0, root = 0;
    vec_each (block, &log->initial.blocks)
        blocks += block->size > SMALL_REQUEST;
    while (root * root < blocks)
        root++;
    return max_u64(root * conf->large_segment, conf->expandable ? 0 : outcome->stranded / 2);
}

/* Why replays that agree still do not settle the question, or NULL. */
static const char *reason_for_doubt(const struct request_log *log, const struct question *question,
                                    const struct outcome *outcome)
{
    bool is_placed_anew = !conf_same_placement(&log->conf, &question->conf);
    uint64_t spare = outcome->fits ? magnitude(outcome->tightest) : magnitude(outcome->margin);
    if (is_placed_anew && spare < log->private_peak)
        return "it depends on how the private pools of CUDA graphs would change, which the replay "
               "keeps as recorded";
    if (!outcome->fits && log->is_snapshot && !log->failure && question->capacity == log->capacity)
        return "it needs more than the recorded peak, and a snapshot does not say how much was "
               "free";
    if (!outcome->fits || !log->is_wrapped)
        return NULL;
    if (!initial_state_applies(&log->conf, &question->conf) ||
        (is_placed_anew && !question->conf.expandable))
        return "the end of the run fits, but with older blocks packed afresh, which "
               "hides their fragmentation";
    /* Another history may run out at the tightest moment, well before the failed request. */
    if (min_u64(spare, magnitude(outcome->margin)) <
        history_allowance(log, &question->conf, outcome))
        return "the end of the run fits, but by less than a different history could "
               "strand";
    struct question recorded = {log->conf, log->capacity};
    bool is_tighter = question->capacity < log->capacity ||
                      question_cap(log, question, true) < question_cap(log, &recorded, true);
    if ((is_placed_anew || is_tighter) && spare < log->earlier_peak_excess)
        return "the end of the run fits, but the job peaked higher before it";
    return NULL;
}

static void judge_by_replays(struct answer *answer, const struct request_log *log)
{
    struct outcome outcome;
    const char *reason = run_replays(log, &answer->question, &outcome)
                             ? reason_for_doubt(log, &answer->question, &outcome)
                             : "too close to call: it fits in some replays and not in others";
    if (reason) {
        set_uncertain(answer, reason);
    } else if (outcome.fits) {
        set_answer(answer, FIT_YES, outcome.margin,
                   log->failure ? "the replays get past the failed request"
                                : "the replays reach the end of the trace");
    } else {
        set_answer(answer, FIT_NO, outcome.margin, "the replays run out");
        if (outcome.time == UNKNOWN)
            text_add(&answer->reason, ", the closest at the same request");
        else
            text_add(&answer->reason, ", the closest %sabout {%s} into the trace",
                     log->failure ? "earlier, " : "", DURATION(outcome.time));
    }
}

struct answer answer_question(const struct request_log *log, struct question question)
{
    struct answer answer = {.question = question};
    const char *lacked = release_lacks(release_of(log->catalog), &question.conf);
    bool is_as_recorded = question_is_as_recorded(log, &question);
    uint64_t lacking = lacking_when_packed(log, &question);
    if (lacked) {
        set_uncertain(&answer, "");
        text_add(&answer.reason, "PyTorch %s has no %s", release_name(log->catalog), lacked);
    } else if (!request_log_is_usable(log)) {
        set_uncertain(&answer, "");
        text_add(&answer.reason, "%p", (const void *)&log->problem);
    } else if (is_as_recorded) {
        set_answer(&answer, log->failure ? FIT_NO : FIT_YES, log->margin,
                   "this is what the job ran with");
    } else if (log->is_snapshot && conf_cap(&question.conf, question.capacity) != NO_LIMIT) {
        set_uncertain(&answer, "a snapshot does not give the capacity that this is a fraction of");
        return answer;
    } else if (question.conf.threshold > 0 && question_cap(log, &question, true) != NO_LIMIT) {
        set_uncertain(&answer, "the replay does not model garbage_collection_threshold, which acts "
                               "under a memory fraction");
    } else {
        judge_by_replays(&answer, log);
    }
    if (lacking && !(is_as_recorded && answer.fit == FIT_NO))
        set_answer(&answer, FIT_NO, answer.fit == FIT_NO ? answer.margin : -(int64_t)lacking,
                   "the live tensors and the request are too much, even with no byte idle");
    if (answer.fit == FIT_YES && log->lacks_end) {
        int64_t margin = answer.margin;
        set_uncertain(&answer, "the end of the run may be missing; what is recorded ");
        text_add(&answer.reason, "leaves {%s} free", SIZE(magnitude(margin)));
    }
    bool rounds_anew = !conf_same_rounding(&log->conf, &question.conf);
    if (answer.fit == FIT_YES && rounds_anew)
        text_add(&answer.reason, ", but rounding turns on exact sizes, which can differ "
                                 "from run to run, so only a rerun can confirm it");
    answer.is_advised = answer.fit == FIT_YES && !rounds_anew && log->failure;
    return answer;
}

void usual_questions(question_list *questions, const struct request_log *log, uint64_t capacity)
{
    static const char *const usual[] = {"", "expandable_segments:True", "max_split_size_mb:512",
                                        "max_split_size_mb:128", "roundup_power2_divisions:4"};
    struct question recorded = {log->conf, capacity};
    *vec_push(questions) = recorded;
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        struct question question = {.capacity = capacity};
        conf_parse(&question.conf, usual[i], &(struct buffer){0});
        question.conf.fraction = log->conf.fraction;
        if (!conf_same_placement(&question.conf, &log->conf) &&
            !release_lacks(release_of(log->catalog), &question.conf))
            *vec_push(questions) = question;
    }
    bool is_capped = question_cap(log, &recorded, true) != NO_LIMIT;
    recorded.conf.fraction = 1;
    if (is_capped)
        *vec_push(questions) = recorded;
}

static bool surely_fits(const struct request_log *log, struct question question)
{
    struct answer answer = answer_question(log, question);
    text_free(&answer.reason);
    return answer.fit == FIT_YES;
}

/* Bisects for the capacity at which the first strict replay begins to fit; UNKNOWN if none does. */
static uint64_t bisect_capacity(const struct request_log *log, struct question question)
{
    struct outcome outcome;
    uint64_t low = 0;
    for (; !(outcome = replay_run(log, &question, 1)).fits; question.capacity *= 2) {
        low = question.capacity;
        if (low > LARGEST_SIZE / 2)
            return UNKNOWN;
    }
    /* The result is mostly just above what that replay could not release, so look there first. */
    uint64_t high = question.capacity, held = minus_or_zero(high, magnitude(outcome.tightest));
    const uint64_t probes[] = {held + held / 64, minus_or_zero(held, outcome.stranded)};
    for (size_t i = 0; high - low > max_u64(high / PRECISION, MIB); i++) {
        bool is_probe = i < COUNT_OF(probes) && low < probes[i] && probes[i] < high;
        question.capacity = is_probe ? probes[i] : low + (high - low) / 2;
        *(replay_run(log, &question, 1).fits ? &high : &low) = question.capacity;
    }
    return high;
}

/* With more memory the cache is emptied later, which can do worse. So bisection only finds a place
 * to start, and a full answer has to confirm the result. */
uint64_t smallest_capacity(const struct request_log *log, const struct conf *conf)
{
    struct question question = {*conf, log->capacity};
    if (!request_log_is_usable(log) || log->lacks_end ||
        release_lacks(release_of(log->catalog), conf))
        return UNKNOWN;
    uint64_t high = bisect_capacity(log, question);
    uint64_t stride = high / PRECISION, found = UNKNOWN;
    for (size_t i = 0; found == UNKNOWN && i < ATTEMPTS_UPWARD && high < LARGEST_SIZE; i++) {
        question.capacity = round_up_to(high, MIB);
        if (surely_fits(log, question))
            found = question.capacity;
        high += stride;
        stride += stride / 3;
    }
    bool ran_as_is = !log->failure && conf_same_placement(&log->conf, conf) &&
                     conf->fraction == log->conf.fraction;
    return ran_as_is ? min_u64(found, log->capacity) : found;
}

#include "tools/whatif/answer.h"

#include "base/units.h"
#include "core/pytorch/release.h"
#include "tools/whatif/shortfall.h"

/* With no capacity to go by, the replays get this many times the recorded peak. */
enum { AMPLE = 16 };

/* What the replays of one question came to. */
struct replays {
    struct outcome closest; /* with the margin nearest to 0, and the worst of all besides */
    struct bounds peak;     /* of the ordinary ones that got through */
    bool leave_room;        /* all that got through, for the rest of the step */
};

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

/* The blocks to come strand memory too: in plain segments, as the earlier steps' did. */
bool leaves_room_for_rest(const struct inquiry *inquiry, const struct conf *conf,
                          const struct outcome *outcome)
{
    uint64_t rest = inquiry->outlook.rest;
    /* The blocks to come will strand memory too: parts of pages, or far more in plain segments. */
    uint64_t allowance = conf->expandable ? rest / 8 : rest / 2 + outcome->stranded / 2;
    return !inquiry->outlook.has_like_step ||
           magnitude(outcome->margin) >= rest + allowance + 2 * conf->large_segment;
}

static void add_replay(struct replays *replays, const struct inquiry *inquiry,
                       const struct conf *conf, struct outcome outcome, uint64_t number)
{
    struct outcome *closest = &replays->closest;
    int64_t tightest = outcome.tightest < closest->tightest ? outcome.tightest : closest->tightest;
    bool crowds_driver = closest->crowds_driver || outcome.crowds_driver;
    uint64_t left_out = max_u64(closest->left_out, outcome.left_out);
    if (magnitude(outcome.margin) < magnitude(closest->margin))
        *closest = outcome;
    closest->tightest = tightest;
    closest->left_out = left_out;
    closest->crowds_driver = crowds_driver;
    replays->leave_room &= leaves_room_for_rest(inquiry, conf, &outcome);
    if (!replay_is_strict(number))
        replays->peak = (struct bounds){min_u64(replays->peak.least, outcome.peak_with_private),
                                        max_u64(replays->peak.most, outcome.peak_with_private)};
}

static bool hides_fragmentation(const struct request_log *log, const struct question *question)
{
    const struct conf *conf = &question->conf;
    return log->is_wrapped && (!initial_state_applies(&log->conf, conf) ||
                               (!conf_same_placement(&log->conf, conf) && !conf->expandable));
}

/* Returns whether the replays agree. "Fits" needs every plain replay, but only most strict ones.
 * A wrong "does not fit" costs less, so that needs only most plain ones. If fitting
 * `proves_nothing`, one replay that fits is the last. */
static bool run_replays(struct inquiry *inquiry, const struct question *question,
                        bool proves_nothing, struct replays *replays)
{
    uint64_t count = replay_count(&inquiry->log), exceptions_left = replay_exceptions(count);
    struct outcome first = inquiry_replay(inquiry, question, 0);
    *replays = (struct replays){first, {UINT64_MAX, 0}, true};
    add_replay(replays, inquiry, &question->conf, first, 0);
    for (uint64_t number = 1; number < count && !(first.fits && proves_nothing); number++) {
        if (!first.fits && replay_is_strict(number))
            continue;
        struct outcome outcome = inquiry_replay(inquiry, question, number);
        if (outcome.fits == first.fits)
            add_replay(replays, inquiry, &question->conf, outcome, number);
        else if ((first.fits && !replay_is_strict(number)) || !exceptions_left--)
            return false;
    }
    return true;
}

/* How much more the lost start of the run might have stranded under other settings. Plain segments
 * also vary with how much they strand. */
static uint64_t history_allowance(const struct request_log *log, const struct conf *conf,
                                  const struct outcome *outcome)
{
    uint64_t blocks = 0;
    vec_each (block, &log->initial.blocks)
        blocks += block->size > SMALL_REQUEST;
    return max_u64(stranded_by_history(conf, blocks), conf->expandable ? 0 : outcome->stranded / 2);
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
    if (is_placed_anew && outcome->waits_for_cache)
        return "the library gets its memory only if the program calls empty_cache() first, and a "
               "call that released nothing is not in the trace";
    if (outcome->fits && outcome->left_out)
        return "it gets through only if cuDNN has convolutions that need less workspace";
    if (outcome->fits && outcome->crowds_driver)
        return "the cache would fill the GPU while kernels or other processes still take memory, "
               "and those cannot empty it";
    if (!outcome->fits || !log->is_wrapped)
        return NULL;
    if (hides_fragmentation(log, question))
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

/* What was to spare in the log, less what the tensors' peak before its start would have taken. */
static int64_t with_earlier_peak(const struct request_log *log, int64_t spare)
{
    return (int64_t)minus_or_zero(magnitude(spare), log->earlier_peak_excess);
}

/* The replays have got through all that the trace holds. */
static void judge_what_follows(struct answer *answer, const struct inquiry *inquiry,
                               const struct replays *replays)
{
    const struct outlook *outlook = &inquiry->outlook;
    const struct outcome *outcome = &replays->closest;
    int64_t tightest = with_earlier_peak(&inquiry->log, outcome->tightest);
    if (!inquiry->log.failure) {
        set_answer(answer, FIT_YES, tightest, "the replays reach the end of the trace");
        answer->peak = inquiry->log.is_wrapped ? answer->peak : replays->peak;
        return;
    }
    answer->left = magnitude(outcome->margin);
    if (outlook->to_come || !replays->leave_room) {
        set_answer(answer, FIT_FURTHER, MARGIN_UNKNOWN, "");
        text_add(&answer->reason, "the failed request leaves {%s}, but ", SIZE(answer->left));
        if (outlook->to_come)
            text_add(&answer->reason, "%s", outlook->to_come);
        else if (outlook->rest)
            text_add(&answer->reason, "the rest of the step can take {%s}, and strand more",
                     SIZE(outlook->rest));
        else
            text_add(&answer->reason, "the rest of the step can strand that much");
        return;
    }
    int64_t at_end = outcome->margin - (int64_t)outlook->rest;
    set_answer(answer, FIT_YES, at_end < tightest ? at_end : tightest,
               "the replays get past the failed request");
    if (outlook->has_like_step)
        text_add(&answer->reason, ", and leave room for the rest of a step like the earlier ones");
}

static void judge_by_replays(struct answer *answer, struct inquiry *inquiry)
{
    struct replays replays;
    bool proves_nothing = hides_fragmentation(&inquiry->log, &answer->question);
    const char *reason = run_replays(inquiry, &answer->question, proves_nothing, &replays)
                             ? reason_for_doubt(&inquiry->log, &answer->question, &replays.closest)
                             : "too close to call: it fits in some replays and not in others";
    if (reason)
        set_uncertain(answer, reason);
    else if (replays.closest.fits)
        judge_what_follows(answer, inquiry, &replays);
    else
        set_answer(answer, FIT_NO, MARGIN_UNKNOWN, "the replays run out");
}

static void judge_by_peak(struct answer *answer, struct inquiry *inquiry)
{
    const struct request_log *log = &inquiry->log;
    struct question ample = {answer->question.conf, min_u64(AMPLE * log->capacity, LARGEST_SIZE)};
    struct replays replays;
    if (!run_replays(inquiry, &ample, false, &replays) || !replays.closest.fits) {
        set_uncertain(answer, "the replays run out even with far more than the recorded peak");
        return;
    }
    answer->peak = replays.peak;
    set_answer(answer, FIT_NO_CAPACITY, MARGIN_UNKNOWN,
               !log->is_wrapped ? "in replays of the whole history"
               : initial_state_applies(&log->conf, &ample.conf)
                   ? "with the older blocks packed afresh, or where they lay"
                   : "with the older blocks packed afresh, which hides their fragmentation");
}

static void judge_as_recorded(struct answer *answer, const struct request_log *log)
{
    bool has_margin = !log->failure && !question_lacks_capacity(log, &answer->question);
    set_answer(answer, log->failure ? FIT_NO : FIT_YES,
               has_margin ? with_earlier_peak(log, log->margin) : MARGIN_UNKNOWN,
               "this is what the job ran with");
    if (!log->failure && (!log->is_wrapped || !has_margin))
        answer->peak = (struct bounds){log->peak_reserved, log->peak_reserved};
}

/* If no replay can answer the question, says why and returns true. */
static bool explain_obstacle(struct answer *answer, const struct request_log *log)
{
    const struct question *question = &answer->question;
    const char *lacked = release_lacks(release_of(log->catalog), &question->conf);
    if (lacked)
        text_add(&answer->reason, "PyTorch %s has no %s", release_name(log->catalog), lacked);
    else if (!request_log_is_usable(log))
        text_add(&answer->reason, "%p", (const void *)&log->problem);
    else if (question->conf.threshold > 0 && question_cap(log, question, true) != NO_LIMIT &&
             !question_is_as_recorded(log, question))
        text_add(&answer->reason, "the replay does not model garbage_collection_threshold, which "
                                  "acts under a memory fraction");
    return answer->reason.plain.count;
}

/* Whether the replays of other capacities can stand for reruns. */
static bool can_search(const struct request_log *log, const struct question *question)
{
    return !log->is_wrapped && !(question->conf.threshold > 0) &&
           (!log->private_peak || conf_same_placement(&log->conf, &question->conf));
}

/* Gives an answer of "does not fit" its margin, and the reason that goes with that margin. */
static void measure_shortfall(struct answer *answer, struct inquiry *inquiry,
                              const struct packed *packed, bool can_replay)
{
    const struct request_log *log = &inquiry->log;
    uint64_t capacity = answer->question.capacity;
    uint64_t lack = minus_or_zero(packed->this_step, capacity);
    struct shortfall shortfall = {lack, false};
    if (can_replay && can_search(log, &answer->question))
        shortfall = shortfall_of(inquiry, answer->question, packed);
    /* The plainer argument is worth a slightly lower figure. */
    if (!shortfall.is_whole && shortfall.bytes <= lack + lack / 16)
        shortfall.bytes = lack;
    bool is_as_recorded = question_is_as_recorded(log, &answer->question);
    set_answer(answer, FIT_NO, shortfall.bytes ? -(int64_t)shortfall.bytes : MARGIN_UNKNOWN,
               is_as_recorded ? "this is what the job ran with" : "");
    answer->may_lack_more = shortfall.bytes && !shortfall.is_whole;
    struct text *reason = &answer->reason;
    const char *joint = is_as_recorded ? ": " : "";
    if (lack && shortfall.bytes == lack)
        text_add(reason, "%sthe live tensors%s are too much, even with no byte idle", joint,
                 packed->this_step > packed->recorded ? " and what the step has still to allocate"
                 : log->failure                       ? " and the request"
                                                      : "");
    else if (!is_as_recorded && (shortfall.bytes || packed->next_step <= capacity))
        text_add(reason, "the replays run out%s", shortfall.bytes ? " with any less" : "");
    else if (!shortfall.bytes && is_as_recorded && log->margin < 0 && log->margin != MARGIN_UNKNOWN)
        text_add(reason, ", and the failed request alone lacked {%s}",
                 SIZE(magnitude(log->margin)));
    if (packed->next_step > max_u64(capacity + shortfall.bytes, packed->this_step))
        text_add(reason, "%sthe next step, with the optimizer's state, would lack at least {%s}",
                 reason->plain.count ? "; " : "", SIZE(packed->next_step - capacity));
}

/* Adds what keeps an answer of "fits" from being the last word. */
static void qualify(struct answer *answer, const struct request_log *log)
{
    if (log->lacks_end) {
        int64_t margin = answer->margin;
        set_uncertain(answer, "the end of the run may be missing");
        if (margin != MARGIN_UNKNOWN)
            text_add(&answer->reason, "; what is recorded leaves {%s} free",
                     SIZE(magnitude(margin)));
    } else if (!conf_same_rounding(&log->conf, &answer->question.conf)) {
        text_add(&answer->reason, ", but rounding turns on exact sizes, which can differ "
                                  "from run to run, so only a rerun can confirm it");
    } else {
        answer->is_advised = log->failure;
    }
}

struct answer answer_question(struct inquiry *inquiry, struct question question)
{
    const struct request_log *log = &inquiry->log;
    struct answer answer = {.question = question, .margin = MARGIN_UNKNOWN, .left = UNKNOWN};
    bool is_as_recorded = question_is_as_recorded(log, &question);
    if (log->is_snapshot && conf_cap(&question.conf, question.capacity) != NO_LIMIT) {
        set_uncertain(&answer, "a snapshot does not give the capacity that this is a fraction of");
        return answer;
    }
    bool can_replay = !explain_obstacle(&answer, log);
    bool may_lack = log->failure || !(is_as_recorded || question_lacks_capacity(log, &question));
    struct packed packed = may_lack ? packed_capacity(inquiry, &question) : (struct packed){0};
    if (packed.next_step > question.capacity)
        answer.fit = FIT_NO;
    else if (!can_replay)
        return answer;
    else if (is_as_recorded)
        judge_as_recorded(&answer, log);
    else if (!inquiry_can_afford_question(inquiry))
        set_uncertain(&answer, "the trace is too long to try every setting; --conf tries this one");
    else if (question_lacks_capacity(log, &question))
        judge_by_peak(&answer, inquiry);
    else
        judge_by_replays(&answer, inquiry);
    if (answer.fit == FIT_NO)
        measure_shortfall(&answer, inquiry, &packed, can_replay);
    else if (answer.fit == FIT_YES)
        qualify(&answer, log);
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

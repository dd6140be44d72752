#include "tools/whatif/answer.h"

#include "base/units.h"
#include "core/pytorch/release.h"

/* Of the search for the smallest capacity: it stops within one part in PRECISION. */
enum { PRECISION = 256, ATTEMPTS_UPWARD = 24 };

bool question_is_as_recorded(const struct script *script, const struct question *question)
{
    struct question recorded = {script->conf, script->capacity};
    return conf_same_placement(&script->conf, &question->conf) &&
           question->capacity == script->capacity &&
           question->conf.threshold == script->conf.threshold &&
           question_cap(script, question, true) == question_cap(script, &recorded, true);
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
static uint64_t lacking_when_packed(const struct script *script, const struct question *question)
{
    const struct failure *failure = script->failure;
    if (!failure || !is_gpu(script->device) || !failure->profile.has_tensors ||
        failure->attempt != ATTEMPT_ALLOCATION || failure->free == UNKNOWN ||
        (script->goal == GOAL_LIBRARY && failure->flags & FLAG_TORCH))
        return 0;
    uint64_t needed = min_u64(failure->requested, LARGEST_SIZE);
    needed /= conf_rounds(&script->conf) ? 2 : 1;
    uint64_t tensors = 0;
    vec_each (site, &failure->profile.sites)
        tensors += least_asked(&script->conf, site);
    /* After unseen frees the sites add up to more than was allocated. */
    if (!coverage_is_exact(&failure->profile.coverage))
        tensors = least_asked(&script->conf,
                              &(struct site){.bytes = (int64_t)failure->profile.totals.allocated});
    uint64_t room = minus_or_zero(
        failure->profile.totals.reserved + failure->free + question->capacity, script->capacity);
    if (script->goal == GOAL_TENSOR)
        room = min_u64(room, question_cap(script, question, false));
    return minus_or_zero(needed + tensors, room);
}

static void conclude(struct verdict *verdict, enum answer answer, int64_t margin,
                     const char *reason)
{
    verdict->answer = answer;
    verdict->margin = margin;
    verdict->reason.count = 0;
    buffer_printf(&verdict->reason, "%s", reason);
}

static void doubt(struct verdict *verdict, const char *reason)
{
    conclude(verdict, ANSWER_UNCERTAIN, MARGIN_UNKNOWN, reason);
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

/* Returns whether the trials agree. A yes takes every plain trial. A little less memory moves each
 * flush and so deals the blocks anew, which may fail by luck, so it takes only most of the strict
 * ones. A no costs less when wrong, and takes nearly every plain one. */
static bool run_trials(const struct script *script, const struct question *question,
                       struct outcome *closest)
{
    uint64_t count = trial_count(script);
    *closest = trial_run(script, question, 0);
    uint64_t dissent_left = count / 16;
    for (uint64_t number = 1; number < count; number++) {
        if (!closest->fits && trial_is_strict(number))
            continue;
        struct outcome outcome = trial_run(script, question, number);
        if (outcome.fits == closest->fits)
            keep_closest(closest, outcome);
        else if ((closest->fits && !trial_is_strict(number)) || !dissent_left--)
            return false;
    }
    return true;
}

/* How much more the lost history might have stranded. Each old block can cost a page or a shared
 * segment more or less, and such errors add up as the root of their number. Plain segments also
 * vary with how much they strand. */
static uint64_t history_allowance(const struct script *script, const struct conf *conf,
                                  const struct outcome *outcome)
{
    uint64_t blocks = 0, root = 0;
    vec_each (block, &script->opening.blocks)
        blocks += block->size > SMALL_REQUEST;
    while (root * root < blocks)
        root++;
    return max_u64(root * conf->large_segment, conf->expandable ? 0 : outcome->stranded / 2);
}

/* Why trials that agree still do not settle it, or NULL. */
static const char *reservation(const struct script *script, const struct question *question,
                               const struct outcome *outcome)
{
    bool is_placed_anew = !conf_same_placement(&script->conf, &question->conf);
    uint64_t spare = outcome->fits ? magnitude(outcome->tightest) : magnitude(outcome->margin);
    if (is_placed_anew && spare < script->private_peak)
        return "it depends on how the private pools of CUDA graphs would change, which the replay "
               "keeps as recorded";
    if (!outcome->fits && script->is_snapshot && !script->failure &&
        question->capacity == script->capacity)
        return "it needs more than the recorded peak, and a snapshot does not say how much was "
               "free";
    if (!outcome->fits || !script->is_wrapped)
        return NULL;
    if (!opening_carries_over(&script->conf, &question->conf) ||
        (is_placed_anew && !question->conf.expandable))
        return "the end of the run fits, but with older blocks packed afresh, which "
               "hides their fragmentation";
    /* Another history may run out at the tightest moment, well before the failed request. */
    if (min_u64(spare, magnitude(outcome->margin)) <
        history_allowance(script, &question->conf, outcome))
        return "the end of the run fits, but by less than a different history could "
               "strand";
    struct question recorded = {script->conf, script->capacity};
    bool is_tighter = question->capacity < script->capacity ||
                      question_cap(script, question, true) < question_cap(script, &recorded, true);
    if ((is_placed_anew || is_tighter) && spare < script->lost_excess)
        return "the end of the run fits, but the job peaked higher before it";
    return NULL;
}

static void judge_by_trials(struct verdict *verdict, const struct script *script)
{
    struct outcome outcome;
    if (!run_trials(script, &verdict->question, &outcome)) {
        doubt(verdict, "too close to call: it fits in some replays and not in others");
        return;
    }
    const char *reason = reservation(script, &verdict->question, &outcome);
    if (reason) {
        doubt(verdict, reason);
    } else if (outcome.fits) {
        conclude(verdict, ANSWER_FITS, outcome.margin,
                 script->failure ? "the replays get past the failed request"
                                 : "the replays reach the end of the trace");
    } else {
        conclude(verdict, ANSWER_DOES_NOT_FIT, outcome.margin, "the replays run out");
        if (outcome.time == UNKNOWN)
            buffer_printf(&verdict->reason, ", the closest at the same request");
        else
            buffer_printf(&verdict->reason, ", the closest %sabout %s into the trace",
                          script->failure ? "earlier, " : "", DURATION(outcome.time));
    }
}

struct verdict verdict_reach(const struct script *script, const struct catalog *catalog,
                             struct question question)
{
    struct verdict verdict = {.question = question};
    const char *lacked = release_lacks(release_of(catalog), &question.conf);
    bool is_as_recorded = question_is_as_recorded(script, &question);
    uint64_t lacking = lacking_when_packed(script, &question);
    if (lacked) {
        doubt(&verdict, "");
        buffer_printf(&verdict.reason, "PyTorch %s has no %s", release_name(catalog), lacked);
    } else if (!script_is_playable(script)) {
        doubt(&verdict, "");
        buffer_append(&verdict.reason, script->obstacle.items, script->obstacle.count);
    } else if (is_as_recorded) {
        conclude(&verdict, script->failure ? ANSWER_DOES_NOT_FIT : ANSWER_FITS, script->margin,
                 "this is what the job ran with");
    } else if (script->is_snapshot && conf_cap(&question.conf, question.capacity) != NO_LIMIT) {
        doubt(&verdict, "a snapshot does not give the capacity that this is a fraction of");
        return verdict;
    } else if (question.conf.threshold > 0 && question_cap(script, &question, true) != NO_LIMIT) {
        doubt(&verdict, "the replay does not model garbage_collection_threshold, which acts "
                        "under a memory fraction");
    } else {
        judge_by_trials(&verdict, script);
    }
    if (lacking && !(is_as_recorded && verdict.answer == ANSWER_DOES_NOT_FIT))
        conclude(&verdict, ANSWER_DOES_NOT_FIT,
                 verdict.answer == ANSWER_DOES_NOT_FIT ? verdict.margin : -(int64_t)lacking,
                 "the live tensors and the request are too much, even with no byte idle");
    if (verdict.answer == ANSWER_FITS && script->lacks_end) {
        int64_t margin = verdict.margin;
        doubt(&verdict, "the end of the run may be missing; what is recorded ");
        buffer_printf(&verdict.reason, "leaves %s free", SIZE(magnitude(margin)));
    }
    bool rounds_anew = !conf_same_rounding(&script->conf, &question.conf);
    if (verdict.answer == ANSWER_FITS && rounds_anew)
        buffer_printf(&verdict.reason, ", but rounding turns on exact sizes, which can differ "
                                       "from run to run, so only a rerun can confirm it");
    verdict.is_advised = verdict.answer == ANSWER_FITS && !rounds_anew && script->failure;
    return verdict;
}

void verdict_usual_questions(question_list *questions, const struct script *script,
                             const struct catalog *catalog, uint64_t capacity)
{
    static const char *const usual[] = {"", "expandable_segments:True", "max_split_size_mb:512",
                                        "max_split_size_mb:128", "roundup_power2_divisions:4"};
    struct question recorded = {script->conf, capacity};
    *vec_push(questions) = recorded;
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        struct question question = {.capacity = capacity};
        conf_parse(&question.conf, usual[i], &(struct buffer){0});
        question.conf.fraction = script->conf.fraction;
        if (!conf_same_placement(&question.conf, &script->conf) &&
            !release_lacks(release_of(catalog), &question.conf))
            *vec_push(questions) = question;
    }
    bool is_capped = question_cap(script, &recorded, true) != NO_LIMIT;
    recorded.conf.fraction = 1;
    if (is_capped)
        *vec_push(questions) = recorded;
}

static bool surely_fits(const struct script *script, const struct catalog *catalog,
                        struct question question)
{
    struct verdict verdict = verdict_reach(script, catalog, question);
    vec_free(&verdict.reason);
    return verdict.answer == ANSWER_FITS;
}

/* Halves its way to where the first strict trial begins to fit; UNKNOWN if it never does. */
static uint64_t bisect_capacity(const struct script *script, struct question question)
{
    struct outcome outcome;
    uint64_t low = 0;
    for (; !(outcome = trial_run(script, &question, 1)).fits; question.capacity *= 2) {
        low = question.capacity;
        if (low > LARGEST_SIZE / 2)
            return UNKNOWN;
    }
    /* Most answers lie just above what that trial could not have released, so look there first. */
    uint64_t high = question.capacity, held = minus_or_zero(high, magnitude(outcome.tightest));
    const uint64_t probes[] = {held + held / 64, minus_or_zero(held, outcome.stranded)};
    for (size_t i = 0; high - low > max_u64(high / PRECISION, MIB); i++) {
        bool is_probe = i < COUNT_OF(probes) && low < probes[i] && probes[i] < high;
        question.capacity = is_probe ? probes[i] : low + (high - low) / 2;
        *(trial_run(script, &question, 1).fits ? &high : &low) = question.capacity;
    }
    return high;
}

/* More memory can postpone a flush and so do worse, so halving only finds a place to start, and a
 * whole verdict has the last word. */
uint64_t verdict_smallest_capacity(const struct script *script, const struct catalog *catalog,
                                   const struct conf *conf)
{
    struct question question = {*conf, script->capacity};
    if (!script_is_playable(script) || script->lacks_end ||
        release_lacks(release_of(catalog), conf))
        return UNKNOWN;
    uint64_t high = bisect_capacity(script, question);
    uint64_t stride = high / PRECISION, found = UNKNOWN;
    for (size_t i = 0; found == UNKNOWN && i < ATTEMPTS_UPWARD && high < LARGEST_SIZE; i++) {
        question.capacity = round_up_to(high, MIB);
        if (surely_fits(script, catalog, question))
            found = question.capacity;
        high += stride;
        stride += stride / 3;
    }
    bool ran_as_is = !script->failure && conf_same_placement(&script->conf, conf) &&
                     conf->fraction == script->conf.fraction;
    return ran_as_is ? min_u64(found, script->capacity) : found;
}

#include "tools/fit/judging.h"

#include "core/pytorch/release.h"
#include "core/report/subject.h"
#include "core/stacks/naming.h"
#include "tools/fit/comparing.h"
#include "tools/fit/doubts.h"
#include "tools/fit/pairing.h"
#include "tools/fit/reductions.h"
#include "tools/fit/refusals.h"
#include "tools/fit/results.h"
#include "tools/fit/search.h"
#include "tools/fit/shares.h"

#define NOTE(...) text_add(text_list_add(&forecast->notes), __VA_ARGS__)

enum { CHART_ROWS = 8 };

static void describe(struct forecast *forecast, const struct trial *trials, size_t count)
{
    const struct trial *trial = trials + count - 1;
    const struct trace *trace = &trial->trace;
    *forecast =
        (struct forecast){.rank = trace->reader.identity.rank,
                          .device = trial->device,
                          .capacity = UNKNOWN,
                          .conf = release_recorded_conf(&trace->catalog),
                          .is_simulated = coverage_has(&trace->model.coverage, TROUBLE_SIMULATED),
                          .is_snapshot = coverage_has(&trace->model.coverage, TROUBLE_SNAPSHOT),
                          .multiple = 1,
                          .largest = UNKNOWN,
                          .largest_expandable = UNKNOWN,
                          .largest_with_workspaces = UNKNOWN,
                          .at = {0, UNKNOWN, .reserved = UNKNOWN},
                          .trial_count = count};
    if (forecast->rank != UNKNOWN)
        text_add(&forecast->subject, "%s, ", process_name(&trace->reader.identity).text);
    text_device(&forecast->subject, &trace->catalog, trial->device);
    for (size_t i = 0; i < count; i++) {
        const struct device *device = trial_device(&trials[i]);
        forecast->was_stopped |= trials[i].was_stopped;
        forecast->trials[i] =
            (struct prediction){trials[i].size, device->watermarks[WATERMARK_PEAK].totals.allocated,
                                .reserved = device->peak_reserved};
    }
}

static uint64_t common_divisor(const struct forecast *forecast)
{
    uint64_t divisor = 0;
    for (size_t i = 0; i < forecast->trial_count; i++) {
        for (uint64_t other = forecast->trials[i].size; other;) {
            uint64_t rest = divisor % other;
            divisor = other;
            other = rest;
        }
    }
    return divisor;
}

static uint64_t large_set_up_blocks(const struct trial *trial)
{
    uint64_t count = 0;
    vec_each (block, &trial->blocks)
        count += !block->step && block->bytes > SMALL_REQUEST;
    return count;
}

static void find_largest(struct forecast *forecast, struct search *search, uint64_t most,
                         uint64_t ran_out)
{
    const struct request_log *log = search->log;
    struct question question = {log->conf, forecast->capacity};
    /* Whatever the curves say, that size has failed on a GPU that is no smaller. */
    bool is_bound = ran_out && forecast->capacity <= log->capacity;
    uint64_t bound = is_bound ? min_u64(most, ran_out - 1) : most;
    if (log->is_wrapped) {
        text_add(&forecast->no_largest,
                 "The trace has lost the start of its run, which decides how "
                 "the cache fragments. Give fit the command instead.");
        question.capacity = minus_or_zero(
            question.capacity,
            stranded_by_history(&log->conf, large_set_up_blocks(search->scaling->trial)));
    } else {
        forecast->largest = search_largest(search, &question, bound, false);
        if (search->has_workspaces)
            forecast->largest_with_workspaces =
                search_largest(search, &question, forecast->largest, true);
    }
    question.conf.expandable = true;
    if (log->conf.expandable && !log->is_wrapped)
        forecast->largest_expandable = forecast->largest;
    else if (!release_lacks(release_of(log->catalog), &question.conf))
        forecast->largest_expandable =
            search_largest(search, &question, log->conf.expandable ? bound : most, false);
}

static struct prediction predict(struct search *search, uint64_t size)
{
    struct outcome outcome = search_peaks(search, size);
    return (struct prediction){
        size, outcome.fits ? outcome.peak_allocated : UNKNOWN,
        .reserved = outcome.fits && !search->log->is_wrapped ? outcome.peak_reserved : UNKNOWN};
}

static void predict_at(struct forecast *forecast, struct search *search, uint64_t most)
{
    uint64_t size = forecast->at.size;
    if (!curves_hold(search->scaling, size)) {
        NOTE("At size %" PRIu64 " too much of the peak rests on blocks that follow no curve.",
             size);
        return;
    }
    forecast->at = predict(search, size);
    struct question question = {search->log->conf, forecast->capacity};
    if (forecast->largest == UNKNOWN)
        return;
    uint64_t padded = round_up_to(size, search->multiple);
    if (size <= forecast->largest && search_fits(search, &question, size, false) &&
        (padded == size || search_fits(search, &question, padded, false)))
        forecast->at.verdict = SIZE_FITS;
    else if (size > most)
        forecast->at.verdict = SIZE_TOO_LARGE;
}

/* The rows need no replay, so they leave out the allocator's rounding. */
static void draw_chart(struct forecast *forecast, const struct scaling *scaling, uint64_t top)
{
    uint64_t previous = 0;
    for (uint64_t row = 0; row <= CHART_ROWS; row++) {
        uint64_t size = max_u64(1, top * row / CHART_ROWS);
        double bytes = scaling_peak(scaling, size, ALL_REQUESTS).bytes;
        if (size != previous && bytes < (double)LARGEST_SIZE)
            *vec_push(&forecast->chart) =
                (struct prediction){size, (uint64_t)bytes, .reserved = UNKNOWN};
        previous = size;
    }
}

static void add_notes(struct forecast *forecast, const struct trial *trials, size_t count)
{
    const struct trial *trial = trials + count - 1;
    size_t steps = trial->step_starts.count;
    if (forecast->was_stopped && !trial_device(trial)->steps.last_backward)
        NOTE("The answer is for %zu passes that have no backward. If the job trains after "
             "those, give a larger --steps.",
             steps);
    else if (forecast->was_stopped)
        NOTE("The answer is for the first %zu passes, and for all that are like them. An "
             "evaluation or a save that comes later may need more; a larger --steps takes it in.",
             steps);
    for (const struct trial *other = trials; other <= trial; other++) {
        if (!other->has_more_later || !other->later_stack)
            continue;
        CLEANUP(text_free) struct text site = {0};
        text_site_name(&site, &other->trace.catalog, other->later_stack);
        NOTE("After those, the run of size %" PRIu64 " got to %p, which is not counted.",
             other->size, (const void *)&site);
        break;
    }
    if (forecast->is_snapshot && forecast->capacity != UNKNOWN)
        NOTE("A snapshot does not show the context, so the capacity is only the room for PyTorch's "
             "allocator.");
    else if (forecast->capacity != UNKNOWN && forecast->capacity != trial->log.capacity)
        NOTE("On another GPU, the context, the kernels and other processes are taken to be as they "
             "were here.");
}

static void judge(struct forecast *forecast, const struct scaling *scaling,
                  const struct fit_question *question)
{
    const struct trial *trial = scaling->trial;
    const struct request_log *log = &trial->log;
    bool has_capacity =
        log->is_snapshot ? question->capacity : trial_device(trial)->pressure.sampled;
    if (has_capacity)
        forecast->capacity = question->capacity ? question->capacity : log->capacity;
    else
        text_add(&forecast->no_largest,
                 log->is_snapshot ? "A snapshot does not give the capacity; use --capacity."
                                  : "The traces do not say how much memory was free.");
    uint64_t room = minus_or_zero(forecast->capacity, bytes_never_free(trial));
    uint64_t most = has_capacity ? size_within(scaling, room) : 0;
    uint64_t judged = max_u64(has_capacity ? most : question->at, trial->size);
    if (most == LARGEST_JOB_SIZE) {
        refuse_constant(forecast);
        return;
    }
    if (!check_curves(forecast, scaling, judged))
        return;
    CLEANUP(search_free) struct search search;
    search_begin(&search, scaling);
    search.multiple = forecast->multiple = size_is_length(scaling) ? common_divisor(forecast) : 1;
    if (has_capacity)
        find_largest(forecast, &search, most, question->ran_out);
    if (question->at)
        predict_at(forecast, &search, most);
    uint64_t shown = forecast->largest == UNKNOWN ? judged : max_u64(forecast->largest, 1);
    find_shares(forecast, scaling, forecast->at.allocated != UNKNOWN ? question->at : shown);
    draw_chart(forecast, scaling, max_u64(shown, forecast->shares_at));
}

void forecast_make(struct forecast *forecast, struct trial *trials, size_t count,
                   const struct fit_question *question)
{
    describe(forecast, trials, count);
    forecast->at.size = question->at;
    if (trials_read(trials, count, question->steps, &forecast->refusal)) {
        CLEANUP(scaling_free) struct scaling scaling = {.trial = trials + count - 1};
        forecast->conf = scaling.trial->log.conf;
        pair_blocks(&scaling, trials, count);
        scaling_find_workspaces(&scaling);
        find_kept_results(&scaling, trials, count);
        find_doubts(&scaling, trials, count);
        add_reduction_scratch(&scaling);
        judge(forecast, &scaling, question);
        if (!forecast->refusal.plain.count)
            add_notes(forecast, trials, count);
    }
    for (size_t i = 0; i < count; i++)
        trial_clear(&trials[i]);
}

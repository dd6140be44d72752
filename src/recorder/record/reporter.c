#include "recorder/record/reporter.h"

#include "core/model/evidence.h"
#include "core/report/material.h"
#include "core/report/report.h"
#include "recorder/shared/queue.h"
#include "recorder/shared/state.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/verdict.h"
#include "trace/holder.h"

#define PRINT_PERIOD MILLISECONDS(600000)
/* How long a failure's lines wait for its error to reach Python, and then for the walk. */
#define ERROR_WAIT MILLISECONDS(1000)
#define WALK_WAIT MILLISECONDS(6000)
/* A job that lives this long after a failure has got past it, even if it has left the GPU. */
#define VERDICT_LASTS MILLISECONDS(600000)

enum { PRINT_BURST = 3 };

/* A thread waits for a report, which is due once the model has reached a position of the queue. */
struct request {
    _Atomic uint64_t position, served;
};

static struct {
    struct request moment, failure;
    _Atomic bool has_failed, ending;
    _Atomic uint64_t quiet_until; /* no failure is printed before this, since too many have been */
    _Atomic uint64_t print_debt;
    /* The model's thread's own. */
    uint64_t last_rendered, next_quiet_save, failures_seen;
    uint64_t printed_until;                 /* one more than the time of the last failure printed */
    uint64_t crowd_until, crowd_key;        /* of the last one printed, if it was a worker's */
    bool is_provisional[REPORT_LATEST + 1]; /* the file tells of a failure that was still open */
    enum walk_state walk;                   /* of PyTorch's latest OOM */
    uint64_t held_until;                    /* 0 unless the last failure's lines wait for that */
} oom;

/* What the job has done since its last failure, while that may still be what ends it. */
static struct {
    uint64_t until; /* 0 once it has gone on */
    uint64_t requested, allocations, allocations_seen;
    uint32_t thread;
    uint16_t device;
    bool is_tensor;
} sequel;

static void follow_sequel(const struct failure *failure)
{
    sequel.until = now_ns() + VERDICT_LASTS;
    sequel.requested = failure->attempt == ATTEMPT_ALLOCATION ? failure->requested : 0;
    sequel.allocations = 0;
    sequel.thread = failure->thread;
    sequel.device = failure->profile.device;
    sequel.is_tensor = failure->flags & FLAG_TENSOR;
    verdict_set_standing(true);
}

static void end_sequel(void)
{
    sequel.until = 0;
    verdict_set_standing(false);
    reports_review_verdict();
}

/* Tidying up takes a few small blocks, and the threads of other GPUs run on until they are joined.
 * A block of half the size that failed is a retry. */
static bool shows_going_on(const struct model *model, const struct event *event)
{
    if (model->allocations_since_failure <= sequel.allocations_seen ||
        (sequel.is_tensor && event->kind != EVENT_TENSOR_ALLOC) ||
        (event->device != sequel.device && event->thread != sequel.thread))
        return false;
    return ++sequel.allocations > FEW_ALLOCATIONS ||
           (sequel.requested && event->device == sequel.device &&
            event->size >= sequel.requested / 2);
}

static void render_moment(const struct model *model)
{
    struct report_file report = {0};
    struct short_text moment = format_short("at %s s", SECONDS(model->time));
    devices_each (device, model) {
        if (device_is_immaterial(model, device->index))
            continue;
        CLEANUP(profile_free) struct profile profile;
        profile_take(&profile, model, device, NULL);
        struct evidence *evidence = evidence_take(model, &profile, NULL, NULL);
        CLEANUP(report_free)
        struct report value =
            report_of_moment(&recorder.identity, model->catalog, &profile, evidence, moment.text);
        report_append(&report.full, &value);
    }
    reports_submit(report, REPORT_DUMP);
}

static bool was_printed(const struct failure *failure)
{
    return failure->profile.time < oom.printed_until;
}

/* A pool's workers, such as those that load a model, fail one after another at the same line.
 * Returns what such failures share; 0 for one of the main thread or of a backward pass. */
static uint64_t crowd_key_of(const struct catalog *catalog, const struct failure *failure)
{
    const struct stack *stack = catalog_stack(catalog, failure->stack);
    if (failure->thread == recorder.identity.pid || !stack || stack_is_backward(stack) ||
        stack->count == stack->native_count)
        return 0;
    return hash_step(hash_step(0, failure->profile.device), stack->links[stack->native_count]) | 1;
}

/* Whether the failure only follows one that has just been printed. */
static bool joins_crowd(const struct catalog *catalog, const struct failure *failure)
{
    enum { CROWD_MICROSECONDS = 10000000 };
    uint64_t key = crowd_key_of(catalog, failure);
    if (key && key == oom.crowd_key && failure->profile.time < oom.crowd_until)
        return true;
    oom.crowd_key = key;
    oom.crowd_until = failure->profile.time + CROWD_MICROSECONDS;
    return false;
}

static size_t slot_of(uint64_t ordinal)
{
    return ordinal == 1 ? REPORT_FIRST : REPORT_LATEST;
}

static void submit_failure(const struct model *model, const struct failure *failure, bool print)
{
    struct report_file report = {0};
    struct report value = report_of_failure(&recorder.identity, model->catalog, failure);
    report_append(&report.full, &value);
    if (print && !was_printed(failure)) {
        if (!joins_crowd(model->catalog, failure)) {
            report_brief(&report.brief, &value);
            report_line(&report.line, &value);
            report_verdict(&report.verdict, &value);
        }
        oom.printed_until = failure->profile.time + 1;
    }
    report_free(&value);
    oom.next_quiet_save = now_ns() + QUIET_SAVE_PERIOD;
    reports_submit(report, slot_of(failure->ordinal));
}

static void render(const struct model *model, const struct failure *failure, bool print)
{
    submit_failure(model, failure, print);
    oom.last_rendered = failure->ordinal;
    oom.is_provisional[slot_of(failure->ordinal)] = false;
}

/* Saves an open failure as if it were final, since a kill would leave no time to do so later. */
static void render_provisional(const struct model *model, struct failure failure, uint64_t ordinal,
                               bool print)
{
    failure.ordinal = ordinal;
    if (print)
        follow_sequel(&failure);
    submit_failure(model, &failure, print);
    oom.is_provisional[slot_of(ordinal)] = true;
}

/* Takes back what was saved of failures that their callers then got past. */
static void withdraw(const struct model *model)
{
    for (size_t slot = REPORT_FIRST; slot <= REPORT_LATEST; slot++) {
        if (oom.is_provisional[slot] && model->failure_count > slot)
            render(model, slot == REPORT_FIRST ? model->first_failure : model->last_failure, false);
        else if (oom.is_provisional[slot])
            reports_submit((struct report_file){.is_withdrawn = true}, slot);
        oom.is_provisional[slot] = false;
    }
}

static void hold_back(void)
{
    oom.held_until = now_ns() + (oom.walk == WALK_BEGAN ? WALK_WAIT : ERROR_WAIT);
}

static void print_held(const struct model *model)
{
    if (oom.held_until)
        render(model, model->last_failure, true);
    oom.held_until = 0;
}

/* Returns whether the failure is reported at once. */
static bool report_final(const struct model *model)
{
    uint64_t now = now_ns();
    if (now < oom.quiet_until)
        return false;
    oom.print_debt = max_u64(oom.print_debt, now) + PRINT_PERIOD;
    if (oom.print_debt > now + (PRINT_BURST - 1) * PRINT_PERIOD)
        oom.quiet_until = oom.print_debt - (PRINT_BURST - 1) * PRINT_PERIOD;
    if (!oom.last_rendered && model->first_failure != model->last_failure)
        render(model, model->first_failure, true);
    bool awaits_walk = model->last_failure->flags & FLAG_TENSOR &&
                       (oom.walk == WALK_AWAITED || oom.walk == WALK_BEGAN);
    render(model, model->last_failure, !awaits_walk);
    if (awaits_walk)
        hold_back();
    return true;
}

void reporter_before_event(const struct model *model, const struct event *event)
{
    if (event->kind == EVENT_FAILURE)
        print_held(model);
    else if (event->kind == EVENT_WALK && event->address != WALK_OF_DUMP)
        oom.walk = event->outcome;
}

bool reporter_after_event(const struct model *model, const struct event *event)
{
    if (model->failure_count != oom.failures_seen)
        follow_sequel(model->last_failure);
    if (sequel.until && shows_going_on(model, event))
        end_sequel();
    sequel.allocations_seen = model->allocations_since_failure;
    bool is_reported = model->failure_count != oom.failures_seen && report_final(model);
    oom.failures_seen = model->failure_count;
    if (event->kind != EVENT_WALK || event->address != WALK_OF_LAST_FAILURE || !model->last_failure)
        return is_reported;
    if (oom.walk == WALK_BEGAN) {
        if (oom.held_until)
            hold_back();
        return is_reported;
    }
    if (walk_follows_first_failure(model))
        render(model, model->first_failure, false);
    render(model, model->last_failure, oom.held_until);
    oom.held_until = 0;
    return true;
}

bool reporter_is_holding_back(const struct model *model)
{
    return model->open_failures || oom.held_until;
}

/* The position that a request waits for, if the model has reached it; or 0. */
static uint64_t take_due(const struct request *request, uint64_t position)
{
    uint64_t wanted = request->position;
    return wanted > request->served && wanted <= position ? wanted : 0;
}

bool reporter_follow_failures(const struct model *model, bool is_awaited)
{
    uint64_t ordinal;
    const struct failure *open = failure_in_doubt(model, &ordinal), *last = model->last_failure;
    bool is_ending = model->exited || (is_awaited && oom.ending);
    if (sequel.until && now_ns() >= sequel.until)
        end_sequel();
    if (oom.held_until && (is_ending || now_ns() >= oom.held_until))
        print_held(model);
    if (open) {
        if (is_awaited)
            render_provisional(model, *open, ordinal, is_ending);
        return is_awaited;
    }
    bool was_provisional = oom.is_provisional[REPORT_FIRST] || oom.is_provisional[REPORT_LATEST];
    withdraw(model);
    if (last && is_ending && !was_printed(last))
        render(model, last, true);
    else if (last && oom.last_rendered != last->ordinal &&
             (is_awaited || now_ns() >= oom.next_quiet_save))
        render(model, last, false);
    return was_provisional;
}

struct due_reports reporter_due(uint64_t position)
{
    return (struct due_reports){take_due(&oom.failure, position), take_due(&oom.moment, position)};
}

void reporter_serve(const struct model *model, struct due_reports due)
{
    if (due.moment) {
        render_moment(model);
        oom.moment.served = due.moment;
    }
    if (due.failure)
        oom.failure.served = due.failure;
    wake(&reports_progress);
}

static bool is_served(const struct request *request, uint64_t position)
{
    return request->served >= position && reports_are_saved();
}

bool reporter_await(enum report_subject subject, uint64_t position, uint64_t deadline)
{
    struct request *request = subject == OF_FAILURE ? &oom.failure : &oom.moment;
    for (uint64_t last = request->position;
         last < position && !atomic_compare_exchange_weak(&request->position, &last, position);)
        continue;
    wake(&queue.filled);
    wait_until(&reports_progress, is_served(request, position), deadline);
    return position && is_served(request, position);
}

bool reporter_is_behind(void)
{
    return !is_served(&oom.failure, oom.failure.position);
}

bool reporter_is_quiet(uint64_t now)
{
    return now < oom.quiet_until;
}

void reporter_expect_failure(void)
{
    oom.has_failed = true;
}

void reporter_start_afresh(void)
{
    oom.print_debt = oom.quiet_until = 0;
}

void reporter_print_last(uint64_t deadline)
{
    if (!oom.has_failed)
        return;
    oom.ending = true;
    oom.failure.served = 0;
    if (!reporter_await(OF_FAILURE, queue.head, deadline))
        reports_print_unsaved();
    oom.ending = false; /* a job may survive a signal */
}

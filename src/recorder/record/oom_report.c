#include "recorder/record/oom_report.h"

#include "core/report/report.h"
#include "recorder/record/threads.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/writer.h"

#define FACTS_WAIT MILLISECONDS(1000)
#define REPORT_WAIT MILLISECONDS(2000)
#define QUIET_SAVE_PERIOD MILLISECONDS(1000)
#define PRINT_PERIOD MILLISECONDS(600000)

enum { PRINT_BURST = 3, STACKS_AWAITED = 64 };

/* A thread waits for a report, which is due once the model has reached a position of the queue. */
struct request {
    _Atomic uint64_t position, served;
};

static struct {
    struct request moment, failure;
    _Atomic bool has_failed, ending, timed_out;
    _Atomic uint64_t quiet_until; /* no failure is printed before this, since too many have been */
    _Atomic uint64_t next_quiet_wait;
    _Atomic uint32_t failed_stacks[STACKS_AWAITED];
    /* The model's thread's own. */
    uint64_t print_debt, last_rendered, next_quiet_save;
    uint64_t printed_until;                 /* one more than the time of the last failure printed */
    bool is_provisional[REPORT_LATEST + 1]; /* the file tells of a failure that was still open */
} oom;

static void render_moment(const struct model *model)
{
    struct report_file report = {0};
    struct short_text moment = format_short("at %s s", SECONDS(model->time));
    devices_each (device, model) {
        CLEANUP(profile_free) struct profile profile;
        profile_take(&profile, model, device, NULL);
        CLEANUP(report_free)
        struct report value =
            report_of_moment(&recorder.identity, model->catalog, &profile, NULL, moment.text);
        report_append(&report.full, &value);
    }
    reports_submit(report, REPORT_DUMP);
}

static bool was_printed(const struct failure *failure)
{
    return failure->profile.time < oom.printed_until;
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
        report_brief(&report.brief, &value);
        report_line(&report.line, &value);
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

bool oom_report_final(const struct model *model)
{
    uint64_t now = now_ns();
    if (now < oom.quiet_until)
        return false;
    oom.print_debt = max_u64(oom.print_debt, now) + PRINT_PERIOD;
    if (oom.print_debt > now + (PRINT_BURST - 1) * PRINT_PERIOD)
        oom.quiet_until = oom.print_debt - (PRINT_BURST - 1) * PRINT_PERIOD;
    if (!oom.last_rendered && model->first_failure != model->last_failure)
        render(model, model->first_failure, true);
    render(model, model->last_failure, true);
    return true;
}

/* The position that a request waits for, if the model has reached it; or 0. */
static uint64_t take_due(const struct request *request, uint64_t position)
{
    uint64_t wanted = request->position;
    return wanted > request->served && wanted <= position ? wanted : 0;
}

bool oom_follow_failures(const struct model *model, bool is_awaited)
{
    uint64_t ordinal;
    const struct failure *open = failure_in_doubt(model, &ordinal), *last = model->last_failure;
    bool is_ending = model->exited || (is_awaited && oom.ending);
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

struct due_reports oom_reports_due(uint64_t position)
{
    return (struct due_reports){take_due(&oom.failure, position), take_due(&oom.moment, position)};
}

void oom_serve_reports(const struct model *model, struct due_reports due)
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

static bool await_report(struct request *request, uint64_t position, uint64_t deadline)
{
    for (uint64_t last = request->position;
         last < position && !atomic_compare_exchange_weak(&request->position, &last, position);)
        continue;
    wake(&queue.filled);
    wait_until(&reports_progress, is_served(request, position), deadline);
    return position && is_served(request, position);
}

void oom_print_last(uint64_t deadline)
{
    if (!oom.has_failed)
        return;
    oom.ending = true;
    oom.failure.served = 0;
    if (!await_report(&oom.failure, queue.head, deadline))
        reports_print_unsaved();
    oom.ending = false; /* a job may survive a signal */
}

static uint64_t record_failure(const struct event *failure, uint64_t deadline)
{
    AUTO_FREE struct buffer answers = {0};
    struct device_identity device;
    uint64_t available, capacity;
    driver_memory(failure->device, &available, &capacity);
    if (driver_identify(failure->device, &device) && capacity == UNKNOWN)
        capacity = device.capacity;
    buffer_varint(&answers, capacity + 1);
    buffer_varint(&answers, available + 1);
    buffer_varint(&answers, recorder.identity.pid);
    bool is_asked = settings_allow(PART_NVML) && neighbours_ask(&device, deadline);
    background_catch_up(deadline);
    if (is_asked)
        neighbours_await(&answers, deadline);
    return record_with(*failure, &answers);
}

static bool fails_for_the_first_time(uint32_t stack)
{
    for (size_t i = 0; i < STACKS_AWAITED; i++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&oom.failed_stacks[i], &found, stack + 1))
            return true;
        if (found == stack + 1)
            break;
    }
    return false;
}

/* A failure that is not printed may still be the one that ends the job, above all at a new site.
 * A library that keeps getting past its failures is held up no more than once a second. */
static bool is_worth_waiting_for(const struct event *failure, uint64_t now)
{
    bool is_quiet = now < oom.quiet_until || failure->flags & FLAG_PENDING;
    if (!fails_for_the_first_time(failure->stack) && is_quiet && now < oom.next_quiet_wait)
        return false;
    oom.next_quiet_wait = now + QUIET_SAVE_PERIOD;
    return true;
}

static void await_failure(uint64_t position, uint64_t start)
{
    bool still_behind = oom.timed_out && !is_served(&oom.failure, oom.failure.position);
    oom.timed_out = !await_report(&oom.failure, position,
                                  start + (still_behind ? REPORT_WAIT / 20 : REPORT_WAIT));
}

static void await_final_failure(uint64_t position, uint64_t start)
{
    await_failure(position, start);
    if (oom.timed_out && !reports_print_unsaved())
        say_once("CUDA ran out of memory, and the report is not ready; try: cutrace report %s",
                 recorder.folder);
    say_flush();
}

struct failed_call {
    struct event failure;
    uint64_t returned_at;
};

static void record_and_wait(void *argument)
{
    struct failed_call *call = argument;
    const struct event *failure = &call->failure;
    uint64_t start = now_ns();
    oom.has_failed = true;
    if (failure->flags & FLAG_PENDING)
        record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_FAILED});
    /* Even a failure that is not printed needs its names, to tell whether it is final. */
    uint64_t position = record_failure(failure, start + FACTS_WAIT);
    /* Whatever becomes of its report, and however many there are, no kill loses a failure. */
    writer_flush(start + REPORT_WAIT);
    bool is_awaited = is_worth_waiting_for(failure, start);
    if (failure->flags & FLAG_PENDING) {
        if (is_awaited)
            await_failure(position, start);
        if (is_awaited && oom.timed_out) { /* unsaved, it would be lost in a kill */
            oom_print_last(now_ns() + REPORT_WAIT / 20);
            say_flush();
        }
        call->returned_at =
            record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_RETURNED});
    } else if (is_awaited) {
        await_final_failure(position, start);
    }
}

static void record_raised(void *context UNUSED)
{
    uint64_t start = now_ns();
    uint64_t position = record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_RAISED});
    if (start >= oom.quiet_until)
        await_final_failure(position, start);
}

void oom_raised(void)
{
    recorder_guard(record_raised, NULL);
}

uint64_t oom_record(struct event failure)
{
    struct failed_call call = {failure, 0};
    recorder_guard(record_and_wait, &call);
    return call.returned_at;
}

static void await_dump(void *context UNUSED)
{
    uint64_t start = now_ns();
    background_catch_up(start + FACTS_WAIT);
    uint64_t position = record((struct event){.kind = EVENT_STEP}); /* of no steps: only a time */
    await_report(&oom.moment, position, start + REPORT_WAIT);
    say_flush();
}

void dump_now(void)
{
    recorder_guard(await_dump, NULL);
}

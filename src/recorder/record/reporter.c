#include "recorder/record/reporter.h"

#include "base/units.h"
#include "core/report/brief.h"
#include "core/report/report.h"
#include "recorder/capture/driver.h"
#include "recorder/record/crash.h"
#include "recorder/record/background.h"
#include "recorder/record/neighbours.h"
#include "recorder/shared/queue.h"
#include "recorder/shared/state.h"
#include "recorder/shared/printer.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/store.h"
#include "recorder/writer/writer.h"

#include <pthread.h>
#include <stdio.h>

#define HELPER_WAIT MILLISECONDS(1000)
#define REPORT_WAIT MILLISECONDS(2000)
#define QUIET_SAVE_PERIOD MILLISECONDS(1000)
#define PRINT_PERIOD MILLISECONDS(600000)
#define UNSAVED(reason) "cutrace: the report could not be saved (" reason "), so here it is:\n\n"

enum { PRINT_BURST = 3, STACKS_AWAITED = 64 };

/* A thread wants a report, once the model has reached a position of the queue. */
struct request {
    _Atomic uint64_t position, served;
};

struct report {
    struct buffer brief; /* empty if it is not to be printed, or has been */
    struct buffer line;  /* the same in one line, for when another process prints in full */
    struct buffer full;
    bool is_withdrawn; /* its file is to be removed */
};

/* The first report is kept; each later one replaces the one before. */
enum { FIRST, LATEST, ON_REQUEST, SAVING, SLOTS };

static const char *const suffixes[] = {
    [FIRST] = ".oom.txt", [LATEST] = ".last-oom.txt", [ON_REQUEST] = ".dump.txt"};

static struct {
    pthread_mutex_t lock; /* for the reports */
    struct report reports[SLOTS];
    _Atomic uint64_t published, saved;
    struct request moment, failure;
    _Atomic bool has_failed, ending;
    _Atomic uint64_t next_quiet_wait;
    _Atomic uint32_t failed_stacks[STACKS_AWAITED];
    _Atomic uint64_t quiet_until;
    _Atomic bool timed_out;
    struct wakeup progress;
    /* The model's thread's own. */
    uint64_t print_debt, last_rendered, next_quiet_save;
    uint64_t printed_until;    /* one more than the time of the last failure printed */
    bool in_doubt[LATEST + 1]; /* the slot's file tells of a failure that was still open */
} dump = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void report_free(struct report *report)
{
    vec_free(&report->brief);
    vec_free(&report->line);
    vec_free(&report->full);
}

static void publish(struct report report, size_t slot)
{
    pthread_mutex_lock(&dump.lock);
    struct report unsaved = dump.reports[slot];
    if (!report.brief.count && !report.is_withdrawn) { /* what was to be printed still is */
        report.brief = unsaved.brief;
        report.line = unsaved.line;
        vec_free(&unsaved.full);
    } else {
        report_free(&unsaved);
    }
    dump.reports[slot] = report;
    dump.published++;
    pthread_mutex_unlock(&dump.lock);
    writer_nudge();
}

static void render_moment(const struct model *model)
{
    struct report report = {0};
    struct subject subject = {&recorder.identity, model->catalog};
    char moment[48];
    snprintf(moment, sizeof moment, "at %s s", SECONDS(model->time));
    devices_each (device, model) {
        struct profile profile;
        profile_take(&profile, model, device, NULL);
        buffer_printf(&report.full, "%s", report.full.count ? "\n" : "");
        report_profile(&report.full, &subject, &profile, NULL, moment);
        profile_free(&profile);
    }
    publish(report, ON_REQUEST);
}

static bool was_printed(const struct failure *failure)
{
    return failure->profile.time < dump.printed_until;
}

static size_t slot_of(uint64_t ordinal)
{
    return ordinal == 1 ? FIRST : LATEST;
}

static void publish_failure(const struct model *model, const struct failure *failure, bool print)
{
    struct report report = {0};
    struct subject subject = {&recorder.identity, model->catalog};
    report_failure(&report.full, &subject, failure);
    if (print && !was_printed(failure)) {
        report_brief(&report.brief, &subject, failure);
        report_line(&report.line, &subject, failure);
        dump.printed_until = failure->profile.time + 1;
    }
    dump.next_quiet_save = now_ns() + QUIET_SAVE_PERIOD;
    publish(report, slot_of(failure->ordinal));
}

static void render(const struct model *model, const struct failure *failure, bool print)
{
    publish_failure(model, failure, print);
    dump.last_rendered = failure->ordinal;
    dump.in_doubt[slot_of(failure->ordinal)] = false;
}

/* Saves an open failure as if it were final, since a kill would leave no time to do so later. */
static void render_in_doubt(const struct model *model, struct failure failure, uint64_t ordinal,
                            bool print)
{
    failure.ordinal = ordinal;
    publish_failure(model, &failure, print);
    dump.in_doubt[slot_of(ordinal)] = true;
}

/* Takes back what was saved of failures that their callers then got past. */
static void withdraw(const struct model *model)
{
    for (size_t slot = FIRST; slot <= LATEST; slot++) {
        if (dump.in_doubt[slot] && model->failure_count > slot)
            render(model, slot == FIRST ? model->first_failure : model->last_failure, false);
        else if (dump.in_doubt[slot])
            publish((struct report){.is_withdrawn = true}, slot);
        dump.in_doubt[slot] = false;
    }
}

bool dump_publish(const struct model *model)
{
    uint64_t now = now_ns();
    if (now < dump.quiet_until)
        return false;
    dump.print_debt = max_u64(dump.print_debt, now) + PRINT_PERIOD;
    if (dump.print_debt > now + (PRINT_BURST - 1) * PRINT_PERIOD)
        dump.quiet_until = dump.print_debt - (PRINT_BURST - 1) * PRINT_PERIOD;
    if (!dump.last_rendered && model->first_failure != model->last_failure)
        render(model, model->first_failure, true);
    render(model, model->last_failure, true);
    return true;
}

/* The position to mark as served, or 0. */
static uint64_t take_due(const struct request *request, uint64_t position)
{
    uint64_t wanted = request->position;
    return wanted > request->served && wanted <= position ? wanted : 0;
}

/* Returns whether a failure came into doubt, or out of it. */
static bool follow_failures(const struct model *model, bool is_awaited)
{
    uint64_t ordinal;
    const struct failure *open = failure_in_doubt(model, &ordinal), *last = model->last_failure;
    bool is_ending = model->exited || (is_awaited && dump.ending);
    if (open) {
        if (is_awaited)
            render_in_doubt(model, *open, ordinal, is_ending);
        return is_awaited;
    }
    bool was_in_doubt = dump.in_doubt[FIRST] || dump.in_doubt[LATEST];
    withdraw(model);
    if (last && is_ending && !was_printed(last))
        render(model, last, true);
    else if (last && dump.last_rendered != last->ordinal &&
             (is_awaited || now_ns() >= dump.next_quiet_save))
        render(model, last, false);
    return was_in_doubt;
}

void dump_follow(const struct model *model, uint64_t position, void (*flush)(void))
{
    uint64_t failure = take_due(&dump.failure, position), moment = take_due(&dump.moment, position);
    if (follow_failures(model, failure))
        flush();
    if (!model->open_failures)
        crash_stop_watching(position);
    if (moment) {
        render_moment(model);
        dump.moment.served = moment;
    }
    if (failure)
        dump.failure.served = failure;
    wake(&dump.progress);
}

static void save(size_t slot)
{
    struct report *report = &dump.reports[SAVING];
    pthread_mutex_lock(&dump.lock);
    *report = dump.reports[slot];
    dump.reports[slot] = (struct report){0};
    pthread_mutex_unlock(&dump.lock);
    if (report->is_withdrawn)
        store_remove_beside(suffixes[slot]);
    if (!report->full.count)
        return;

    struct buffer path = {0};
    int error = store_save_beside(suffixes[slot], &report->full, &path);
    bool speaks_for_node = !error && report->line.count &&
                           spokesman_claim(recorder.settings.folder, &recorder.identity);
    pthread_mutex_lock(&dump.lock);
    struct buffer text = report->brief;
    report->brief = (struct buffer){0};
    pthread_mutex_unlock(&dump.lock);
    if (error && (text.count || slot == ON_REQUEST)) {
        buffer_printf(&text, UNSAVED("%s"), store_reason(error));
        buffer_append(&text, report->full.items, report->full.count);
    } else if (text.count && speaks_for_node) {
        report_whereabouts(&text, buffer_string(&path), recorder.settings.folder);
    } else if (text.count) {
        text.count = 0;
        buffer_append(&text, report->line.items, report->line.count);
        report_line_end(&text, buffer_string(&path));
    }
    say_text(text.items, text.count);
    vec_free(&text);
    vec_free(&path);
    vec_free(&report->line);
    vec_free(&report->full);
}

void dump_save(void)
{
    uint64_t published = dump.published;
    if (published == dump.saved)
        return;
    save(FIRST);
    save(LATEST);
    save(ON_REQUEST);
    dump.saved = published;
    wake(&dump.progress);
}

bool dump_rescue(void)
{
    static const size_t oldest_first[] = {SAVING, FIRST, LATEST};
    static const char hung[] = UNSAVED("the disk does not answer");
    /* A signal handler may have interrupted the lock's holder. */
    uint64_t deadline = now_ns() + MILLISECONDS(100);
    while (pthread_mutex_trylock(&dump.lock) != 0) {
        if (now_ns() >= deadline)
            return false;
        sleep_until(&dump.progress, dump.progress.count, now_ns() + MILLISECONDS(1));
    }
    bool printed = false;
    for (size_t i = 0; i < COUNT_OF(oldest_first); i++) {
        struct report *report = &dump.reports[oldest_first[i]];
        if (!report->brief.count)
            continue;
        say_text(report->brief.items, report->brief.count);
        say_text(hung, sizeof hung - 1);
        say_text(report->full.items, report->full.count);
        report->brief.count = 0;
        printed = true;
    }
    pthread_mutex_unlock(&dump.lock);
    return printed;
}

static uint64_t record_failure(const struct event *failure, uint64_t deadline)
{
    struct buffer answers = {0};
    struct device_identity device;
    uint64_t available, capacity;
    driver_memory(failure->device, &available, &capacity);
    if (driver_identify(failure->device, &device) && capacity == UNKNOWN)
        capacity = device.capacity;
    buffer_varint(&answers, capacity + 1);
    buffer_varint(&answers, available + 1);
    buffer_varint(&answers, recorder.identity.pid);
    bool is_asked = settings_allow(PART_NVML) && neighbours_ask(&device, deadline);
    helper_catch_up(deadline);
    if (is_asked)
        neighbours_await(&answers, deadline);
    uint64_t position = record_with(*failure, &answers);
    vec_free(&answers);
    return position;
}

static bool is_served(const struct request *request, uint64_t position)
{
    return request->served >= position && dump.saved == dump.published;
}

static bool await_report(struct request *request, uint64_t position, uint64_t deadline)
{
    for (uint64_t last = request->position;
         last < position && !atomic_compare_exchange_weak(&request->position, &last, position);)
        continue;
    wake(&queue.filled);
    wait_until(&dump.progress, is_served(request, position), deadline);
    return position && is_served(request, position);
}

static bool fails_for_the_first_time(uint32_t stack)
{
    for (size_t i = 0; i < STACKS_AWAITED; i++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&dump.failed_stacks[i], &found, stack + 1))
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
    bool is_quiet = now < dump.quiet_until || failure->flags & FLAG_PENDING;
    if (!fails_for_the_first_time(failure->stack) && is_quiet && now < dump.next_quiet_wait)
        return false;
    dump.next_quiet_wait = now + QUIET_SAVE_PERIOD;
    return true;
}

static void await_failure(uint64_t position, uint64_t start)
{
    bool still_behind = dump.timed_out && !is_served(&dump.failure, dump.failure.position);
    dump.timed_out = !await_report(&dump.failure, position,
                                   start + (still_behind ? REPORT_WAIT / 20 : REPORT_WAIT));
}

static void await_final_failure(uint64_t position, uint64_t start)
{
    await_failure(position, start);
    if (dump.timed_out && !dump_rescue())
        say_once("CUDA ran out of memory, and the report is not ready; try: cutrace report %s",
                 recorder.settings.folder);
    say_flush();
}

static void fail(void *argument)
{
    const struct event *failure = argument;
    uint64_t start = now_ns();
    dump.has_failed = true;
    if (failure->flags & FLAG_PENDING)
        record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_FAILED});
    /* Even a failure that is not printed needs its names, to tell whether it is final. */
    uint64_t position = record_failure(failure, start + HELPER_WAIT);
    /* Whatever becomes of its report, and however many there are, no kill loses a failure. */
    writer_flush(start + REPORT_WAIT);
    bool waits = is_worth_waiting_for(failure, start);
    if (failure->flags & FLAG_PENDING) {
        if (waits)
            await_failure(position, start);
        if (waits && dump.timed_out) { /* unsaved, it would be lost in a kill */
            dump_last_failure(now_ns() + REPORT_WAIT / 20);
            say_flush();
        }
        crash_watch(record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_RETURNED}));
    } else if (waits) {
        await_final_failure(position, start);
    }
}

static void settle(void *unused)
{
    (void)unused;
    uint64_t start = now_ns();
    uint64_t position = record((struct event){.kind = EVENT_OUTCOME, .outcome = OUTCOME_RAISED});
    if (start >= dump.quiet_until)
        await_final_failure(position, start);
}

void dump_raised(void)
{
    recorder_guard(settle, NULL);
}

void dump_last_failure(uint64_t deadline)
{
    if (!dump.has_failed)
        return;
    dump.ending = true;
    dump.failure.served = 0;
    if (!await_report(&dump.failure, queue.head, deadline))
        dump_rescue();
    dump.ending = false; /* a job may survive a signal */
}

void dump_failure(struct event failure)
{
    recorder_guard(fail, &failure);
}

static void ask_for_moment(void *unused)
{
    (void)unused;
    uint64_t start = now_ns();
    helper_catch_up(start + HELPER_WAIT);
    uint64_t position = record((struct event){.kind = EVENT_STEP}); /* of no steps: only a time */
    await_report(&dump.moment, position, start + REPORT_WAIT);
    say_flush();
}

void dump_now(void)
{
    recorder_guard(ask_for_moment, NULL);
}

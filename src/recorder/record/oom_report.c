#include "recorder/record/oom_report.h"

#include "recorder/record/crash.h"
#include "recorder/record/reporter.h"
#include "recorder/record/threads.h"
#include "recorder/record/walks.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/record.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/cells.h"
#include "recorder/stacks/stacks.h"
#include "recorder/writer/reports.h"
#include "recorder/writer/writer.h"

#define FACTS_WAIT MILLISECONDS(1000)
#define REPORT_WAIT MILLISECONDS(2000)

enum { STACKS_AWAITED = 64 };

static struct {
    _Atomic bool timed_out;
    _Atomic uint64_t next_quiet_wait;
    _Atomic uint32_t failed_stacks[STACKS_AWAITED];
    _Atomic uint32_t cell; /* of the last failure */
    _Atomic bool cell_has_failure;
} oom;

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
    if (failure->flags & FLAG_TENSOR)
        walks_announce();
    uint64_t position = record_with(*failure, &answers);
    if (failure->flags & FLAG_TENSOR) /* C++ code that does not catch the error aborts */
        crash_watch(position);
    return position;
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
    bool is_quiet = reporter_is_quiet(now) || failure->flags & FLAG_PENDING;
    if (!fails_for_the_first_time(failure->stack) && is_quiet && now < oom.next_quiet_wait)
        return false;
    oom.next_quiet_wait = now + QUIET_SAVE_PERIOD;
    return true;
}

static void await_failure(uint64_t position, uint64_t start)
{
    bool still_behind = oom.timed_out && reporter_is_behind();
    oom.timed_out = !reporter_await(OF_FAILURE, position,
                                    start + (still_behind ? REPORT_WAIT / 20 : REPORT_WAIT));
}

static void await_final_failure(uint64_t position, uint64_t start)
{
    await_failure(position, start);
    if (oom.timed_out && !reports_print_unsaved())
        SAY_FIRST_TIME(say_of_failure(
            "CUDA ran out of memory, and the report is not ready; try: cutrace report %s",
            recorder.folder));
    say_flush();
}

struct failed_call {
    struct event failure;
    uint64_t returned_at;
};

/* Returns a count that goes up with each cell, or 0 outside a notebook. */
static uint32_t update_cells(void)
{
    uint32_t latest = 0;
    if (cells_are_seen())
        stacks_run_locked(cells_record_numbers, &latest);
    return latest;
}

/* The limits on printing and on walks are against a loop that catches errors. Someone who runs
 * another cell wants to know why that one fails. */
static void notice_cell(void)
{
    uint32_t cell = update_cells();
    oom.cell_has_failure = true;
    if (atomic_exchange(&oom.cell, cell) == cell)
        return;
    reporter_start_afresh();
    walks_start_afresh();
}

static void record_and_wait(void *argument)
{
    struct failed_call *call = argument;
    const struct event *failure = &call->failure;
    uint64_t start = now_ns();
    reporter_expect_failure();
    notice_cell();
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
            reporter_print_last(now_ns() + REPORT_WAIT / 20);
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
    crash_watch(position);
    if (!reporter_is_quiet(start))
        await_final_failure(position, start);
}

void oom_raised(void)
{
    recorder_guard(record_raised, NULL);
}

static void walk_and_wait(void *context UNUSED)
{
    uint64_t position = walks_follow_failure();
    if (position)
        await_final_failure(position, now_ns());
}

void oom_reached_python(void)
{
    recorder_guard(walk_and_wait, NULL);
}

uint64_t oom_record(struct event failure)
{
    struct failed_call call = {failure, 0};
    recorder_guard(record_and_wait, &call);
    return call.returned_at;
}

void oom_end_cell(bool has_failed)
{
    update_cells();
    if (atomic_exchange(&oom.cell_has_failure, false) && has_failed)
        reporter_print_last(now_ns() + REPORT_WAIT);
}

static void await_trace(void *context UNUSED)
{
    update_cells();
    background_catch_up(now_ns() + FACTS_WAIT);
    writer_flush(now_ns() + REPORT_WAIT);
}

void trace_update_now(void)
{
    recorder_guard(await_trace, NULL);
}

static void await_dump(void *context UNUSED)
{
    uint64_t start = now_ns();
    update_cells();
    background_catch_up(start + FACTS_WAIT);
    uint64_t time_left = minus_or_zero(start + REPORT_WAIT, now_ns());
    walks_precede_dump();
    uint64_t position = record((struct event){.kind = EVENT_STEP}); /* of no steps: only a time */
    reporter_await(OF_MOMENT, position, now_ns() + time_left);
    say_flush();
}

void dump_now(void)
{
    recorder_guard(await_dump, NULL);
}

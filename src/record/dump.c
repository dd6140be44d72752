#include "record/dump.h"

#include "base/units.h"
#include "capture/driver.h"
#include "record/helper.h"
#include "record/queue.h"
#include "record/recorder.h"
#include "record/say.h"
#include "record/store.h"
#include "record/writer.h"
#include "text/report.h"

#include <pthread.h>

#define HELPER_WAIT MILLISECONDS(1000)
#define REPORT_WAIT MILLISECONDS(2000)
#define QUIET_SAVE_PERIOD MILLISECONDS(1000)
#define PRINT_PERIOD MILLISECONDS(600000)

enum { PRINT_BURST = 3 };

struct report {
    struct buffer brief; /* empty if it is not to be printed, or has been */
    struct buffer full;
};

/* The first report is kept; each later one replaces the one before. */
enum { FIRST, LATEST, SAVING, SLOTS };

static const char *const suffixes[] = {[FIRST] = ".oom.txt", [LATEST] = ".last-oom.txt"};

static struct {
    pthread_mutex_t lock; /* for the reports */
    struct report reports[SLOTS];
    _Atomic uint64_t position, published, saved;
    _Atomic uint64_t quiet_until;
    _Atomic bool timed_out;
    struct wakeup progress;
    /* The model's thread's own. */
    uint64_t print_debt, last_rendered, last_printed, next_quiet_save;
} dump = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void report_free(struct report *report)
{
    vec_free(&report->brief);
    vec_free(&report->full);
}

static void render(const struct model *model, const struct failure *failure, bool print)
{
    struct report report = {0};
    struct subject subject = {&recorder.identity, model->catalog};
    report_failure(&report.full, &subject, failure);
    if (print) {
        report_brief(&report.brief, &subject, failure);
        dump.last_printed = failure->ordinal;
    }
    dump.last_rendered = failure->ordinal;
    dump.next_quiet_save = now_ns() + QUIET_SAVE_PERIOD;

    pthread_mutex_lock(&dump.lock);
    struct report *slot = &dump.reports[failure->ordinal == 1 ? FIRST : LATEST];
    report_free(slot);
    *slot = report;
    dump.published++;
    pthread_mutex_unlock(&dump.lock);
    writer_nudge();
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

void dump_follow(const struct model *model, uint64_t position)
{
    if (model->exited && dump.last_printed != model->failure_count)
        render(model, model->last_failure, true);
    else if (dump.last_rendered != model->failure_count && now_ns() >= dump.next_quiet_save)
        render(model, model->last_failure, false);
    dump.position = position;
    wake(&dump.progress);
}

static struct buffer take_brief(struct report *report)
{
    struct buffer brief = report->brief;
    report->brief = (struct buffer){0};
    return brief;
}

static void append_unsaved(struct buffer *text, const char *reason, const struct buffer *full)
{
    buffer_printf(text, "cutrace: the report could not be saved (%s), so here it is:\n\n", reason);
    buffer_append(text, full->items, full->count);
}

static void save(size_t slot)
{
    struct report *report = &dump.reports[SAVING];
    pthread_mutex_lock(&dump.lock);
    *report = dump.reports[slot];
    dump.reports[slot] = (struct report){0};
    pthread_mutex_unlock(&dump.lock);
    if (!report->full.count)
        return;

    struct buffer path = {0};
    int error = store_save_beside(suffixes[slot], &report->full, &path);
    pthread_mutex_lock(&dump.lock);
    struct buffer text = take_brief(report);
    pthread_mutex_unlock(&dump.lock);
    if (text.count && error)
        append_unsaved(&text, strerror(-error), &report->full);
    else if (text.count)
        report_whereabouts(&text, buffer_string(&path), recorder.settings.folder);
    say_text(text.items, text.count);
    vec_free(&text);
    vec_free(&path);
    vec_free(&report->full);
}

void dump_save(void)
{
    uint64_t published = dump.published;
    if (published == dump.saved)
        return;
    save(FIRST);
    save(LATEST);
    dump.saved = published;
    wake(&dump.progress);
}

bool dump_rescue(void)
{
    static const size_t oldest_first[] = {SAVING, FIRST, LATEST};
    struct buffer text = {0};
    pthread_mutex_lock(&dump.lock);
    for (size_t i = 0; i < SLOTS; i++) {
        struct report *report = &dump.reports[oldest_first[i]];
        struct buffer brief = take_brief(report);
        buffer_append(&text, brief.items, brief.count);
        if (brief.count)
            append_unsaved(&text, "the disk does not answer", &report->full);
        vec_free(&brief);
    }
    pthread_mutex_unlock(&dump.lock);
    bool printed = text.count;
    say_text(text.items, text.count);
    vec_free(&text);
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
    struct process_query query = {device.uuid, &answers};
    helper_catch_up(settings_allow(PART_NVML) ? &query : NULL, deadline);
    uint64_t position = record_with(*failure, &answers);
    vec_free(&answers);
    return position;
}

static void fail(void *argument)
{
    const struct event *failure = argument;
    uint64_t start = now_ns();
    /* Even a failure that is not printed needs its names, to tell whether it is final. */
    uint64_t position = record_failure(failure, start + (dump.timed_out ? 0 : HELPER_WAIT));
    if (start < dump.quiet_until)
        return;
    uint64_t deadline = start + (dump.timed_out ? REPORT_WAIT / 20 : REPORT_WAIT);
    wake(&queue.filled);
    wait_until(&dump.progress, dump.position >= position && dump.saved == dump.published, deadline);
    if (position && dump.position >= position && dump.saved == dump.published)
        return;
    dump.timed_out = true;
    if (!dump_rescue())
        say_once("an allocation of %s failed on GPU %d, and its report is not ready; try: cutrace "
                 "report %s",
                 SIZE(failure->size), failure->device, recorder.settings.folder);
}

void dump_failure(struct event failure)
{
    recorder_guard(fail, &failure);
}

#include "recorder/writer/reports.h"

#include "base/host.h"
#include "core/report/report.h"
#include "recorder/capture/process.h"
#include "recorder/shared/printer.h"
#include "recorder/shared/queue.h"
#include "recorder/shared/state.h"
#include "recorder/stacks/cells.h"
#include "recorder/writer/store.h"
#include "recorder/writer/verdict.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#define CLAIM_LASTS MILLISECONDS(600000)
#define LOCK_WAIT MILLISECONDS(200)
#define UNSAVED(reason) "cutrace: the report could not be saved (" reason "), so here it is:\n\n"

/* One more slot holds the report that the writer is saving. */
enum { SAVING = REPORT_DUMP + 1, SLOTS };

static const char *const suffixes[] = {
    [REPORT_FIRST] = ".oom.txt", [REPORT_LATEST] = ".last-oom.txt", [REPORT_DUMP] = ".dump.txt"};

static struct {
    pthread_mutex_t lock; /* for the slots */
    struct report_file slots[SLOTS];
    _Atomic uint64_t submitted, saved;
} reports = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct wakeup reports_progress;

/* Of a job's processes on one node, the first to fail prints in full, and the others one line. It
 * claims that in a small hidden file beside the traces. Only one node uses the file, so its lock
 * need not work across a network. */
struct claim {
    uint64_t pid, time; /* nanoseconds since boot */
};

static int open_claim(const char *folder, const struct identity *identity)
{
    uint64_t node = hash_bytes(identity->host, strlen(identity->host), identity->pid_space);
    uint64_t key = hash_bytes(identity->job, strlen(identity->job), node);
    AUTO_FREE char *path = memory_printf("%s/.printed-%016" PRIx64, folder, key);
    return folder_open_private(path, O_RDWR | O_CREAT);
}

static bool take_lock(int fd)
{
    uint64_t deadline = now_ns() + LOCK_WAIT;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || now_ns() > deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECONDS(1)}, NULL);
    }
    return true;
}

/* Returns whether this process prints in full. Any error says yes. */
static bool claim_full_print(const char *folder, const struct identity *identity)
{
    /* The kernels of one Jupyter server are one job, but each has a reader of its own. */
    bool is_kernel = cells_are_seen() && identity->rank == UNKNOWN;
    int fd = process_may_have_siblings() && !is_kernel ? open_claim(folder, identity) : -1;
    if (fd < 0)
        return true;
    struct claim other = {0};
    if (take_lock(fd))
        file_read_at(fd, &other, sizeof other, 0);
    struct claim own = {identity->pid, clock_ns(CLOCK_BOOTTIME)};
    /* A claim from before this process belongs to an earlier run under the same name. */
    uint64_t born = host_ticks_to_ns(identity->process_start + 1);
    bool is_taken =
        other.pid != own.pid && other.time >= born && own.time - other.time < CLAIM_LASTS;
    if (!is_taken)
        file_write_at(fd, &own, sizeof own, 0);
    flock(fd, LOCK_UN); /* a forked child may share the descriptor */
    close(fd);
    return !is_taken;
}

void reports_submit(struct report_file report, size_t slot)
{
    ASSERT(slot < SAVING);
    pthread_mutex_lock(&reports.lock);
    struct report_file unsaved = reports.slots[slot];
    if (!report.brief.count && !report.is_withdrawn) { /* what was to be printed still is */
        report.brief = unsaved.brief;
        report.line = unsaved.line;
        report.verdict = unsaved.verdict;
    } else {
        vec_free(&unsaved.brief);
        vec_free(&unsaved.line);
        vec_free(&unsaved.verdict);
    }
    vec_free(&unsaved.full);
    reports.slots[slot] = report;
    reports.submitted++;
    pthread_mutex_unlock(&reports.lock);
    wake(&queue.for_writer);
}

void reports_review_verdict(void)
{
    reports.submitted++;
    wake(&queue.for_writer);
}

bool reports_are_saved(void)
{
    return reports.saved == reports.submitted;
}

static void save(size_t slot)
{
    struct report_file *report = &reports.slots[SAVING];
    pthread_mutex_lock(&reports.lock);
    *report = reports.slots[slot];
    reports.slots[slot] = (struct report_file){0};
    pthread_mutex_unlock(&reports.lock);
    if (report->is_withdrawn)
        store_remove_beside(suffixes[slot]);
    if (!report->full.count)
        return;

    AUTO_FREE struct buffer path = {0};
    int error = store_save_beside(suffixes[slot], &report->full, &path);
    bool prints_in_full =
        !error && report->line.count && claim_full_print(recorder.folder, &recorder.identity);
    pthread_mutex_lock(&reports.lock);
    AUTO_FREE struct buffer text = report->brief;
    report->brief = (struct buffer){0};
    pthread_mutex_unlock(&reports.lock);
    if (error && (text.count || slot == REPORT_DUMP)) {
        buffer_printf(&text, UNSAVED("%s"), store_reason(error));
        buffer_append(&text, report->full.items, report->full.count);
    } else if (text.count && prints_in_full) {
        report_whereabouts(&text, buffer_string(&path), recorder.folder);
        report_whereabouts(&report->verdict, buffer_string(&path), recorder.folder);
    } else if (text.count) {
        text.count = report->verdict.count = 0;
        buffer_append(&text, report->line.items, report->line.count);
        report_line_end(&text, buffer_string(&path));
    }
    if (text.count && slot != REPORT_DUMP)
        verdict_keep(&report->verdict);
    say_afresh(text.items, text.count);
    vec_free(&report->line);
    vec_free(&report->verdict);
    vec_free(&report->full);
}

void reports_save(void *context UNUSED)
{
    uint64_t submitted = reports.submitted;
    for (size_t slot = 0; submitted != reports.saved && slot < SAVING; slot++)
        save(slot);
    verdict_update_file();
    if (submitted == reports.saved)
        return;
    reports.saved = submitted;
    wake(&reports_progress);
}

bool reports_print_unsaved(void)
{
    static const size_t oldest_first[] = {SAVING, REPORT_FIRST, REPORT_LATEST};
    static const char hung[] = UNSAVED("the disk does not answer");
    if (!lock_in_time(&reports.lock))
        return false;
    bool printed = false;
    for (size_t i = 0; i < COUNT_OF(oldest_first); i++) {
        struct report_file *report = &reports.slots[oldest_first[i]];
        if (!report->brief.count)
            continue;
        verdict_keep(&report->verdict);
        say_afresh(report->brief.items, report->brief.count);
        say_text(hung, sizeof hung - 1);
        say_text(report->full.items, report->full.count);
        report->brief.count = 0;
        printed = true;
    }
    pthread_mutex_unlock(&reports.lock);
    return printed;
}

#include "exercise.h"

#include "base/host.h"
#include "tools/bundle/rewrite.h"
#include "tools/export/export.h"
#include "tools/html/page.h"
#include "tools/report/command.h"
#include "tools/report/json.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* With whole stacks for each allocation, and its default quarantine, ASan takes most of the time.
 */
__attribute__((visibility("default"))) const char *
__asan_default_options(void);            /* NOLINT: its name */
const char *__asan_default_options(void) /* NOLINT */
{
    return "malloc_context_size=4:quarantine_size_mb=32:allocator_release_to_os_interval_ms=-1";
}

static void require_printable(struct buffer *text)
{
    vec_each (byte, text)
        *byte = *byte == '\n' ? ' ' : *byte;
    char *printable = printable_copy(buffer_string(text));
    if (strlen(printable) != text->count)
        abort();
    free(printable);
    vec_free(text);
}

static void export(struct trace *trace, uint64_t choice)
{
    static exporter *const exporters[] = {export_csv, export_perfetto, export_snapshot};
    struct export_file file = {.stream = fopen("/dev/null", "w")};
    exporters[choice % COUNT_OF(exporters)](&file, trace, (struct window){0, END_OF_TRACE});
    fclose(file.stream);
    hash_clear(&file.pids);
}

static void read_whole(const struct member *member, uint64_t choice)
{
    struct trace trace;
    struct history history = {.stretches = 100};
    struct buffer problem = {0};
    struct process_report report = {0};
    if (!trace_load(&trace, member->path, &history) &&
        process_report_build(&report, &trace,
                             &(struct moment){choice % (AT_TIME + 1), trace.model.time / 2},
                             WITH_EVERY_REPORT | WITH_BLOCKS, &problem)) {
        json_t *process = json_process(&report, false);
        if (!json_is_boolean(json_object_get(process, "exact")))
            abort();
        json_decref(process);
        export(&trace, choice);
    }
    require_printable(&problem);
    process_report_free(&report);
    vec_free(&history.rows);
    trace_close(&trace);
}

static void rewrite(const struct member *member, uint64_t choice)
{
    struct scrubber scrubber = {.privacy = choice % 2 ? PRIVACY_HASHED : PRIVACY_REDACTED};
    struct packed_trace packed;
    rewrite_trace(
        &packed,
        &(struct rewrite_request){member->path, "host", "job", choice * 997 % 8192, choice % 9},
        &scrubber);
    vec_free(&packed.bytes);
    scrubber_free(&scrubber);
}

static void write_page(struct job *job, uint64_t choice)
{
    struct buffer complaints = {0};
    struct moment moment = {choice % (AT_TIME + 1), choice * 997};
    FILE *out = fopen("/dev/null", "w");
    page_write(out, job, &(struct page_options){PAGE_LEAST_BYTES, &moment, NULL}, &complaints);
    fclose(out);
    require_printable(&complaints);
}

static const char *file_with(const uint8_t *bytes, size_t size)
{
    static char path[32];
    static int fd;
    if (!*path) {
        fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    if (ftruncate(fd, (off_t)size) < 0 || file_write_at(fd, bytes, size, 0))
        abort();
    return path;
}

void exercise(const uint8_t *bytes, size_t size)
{
    struct job job;
    struct text text = {0};
    if (job_find(&job, &(struct job_request){.path = file_with(bytes, size), .rank = UNKNOWN},
                 &text.plain)) {
        text_job_report(&text, &job, NULL);
        read_whole(job_principal(&job), size);
        if (size % 8 == 0) /* these two are slow */
            rewrite(job_principal(&job), size / 8);
        if (size % 8 == 1)
            write_page(&job, size / 8);
    }
    require_printable(&text.plain);
    text_free(&text);
    job_free(&job);
    input_forget();
}

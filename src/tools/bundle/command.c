#include "tools/bundle/bundle.h"

#include "base/units.h"
#include "tools/common/load.h"
#include "tools/html/page.h"
#include "tools/output/file.h"
#include "tools/output/render.h"
#include "tools/report/command.h"
#include "tools/symbols/native.h"

/* Of the size, the page may take a quarter before it is deflated, which shrinks it by as much. */
enum { PAGE_PART = 4, TEXT_ROOM = 64 * 1024, ROW_ROOM = 24, ROWS_PASTED = 16 };

static uint64_t page_room(const struct bundle_options *options)
{
    return max_u64(PAGE_LEAST_BYTES, min_u64(options->most_bytes / PAGE_PART, PAGE_DEFAULT_BYTES));
}

static uint64_t trace_room(const struct bundle_options *options, const struct job *job)
{
    uint64_t rows = min_u64(job->members.count * ROW_ROOM, options->most_bytes / 16);
    return options->most_bytes - page_room(options) / 5 * 4 - TEXT_ROOM - rows;
}

static bool add_page(struct bundle *bundle, struct job *job, const struct bundle_options *options)
{
    struct buffer page = {0};
    AUTO_FREE struct buffer complaints = {0};
    FILE *stream = open_memstream((char **)&page.items, &page.count);
    if (!stream)
        memory_exhausted();
    progress_show("making the page", 0, 0);
    struct page_options limits = {.most_bytes = page_room(options), .progress = progress_show};
    bool written = page_write(stream, job, &limits, &complaints);
    if (ferror(stream) || fclose(stream))
        memory_exhausted();
    if (!written)
        print_error("cannot make the page: %s", buffer_string(&complaints));
    bundle_add(bundle, BUNDLE_PAGE, "the interactive page, for a browser", &page);
    return written;
}

static bool add_texts(struct bundle *bundle, struct job *job)
{
    CLEANUP(text_free) struct text text = {0}, alone = {0};
    struct buffer markdown = {0};
    bool made = text_job_report(&text, job, NULL) == EXIT_DONE;
    if (made && job->members.count > ROWS_PASTED) {
        struct job principal = {.members = {(struct member *)job_principal(job), 1, 1}};
        made = text_job_report(&alone, &principal, NULL) == EXIT_DONE;
    }
    bundle_markdown(&markdown, bundle, text_string(alone.plain.count ? &alone : &text));
    bundle_add(bundle, BUNDLE_MARKDOWN, "to paste into the bug report", &markdown);
    bundle_add(bundle, BUNDLE_TEXT, "the text report", &text.plain);
    return made;
}

/* The reports are of the traces as a recipient will read them, so they can hold nothing more. */
static bool add_reports(struct bundle *bundle, const struct bundle_options *options)
{
    struct buffer zip = {0}, complaints = {0};
    CLEANUP(job_free) struct job job;
    bundle_zip(&zip, bundle, false);
    input_offer(options->output, &zip);
    bool found = job_find(&job, &(struct job_request){.path = options->output, .rank = UNKNOWN},
                          &complaints);
    vec_free(&zip);
    print_complaints(&complaints);
    return found && add_texts(bundle, &job) && add_page(bundle, &job, options);
}

/* Returns whether any trace is in the bundle. */
static bool mention_unreadable(const struct bundle *bundle)
{
    bool any = false;
    vec_each (row, &bundle->rows) {
        any |= row->name != NULL;
        if (row->problem)
            print_error("%s: %s", row->member->path, row->problem);
    }
    return any;
}

/* Leaves in `contents` what the zip holds. */
static bool make_zip(struct buffer *zip, struct text *contents, struct job *job,
                     const struct bundle_options *options, uint64_t room)
{
    CLEANUP(bundle_free) struct bundle bundle;
    bundle_pack(&bundle, job, options->privacy, room);
    if (!mention_unreadable(&bundle) || !add_reports(&bundle, options))
        return false;
    struct buffer copy = {0};
    text_free(contents);
    bundle_describe(contents, &bundle);
    buffer_append(&copy, contents->plain.items, contents->plain.count);
    bundle_add(&bundle, BUNDLE_CONTENTS, "this list", &copy);
    progress_show("compressing", 0, 0);
    bundle_zip(zip, &bundle, true);
    return true;
}

/* Only a text report that is far larger than any real one takes a second try. */
static bool make_zip_that_fits(struct buffer *zip, struct text *contents, struct job *job,
                               const struct bundle_options *options)
{
    for (uint64_t room = trace_room(options, job); room > TEXT_ROOM;) {
        if (!make_zip(zip, contents, job, options, room))
            return false;
        if (zip->count <= options->most_bytes)
            return true;
        room -= min_u64(room, zip->count - options->most_bytes + room / 4);
    }
    print_error("the reports alone take more than %s; raise --max-size", SIZE(options->most_bytes));
    return false;
}

static void print_summary(const struct job *job, const struct bundle_options *options,
                          uint64_t size, struct text *contents)
{
    CLEANUP(text_free) struct text text = {0};
    text_add(&text, "Wrote ");
    buffer_printable(&text.plain, options->output, strlen(options->output));
    text_add(&text, ", {%s}, of job %s. It holds this list as " BUNDLE_CONTENTS ", and:\n\n%p",
             SIZE(size), job->members.items->identity.job, (void *)contents);
    text_add(&text,
             "\nRead " BUNDLE_TEXT " first, then attach the zip and paste " BUNDLE_MARKDOWN ".\n");
    if (job->other_jobs && !job_principal(job)->summary.failures)
        text_add(&text, "This job has no OOM on record.\n");
    if (job->other_jobs)
        text_add(&text, "The folder holds %zu other job%s; --job NAME picks one.\n",
                 job->other_jobs, plural(job->other_jobs));
    if (strcmp(options->output, "-") == 0)
        print_complaints(&text.plain); /* stdout has the zip */
    else
        print_text(&text);
}

static int write_bundle(struct job *job, const struct bundle_options *options)
{
    struct output_file file;
    AUTO_FREE struct buffer zip = {0};
    CLEANUP(text_free) struct text contents = {0};
    if (!output_open(&file, options->output, is_input_file(options->output)))
        return EXIT_BAD_INPUT;
    bool written = make_zip_that_fits(&zip, &contents, job, options);
    if (written)
        fwrite(zip.items, 1, zip.count, file.stream);
    written = output_close(&file, written);
    if (written)
        print_summary(job, options, zip.count, &contents);
    return written ? EXIT_DONE : EXIT_BAD_INPUT;
}

int bundle_command(const struct job_request *request, const struct bundle_options *options)
{
    CLEANUP(job_free) struct job job;
    if (options->privacy != PRIVACY_NONE)
        native_lines_disable(); /* source files come from this machine's binaries, unredacted */
    native_names_spare_bundles();
    return load_job(&job, request) ? write_bundle(&job, options) : EXIT_BAD_INPUT;
}

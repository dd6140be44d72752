/* Says what a bundle holds and what was left out of it, as text and as Markdown. */
#include "tools/bundle/bundle.h"

#include "base/units.h"
#include "core/report/coverage.h"
#include "cutrace.h"
#include "tools/input/folder.h"

#include <inttypes.h>

/* GitHub takes 65,536 characters in an issue, and its author has something to say too. */
enum { TRACES_LISTED = 16, RUNS_NAMED = 12, MOST_PASTED = 40000 };
enum { LEFT_OUT = TRIMMED_TO_TOTALS + 1, UNREADABLE, OUTCOMES };

static const char *const outcomes[OUTCOMES] = {
    [TRIMMED_NOTHING] = "whole",
    [TRIMMED_OLD_EVENTS] = "old events dropped",
    [TRIMMED_EVENTS] = "all events dropped",
    [TRIMMED_BLOCKS] = "all events dropped, and blocks summed by site",
    [TRIMMED_TO_TOTALS] = "only totals kept: the peak, the end and any OOM",
    [LEFT_OUT] = "left out",
    [UNREADABLE] = "unreadable, and left out",
};

static const char *const removed[] = {
    [PRIVACY_NONE] =
        "Nothing is redacted: it has full paths, host names and GPU UUIDs, the paths of\n"
        "your model's modules, and the names of variables that hold tensors.\n",
    [PRIVACY_REDACTED] =
        "Kept: plain names of your files, functions, ranges, classes, attributes and\n"
        "variables, the paths of your model's modules, and your installed packages with\n"
        "their modules and versions; --hash-names hides them. Any other text, such as a\n"
        "folder, a URL or a GPU's UUID, is replaced, and so are the job's user and host\n"
        "names.\n",
    [PRIVACY_HASHED] =
        ("Kept: only words that cutrace lists as public, well-known packages' release\n"
         "numbers, memory settings and GPU models. Every other name is replaced by an\n"
         "alias or a hash.\n"),
};

static size_t outcome_of(const struct bundle_row *row)
{
    return row->name ? row->packed.trimming : row->problem ? UNREADABLE : LEFT_OUT;
}

static size_t count_outcome(const struct bundle *bundle, size_t outcome)
{
    size_t count = 0;
    vec_each (row, &bundle->rows)
        count += outcome_of(row) == outcome;
    return count;
}

/* "ranks 1-3, 7", or by pid where there are no ranks. */
static void append_processes(struct buffer *out, const struct bundle *bundle, size_t outcome)
{
    const struct bundle_row *row = bundle->rows.items, *end = row + bundle->rows.count;
    bool by_pid = end[-1].member->identity.rank == UNKNOWN;
    buffer_printf(out, "%s%s", by_pid ? "pid" : "rank", plural(count_outcome(bundle, outcome)));
    for (size_t runs = 0; row < end && runs <= RUNS_NAMED; row++) {
        if (outcome_of(row) != outcome)
            continue;
        const struct identity *first = &row->member->identity;
        while (!by_pid && row + 1 < end && outcome_of(row + 1) == outcome &&
               row[1].member->identity.rank <= row->member->identity.rank + 1)
            row++;
        buffer_printf(out, runs++ ? ", " : " ");
        if (runs > RUNS_NAMED)
            buffer_printf(out, "and more");
        else
            buffer_printf(out, "%" PRIu64, by_pid ? first->pid : first->rank);
        if (runs <= RUNS_NAMED && row->member->identity.rank != first->rank)
            buffer_printf(out, "-%" PRIu64, row->member->identity.rank);
    }
}

/* A list of what was lost, which reads as text and as Markdown. */
static void append_losses(struct buffer *out, const struct bundle *bundle)
{
    size_t whole = count_outcome(bundle, TRIMMED_NOTHING), count = bundle->rows.count;
    if (whole + count_outcome(bundle, UNREADABLE) < count)
        buffer_printf(
            out, "\nTrimmed to fit. Dropping events keeps the live blocks, the peak, the OOMs and\n"
                 "the whole run's timeline.\n");
    buffer_printf(out, "%s", whole < count ? "\n" : "");
    for (size_t outcome = TRIMMED_OLD_EVENTS; outcome < OUTCOMES; outcome++) {
        if (!count_outcome(bundle, outcome))
            continue;
        buffer_printf(out, "- ");
        append_processes(out, bundle, outcome);
        buffer_printf(out, ": %s\n", outcomes[outcome]);
    }
    size_t unlabelled = 0;
    vec_each (row, &bundle->rows)
        unlabelled += row->name && row->packed.lacks_labels;
    if (unlabelled)
        buffer_printf(
            out, "- %zu of those traces had no room for the blocks' shapes, modules and holders\n",
            unlabelled);
}

static void append_traces(struct text *out, const struct bundle *bundle)
{
    size_t count = 0;
    uint64_t unlisted = 0;
    vec_each (row, &bundle->rows) {
        const struct packed_trace *packed = &row->packed;
        if (row->name && ++count > TRACES_LISTED)
            unlisted += packed->bytes.count;
        if (!row->name || count > TRACES_LISTED)
            continue;
        text_add(out, "%12s  \t%s: %s", SIZE(packed->bytes.count), row->name,
                 outcomes[packed->trimming]);
        if (packed->trimming == TRIMMED_OLD_EVENTS)
            text_add(out, ", up to %s s", SECONDS(packed->events_from));
        text_add(out, "\n");
        if (packed->damage && packed->trimming != TRIMMED_TO_TOTALS)
            text_add(out, "%16s%s\n", "", packed->damage);
    }
    if (count > TRACES_LISTED)
        text_add(out, "%12s  \t%zu more in " BUNDLE_TRACES "/\n", SIZE(unlisted),
                 count - TRACES_LISTED);
}

void bundle_describe(struct text *out, const struct bundle *bundle)
{
    vec_each (file, &bundle->files)
        text_add(out, "%12s  \t%s: %s\n", SIZE(file->bytes.count), file->name, file->purpose);
    append_traces(out, bundle);
    append_losses(&out->plain, bundle);
    text_add(out, "\n%s", removed[bundle->privacy]);
    text_add(out,
             "Tensors' sizes, shapes and dtypes always stay, and can reveal a model's dimensions.\n"
             "Never recorded: arguments, source text, tensors' values, other processes'\n"
             "names, and environment variables other than memory settings.\n");
}

/* A fence that is longer than any run of backticks inside it cannot be closed from there. */
static void append_fence(struct buffer *out, const char *text)
{
    size_t length = 3;
    for (; (text = strchr(text, '`')); text += strspn(text, "`"))
        length = max_u64(length, strspn(text, "`") + 1);
    while (length--)
        *vec_push(out) = '`';
}

void bundle_markdown(struct buffer *out, const struct bundle *bundle, const char *report)
{
    size_t length = strlen(report), count = bundle->rows.count, failed = 0;
    enum loss loss = LOSS_NONE; /* of those that show no failure */
    if (length > MOST_PASTED)
        for (length = MOST_PASTED; length && report[length - 1] != '\n';)
            length--;
    vec_each (row, &bundle->rows) {
        const struct summary *summary = &row->member->summary;
        failed += summary->failures != 0;
        loss = summary->failures ? loss : max_u64(loss, summary->loss);
    }
    buffer_printf(out, "### GPU memory report\n\n");
    if (count > 1 && !failed && loss)
        buffer_printf(out, "Of %zu processes, none has a failure on record.\n\n", count);
    else if (count > 1)
        buffer_printf(out, "Of %zu processes, %s%zu had an allocation fail.\n\n", count,
                      at_least(loss), failed);
    append_fence(out, report);
    buffer_printf(out, "text\n%.*s%s", (int)length, report,
                  report[length] ? "(the rest is in " BUNDLE_TEXT ")\n" : "");
    append_fence(out, report);
    buffer_printf(out, "\n\nThe attached zip, from cutrace " CUTRACE_VERSION
                       ", has the traces. Open `" BUNDLE_PAGE
                       "` from it in a browser, or run `cutrace report` on the zip.\n");
    append_losses(out, bundle);
}

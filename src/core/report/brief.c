/* A failure's report in the few lines that the recorder prints on stderr. */
#include "core/analysis/balance.h"
#include "core/causes/terms.h"
#include "core/labels/holder.h"
#include "core/report/report.h"

static void text_first_line(struct text *out, const struct report *report)
{
    const struct profile *profile = report->profile;
    bool simulated = coverage_has(&profile->coverage, TROUBLE_SIMULATED);
    text_add(out, "cutrace: %s on %s", failure_headline(report->failure),
             process_name(report->identity).text);
    if (is_gpu(profile->device))
        text_add(out, ", %sGPU %d", simulated ? "simulated " : "", profile->device);
    text_position(out, report);
    text_add(out, ": asked for %s", failure_wanted(report->failure).text);
    text_request_shape(out, " for ", report, "");
}

static void text_cause(struct text *out, const struct cause *cause)
{
    text_add(out, "cutrace: cause (%s confidence): %s. %p\n", confidence_name(cause->confidence),
             cause->title, cause->evidence.items);
    if (cause->fixes.count)
        text_add(out, "cutrace: try: %p\n", &cause->fixes.items->text);
}

/* Where the first fix is too small, the next cause's matters more than an alternative. */
static void text_second_fix(struct text *out, const struct diagnosis *diagnosis)
{
    const struct cause *first = diagnosis->causes.items;
    if (first->confidence == CONFIDENCE_LOW || !first->fixes.count)
        return;
    const struct fix *fix = first->fixes.items, *second = first->fixes.count > 1 ? fix + 1 : NULL;
    bool is_settled = fix->is_too_small
                          ? false
                          : second || first->confidence == CONFIDENCE_HIGH || first->keeps_growing;
    for (size_t i = 1; !is_settled && i < diagnosis->causes.count; i++) {
        const struct cause *other = &first[i];
        is_settled = other->confidence > CONFIDENCE_LOW && other->fixes.count &&
                     strcmp(fix_id(other->fixes.items->kind), fix_id(fix->kind)) != 0;
        second = is_settled ? other->fixes.items : second;
    }
    if (second)
        text_add(out, "cutrace: %s: %p\n", fix->is_too_small ? "and" : "or", &second->text);
}

static void text_balance(struct text *out, const struct report *report)
{
    struct balance balance = balance_of(report->failure);
    uint64_t known = balance.traced_other + balance.rounding;
    bool is_shared = report->catalog->devices[report->profile->device].traits & DEVICE_INTEGRATED;
    uint64_t stranded = report->profile->totals.stranded;
    text_add(out, "cutrace: %s allocated, %s idle", SIZE(balance.allocated), SIZE(balance.idle));
    if (stranded != UNKNOWN)
        text_add(out, " (%s stranded)", SIZE(stranded));
    if (balance.untraced != UNKNOWN)
        text_add(out, ", %s else in this process, %s in other processes",
                 SIZE(known + balance.untraced), SIZE(balance.other_processes));
    else if (balance.has_remainder && balance.free != UNKNOWN)
        text_add(out, ", %s in libraries, contexts%s and other processes",
                 format_signed_size(balance.remainder + (int64_t)known).text,
                 is_shared ? ", the host" : "");
    /* A driver keeps up to about 1% for itself. */
    if (balance.untraced != UNKNOWN && balance.free != UNKNOWN &&
        balance.remainder > (int64_t)(balance.capacity / 50))
        text_add(out, ", %s unexplained", format_signed_size(balance.remainder).text);
    text_add(out, "\n");
}

struct holding {
    uint64_t bytes;
    const char *words;
};

static int largest_first(const void *left, const void *right)
{
    return compare_u64(((const struct holding *)right)->bytes,
                       ((const struct holding *)left)->bytes);
}

/* The three largest things on the GPU, and what the job lacks. */
static void text_contents(struct text *out, const struct report *report)
{
    enum { SHOWN = 3 };
    const struct evidence *evidence = report->evidence;
    struct balance balance = balance_of(report->failure);
    if (!is_gpu(report->profile->device))
        return;
    if (!evidence || !report->profile->has_tensors) {
        text_balance(out, report);
        return;
    }
    struct holding holdings[KINDS + 3] = {
        [KINDS] = {balance.idle, "idle"},
        {known_or_zero(balance.other_processes), "other processes"},
        {balance.traced_other, "outside PyTorch"},
    };
    for (enum kind kind = 0; kind < KINDS; kind++) {
        enum use use = kind_rows[kind].use;
        uint64_t bytes =
            kind < (enum kind)USES ? evidence->uses[use] : evidence_bytes_of(evidence, kind);
        bool stands_apart = kind < (enum kind)USES || bytes > evidence->uses[use] / 4;
        holdings[kind] = (struct holding){stands_apart ? bytes : 0, kind_rows[kind].words};
        if (stands_apart && kind >= (enum kind)USES)
            holdings[use].bytes = minus_or_zero(holdings[use].bytes, bytes);
    }
    qsort(holdings, COUNT_OF(holdings), sizeof *holdings, largest_first);
    text_add(out, "cutrace: on the GPU:%s", holdings->bytes ? "" : " no tensors");
    for (size_t i = 0; i < SHOWN && holdings[i].bytes > holdings->bytes / 20; i++)
        text_add(out, "%s %s %s", i ? "," : "", SIZE(holdings[i].bytes), holdings[i].words);
    const struct need *need = &report->diagnosis.need;
    if (need->lack)
        text_add(out, "; %sthe job needs at least %s more room",
                 need->layers + need->gradients + need->state ? "at this rate " : "",
                 SIZE(need->lack));
    text_add(out, "\n");
}

static void text_largest(struct text *out, const struct report *report)
{
    CLEANUP(groups_free) group_list groups = groups_of(report->catalog, &report->profile->sites);
    if (groups.count) {
        text_add(out, "cutrace: largest: %s (", format_signed_size(groups.items->total.bytes).text);
        CLEANUP(site_shapes_free)
        struct site_shapes shapes = site_shapes_of(report->catalog, report->evidence);
        text_group_count(out, &shapes, groups.items);
        text_add(out, ") from ");
        text_group_name(out, groups.items);
        text_add(out, "\n");
    }
}

bool failed_in_notebook(const struct report *report)
{
    return report->failure && terms_of(report->catalog, report->failure->stack) & IN_NOTEBOOK;
}

/* Whoever takes the advice at once would fail again, for what the failed attempt still holds. */
static void text_kept_traceback(struct text *out, const struct report *report)
{
    if (!failed_in_notebook(report) || !report->evidence)
        return;
    vec_each (fix, &report->diagnosis.causes.items->fixes)
        if (fix->kind == FIX_DROP_TRACEBACK)
            return;
    uint64_t in_frames = 0;
    vec_each (set, &report->evidence->sets) {
        CLEANUP(holder_free) struct holder holder = holder_of(report->catalog, set->holder);
        bool is_global = !holder.owner || strcmp(holder.owner, "__main__") == 0;
        if (holder.kind == HOLDER_LOCAL || (holder.kind == HOLDER_GRAPH && !is_global))
            in_frames += set->bytes;
    }
    if (in_frames > report->profile->totals.allocated / 20)
        text_add(out, "cutrace: note: A failed cell's traceback keeps its tensors. Before you try "
                      "again, run `" DROP_TRACEBACK_LINE "`.\n");
}

void report_brief(struct buffer *out, const struct report *report)
{
    const struct failure *failure = report->failure;
    struct text text = {.plain = *out};
    text_first_line(&text, report);
    if (failure->free != UNKNOWN)
        text_add(&text, ", %s of %s free", SIZE(failure->free), SIZE(failure->capacity));
    text_add(&text, "\ncutrace: at ");
    text_site_name(&text, report->catalog, failure->stack);
    text_module_place(&text, ", ", report->catalog, failure->module);
    text_add(&text, "\n");
    if (report->diagnosis.causes.items->confidence > CONFIDENCE_LOW)
        text_contents(&text, report);
    *out = text_take_plain(&text);
    report_verdict(out, report);
    text = (struct text){.plain = *out};
    text_second_fix(&text, &report->diagnosis);
    text_kept_traceback(&text, report);
    *out = text_take_plain(&text);
}

void report_verdict(struct buffer *out, const struct report *report)
{
    const struct diagnosis *diagnosis = &report->diagnosis;
    struct text text = {.plain = *out};
    /* Plain figures serve better than a guess. */
    if (diagnosis->causes.items->confidence > CONFIDENCE_LOW) {
        text_cause(&text, diagnosis->causes.items);
    } else if (diagnosis->figures_are_untrue) {
        text_add(&text, "cutrace: cause unknown. %p\n", diagnosis->causes.items->evidence.items);
    } else {
        text_balance(&text, report);
        text_largest(&text, report);
    }
    *out = text_take_plain(&text);
}

void report_whereabouts(struct buffer *out, const char *report_path, const char *folder)
{
    buffer_printf(out, "cutrace: full report in ");
    append_shell_word(out, report_path);
    buffer_printf(out, "; whole job: cutrace report ");
    append_shell_word(out, folder);
    buffer_printf(out, "\n");
}

void report_line(struct buffer *out, const struct report *report)
{
    struct text text = {.plain = *out};
    text_first_line(&text, report);
    text_add(&text, " at ");
    text_site_name(&text, report->catalog, report->failure->stack);
    *out = text_take_plain(&text);
}

void report_line_end(struct buffer *out, const char *report_path)
{
    buffer_printf(out, "; see ");
    append_shell_word(out, report_path);
    buffer_printf(out, "\n");
}

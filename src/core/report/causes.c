/* The sections that give a diagnosis: causes and advice first, and what was ruled out later. */
#include "core/report/report.h"

enum { OTHERS_SHOWN = 3 };

/* Returns the lines under the heading. */
static struct text *add_cause(section_list *sections, const char *title, const struct cause *cause)
{
    struct section *section = section_add(sections, title);
    if (strcmp(cause->id, "unknown") == 0)
        text_add(&section->subtitle, ": unknown");
    else
        text_add(&section->subtitle, " (%s confidence): %s", confidence_name(cause->confidence),
                 cause->title);
    return &section->lines;
}

void add_causes(section_list *sections, const struct report *report)
{
    const struct diagnosis *diagnosis = &report->diagnosis;
    if (!diagnosis->causes.count)
        return;
    const struct cause *first = diagnosis->causes.items;
    struct text *out = add_cause(sections, report->failure ? "Cause" : "Warning", first);
    vec_each (sentence, &first->evidence)
        text_add(out, "    %p\n", sentence);
    CLEANUP(text_free) struct text need = {0};
    text_need(&need, &diagnosis->need);
    if (need.plain.count)
        text_add(out, "    %p\n", &need);
    if (first->fixes.count)
        out = &section_add(sections, "Try")->lines;
    vec_each (fix, &first->fixes) {
        text_add(out, " %zu. %p\n", (size_t)(fix - first->fixes.items) + 1, &fix->text);
        if (strcmp(fix_id(fix->kind), fix_id(FIX_SMALLER_BATCH)) != 0 || failed_in_notebook(report))
            continue;
        text_add(out, "    Give fit your command with {{} for the batch size, as in: ");
        text_styled(out, STYLE_COMMAND, "cutrace fit -- python train.py --batch-size {{}");
        text_add(out, "\n");
    }
    if (first->useless.count)
        out = &section_add(sections, "Will not help")->lines;
    vec_each (useless, &first->useless)
        text_add(out, "    %s: %p\n", useless->title, &useless->reason);
    for (size_t i = 1; i < diagnosis->causes.count && i <= OTHERS_SHOWN; i++) {
        const struct cause *cause = &first[i];
        if (cause->confidence == CONFIDENCE_LOW && first->confidence > CONFIDENCE_LOW)
            break;
        out = add_cause(sections, "Also", cause);
        text_add(out, "    %p\n", cause->evidence.items);
        if (cause->fixes.count)
            text_add(out, "    %p\n", &cause->fixes.items->text);
    }
}

/* One line for the remarks that share the reason of `first`, unless an earlier one had it. */
static void text_alike(struct text *out, const remark_list *remarks, const struct remark *first)
{
    size_t count = 0;
    vec_each (remark, remarks) {
        if (strcmp(text_string(&remark->reason), text_string(&first->reason)) != 0)
            continue;
        if (remark < first)
            return;
        text_add(out, "%s%s", count++ ? ", " : "    ", remark->title);
    }
    text_add(out, ": %p\n", &first->reason);
}

static void add_remark_list(section_list *sections, const char *title, const remark_list *remarks)
{
    size_t silent = 0;
    vec_each (remark, remarks)
        silent += !remark->reason.plain.count;
    if (silent == remarks->count)
        return;
    struct text *out = &section_add(sections, title)->lines;
    vec_each (remark, remarks)
        if (remark->reason.plain.count)
            text_alike(out, remarks, remark);
    if (silent)
        text_add(out, "    %zu more, with no sign at all; --json lists them\n", silent);
}

void add_remarks(section_list *sections, const struct report *report)
{
    add_remark_list(sections, "Ruled out", &report->diagnosis.ruled_out);
    add_remark_list(sections, "Not judged", &report->diagnosis.not_judged);
}

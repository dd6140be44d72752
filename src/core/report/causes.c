#include "core/report/causes.h"

enum { OTHERS_SHOWN = 3 };

static void append_cause(struct buffer *out, const struct cause *cause, const char *heading)
{
    if (strcmp(cause->id, "unknown") == 0)
        buffer_printf(out, "\n%s: unknown\n", heading);
    else
        buffer_printf(out, "\n%s (%s confidence): %s\n", heading,
                      confidence_name(cause->confidence), cause->title);
    vec_each (sentence, &cause->evidence)
        buffer_printf(out, "    %s\n", *sentence);
}

void text_causes(struct buffer *out, const struct diagnosis *diagnosis, const char *heading)
{
    if (!diagnosis->causes.count)
        return;
    const struct cause *first = diagnosis->causes.items;
    append_cause(out, first, heading);
    buffer_printf(out, "%s", first->advice.count ? "\nTRY\n" : "");
    for (size_t i = 0; i < first->advice.count; i++)
        buffer_printf(out, " %zu. %s\n", i + 1, first->advice.items[i]);
    buffer_printf(out, "%s", diagnosis->useless.count ? "\nWILL NOT HELP\n" : "");
    vec_each (sentence, &diagnosis->useless)
        buffer_printf(out, "    %s\n", *sentence);
    for (size_t i = 1; i < diagnosis->causes.count && i <= OTHERS_SHOWN; i++) {
        const struct cause *cause = &first[i];
        if (cause->confidence == CONFIDENCE_LOW && first->confidence == CONFIDENCE_HIGH)
            break;
        buffer_printf(out, "\nALSO (%s confidence): %s\n    %s\n",
                      confidence_name(cause->confidence), cause->title, cause->evidence.items[0]);
        if (cause->advice.count)
            buffer_printf(out, "    %s\n", cause->advice.items[0]);
    }
}

static bool has_same_reason(const struct remark *a, const struct remark *b)
{
    return a->reason && b->reason ? strcmp(a->reason, b->reason) == 0 : a->reason == b->reason;
}

/* One line for the remarks that share the reason of `first`, unless an earlier one had it. */
static void append_alike(struct buffer *out, const remark_list *remarks, const struct remark *first)
{
    size_t count = 0;
    vec_each (remark, remarks) {
        if (!has_same_reason(remark, first))
            continue;
        if (remark < first)
            return;
        buffer_printf(out, "%s%s", count++ ? ", " : "    ", remark->title);
    }
    buffer_printf(out, ": %s\n", first->reason);
}

static void append_remarks(struct buffer *out, const remark_list *remarks, const char *heading)
{
    size_t silent = 0;
    vec_each (remark, remarks)
        silent += !remark->reason;
    if (silent == remarks->count)
        return;
    buffer_printf(out, "\n%s\n", heading);
    vec_each (remark, remarks)
        if (remark->reason)
            append_alike(out, remarks, remark);
    if (silent)
        buffer_printf(out, "    %zu more, with no sign at all; --json lists them\n", silent);
}

void text_remarks(struct buffer *out, const struct diagnosis *diagnosis)
{
    append_remarks(out, &diagnosis->ruled_out, "RULED OUT");
    append_remarks(out, &diagnosis->not_judged, "NOT JUDGED");
}

void text_causes_briefly(struct buffer *out, const struct diagnosis *diagnosis)
{
    const struct cause *cause = diagnosis->causes.items;
    buffer_printf(out, "cutrace: cause (%s confidence): %s. %s\n",
                  confidence_name(cause->confidence), cause->title, cause->evidence.items[0]);
    buffer_printf(out, "cutrace: try: %s", cause->advice.items[0]);
    /* What precedes a sentence's colon names the thing; the rest is why. */
    vec_each (sentence, &diagnosis->useless)
        buffer_printf(out, "%s%.*s",
                      sentence == diagnosis->useless.items ? " Will not help: " : "; ",
                      (int)strcspn(*sentence, ":"), *sentence);
    buffer_printf(out, "%s\n", diagnosis->useless.count ? "." : "");
}

/* Shapes in a report: beside a count of blocks, and the table of those that vary between steps. */
#include "core/report/report.h"

#include "core/analysis/contents.h"
#include "core/stacks/naming.h"

enum { ROWS_SHOWN = 4, SMALL_SHARE = 100 };

void text_tensor_count(struct text *out, const struct tensor_sum *sum)
{
    if (sum->shape.state == SHAPE_KNOWN) {
        text_add(out, "{%" PRIu64 " x }", sum->blocks);
        text_shape(out, &sum->shape);
    } else if (sum->blocks) {
        text_add(out, "%" PRIu64 " block%s", sum->blocks, plural(sum->blocks));
    }
}

void text_request_shape(struct text *out, const char *before, const struct report *report,
                        const char *after)
{
    struct shape shape = shape_of(report->catalog, report->failure->label);
    if (shape.state != SHAPE_KNOWN)
        return;
    text_add(out, "%s", before);
    text_shape(out, &shape);
    text_add(out, "%s", after);
}

/* The failed request's site may have no live block. */
static bool matters(const struct report *report, uint32_t stack)
{
    if (report->failure && stack == report->evidence->failed.site.stack)
        return true;
    vec_each (study, &report->evidence->sites)
        if (study->site.stack == stack)
            return study->site.bytes >= (int64_t)(report->profile->totals.allocated / SMALL_SHARE);
    return false;
}

void add_varying_shapes(section_list *sections, const struct report *report)
{
    static const struct table_column columns[] = {{"shape", .width = 32}, {.key = "site"}};
    struct section *table = NULL;
    for (size_t i = 0; report->evidence && i < report->evidence->varying.count; i++) {
        const struct varying_site *site = &report->evidence->varying.items[i];
        if (!matters(report, site->stack) ||
            (table && table->cells.count == ROWS_SHOWN * COUNT_OF(columns)))
            continue;
        if (!table) {
            table =
                table_add(sections, "varying_shapes", "Shapes that vary between steps", columns);
            text_add(&table->subtitle, ": the least and the most of each dimension");
        }
        text_shape(cell_text(table), &site->shapes);
        text_site_name(cell_text(table), report->catalog, site->stack);
    }
}

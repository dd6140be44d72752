/* The text of `cutrace fit`. */
#include "core/report/coverage.h"
#include "core/report/section.h"
#include "core/report/subject.h"
#include "tools/fit/fit.h"
#include "tools/output/render.h"

#include <math.h>

enum { MODULES_SHOWN = 8, BAR_WIDTH = 48 };

static void append_heading(struct text *out, const struct forecast *forecast)
{
    text_add(out, "What fits, for %p, by runs at sizes ", (const void *)&forecast->subject);
    for (size_t i = 0; i < forecast->trial_count; i++)
        text_add(out, "%s%" PRIu64,
                 !i                              ? ""
                 : i + 1 < forecast->trial_count ? ", "
                                                 : " and ",
                 forecast->trials[i].size);
    text_add(out, ".\n\n");
}

static void append_expandable(struct text *out, const struct forecast *forecast)
{
    struct conf conf = forecast->conf;
    bool has_largest = forecast->largest != UNKNOWN;
    if ((conf.expandable && has_largest) || forecast->largest_expandable == UNKNOWN)
        return;
    conf.expandable = true;
    if (forecast->largest_expandable <= known_or_zero(forecast->largest)) {
        text_add(out, "expandable_segments:True would allow no larger size.\n");
        return;
    }
    text_add(out, "With expandable segments, %" PRIu64 " fits: export PYTORCH_CUDA_ALLOC_CONF='",
             forecast->largest_expandable);
    conf_format(&out->plain, &conf);
    text_add(out, "'\n");
}

static void append_largest(struct text *out, const struct forecast *forecast)
{
    if (forecast->largest == UNKNOWN) {
        text_styled(out, STYLE_WARNING, "The largest size is unknown.");
        text_add(out, " %p%p\n", (const void *)&forecast->refusal,
                 (const void *)&forecast->no_largest);
        append_expandable(out, forecast);
        return;
    }
    if (forecast->largest)
        text_styled(out, STYLE_GOOD, "The largest size that fits in {%s} is %" PRIu64 ".",
                    SIZE(forecast->capacity), forecast->largest);
    else
        text_styled(out, STYLE_ALARM, "Not even a size of %" PRIu64 " fits in {%s}.",
                    forecast->multiple, SIZE(forecast->capacity));
    if (forecast->multiple > 1)
        text_add(out,
                 " Only multiples of %" PRIu64 " count, as in the runs, since the job may pad its "
                 "inputs to those.",
                 forecast->multiple);
    text_add(out, "\n");
    append_expandable(out, forecast);
    if (forecast->largest_with_workspaces < forecast->largest)
        text_add(out,
                 "Above about %" PRIu64
                 " that is less sure: cuDNN then has to find convolutions that need "
                 "less workspace, and those can still leave no room to load a kernel.\n",
                 forecast->largest_with_workspaces);
}

static void append_at(struct text *out, const struct forecast *forecast)
{
    static const char *const verdicts[] = {[SIZE_UNJUDGED] = "",
                                           [SIZE_FITS] = " That fits.",
                                           [SIZE_TOO_LARGE] = " That does not fit."};
    const struct prediction *at = &forecast->at;
    if (at->allocated == UNKNOWN && at->verdict == SIZE_TOO_LARGE)
        text_add(out, "Size %" PRIu64 " fits on no GPU.\n", at->size);
    if (at->allocated == UNKNOWN)
        return;
    bool is_close = !at->verdict && forecast->largest != UNKNOWN;
    text_add(out, "Given room, size %" PRIu64 " would peak at {%s} allocated", at->size,
             SIZE(at->allocated));
    if (at->reserved != UNKNOWN)
        text_add(out, " and {%s} reserved", SIZE(at->reserved));
    text_add(out, ".%s\n", is_close ? " It may not fit." : verdicts[at->verdict]);
}

/* A term may be below 0, as when logits are shifted by one token. */
static void cell_term(struct section *table, double bytes)
{
    struct text *cell = cell_text(table);
    if (fabs(bytes) >= 0.5)
        text_add(cell, "{%s}", format_signed_size(llround(bytes)).text);
    else if (fabs(bytes) >= 0.001)
        text_add(cell, "{%.3f B}", bytes);
    else
        text_add(cell, "-");
}

static void add_share_row(struct section *table, const struct share *share, size_t powers,
                          uint64_t size)
{
    for (size_t power = 0; power < powers; power++)
        cell_term(table, share->bytes.terms[power]);
    cell_term(table, curve_at(&share->bytes, (double)size));
    text_add(cell_text(table), "%s%s%s", share->module ? share->module : "",
             share->module ? ": " : "", share->use);
}

/* Powers above the first get a column only where they matter. */
static size_t powers_in(const struct curve *total, double size)
{
    size_t powers = POWERS;
    while (powers > 2 && fabs(total->terms[powers - 1]) * pow(size, (double)powers - 1) <
                             curve_at(total, size) / 1000)
        powers--;
    return powers;
}

static void append_shares(struct text *out, const struct forecast *forecast)
{
    static const char *const titles[POWERS] = {"fixed", "x size", "x size^2", "x size^3",
                                               "x size^4"};
    struct share total = {.use = "in all"};
    vec_each (share, &forecast->uses)
        curve_add(&total.bytes, &share->bytes);
    uint64_t size = forecast->shares_at;
    size_t powers = powers_in(&total.bytes, (double)size);
    struct short_text at = format_short("at %" PRIu64, size);
    struct table_column columns[POWERS + 2];
    for (size_t i = 0; i <= powers; i++)
        columns[i] = (struct table_column){.title = i < powers ? titles[i] : at.text, .width = 12};
    columns[powers + 1] = (struct table_column){.title = ""};

    CLEANUP(sections_free) section_list sections = {0};
    struct section *table = table_add_counted(&sections, NULL, "By use", columns, powers + 2);
    text_add(&table->subtitle, ", at the peak: what is fixed, and what each sample or token adds");
    vec_each (share, &forecast->uses)
        add_share_row(table, share, powers, size);
    add_share_row(table, &total, powers, size);
    if (forecast->modules.count)
        table = table_add_counted(&sections, NULL, "By module", columns, powers + 2);
    for (size_t i = 0; i < min_u64(forecast->modules.count, MODULES_SHOWN); i++)
        add_share_row(table, &forecast->modules.items[i], powers, size);
    if (forecast->modules.count > MODULES_SHOWN)
        text_add(&table->lines, "%*s%zu more\n", (int)(powers + 1) * 14, "",
                 forecast->modules.count - MODULES_SHOWN);
    text_sections(out, &sections);
}

static void append_chart(struct text *out, const struct forecast *forecast)
{
    uint64_t capacity = known_or_zero(forecast->capacity), top = capacity;
    vec_each (row, &forecast->chart)
        top = max_u64(top, row->allocated);
    CLEANUP(sections_free) section_list sections = {0};
    struct section *section = section_add(&sections, "Tensors by size");
    text_add(&section->subtitle, ", at the peak%s", capacity ? "; | is the capacity" : "");
    vec_each (row, &forecast->chart) {
        char bar[BAR_WIDTH + 2] = "";
        size_t filled = (size_t)((double)row->allocated / (double)top * BAR_WIDTH + 0.5);
        size_t edge = (size_t)((double)capacity / (double)top * BAR_WIDTH + 0.5);
        memset(bar, ' ', edge);
        memset(bar, '#', filled);
        if (capacity)
            bar[edge] = '|';
        text_add(&section->lines, "{%12" PRIu64 "  %12s  %s}\n", row->size, SIZE(row->allocated),
                 bar);
    }
    text_sections(out, &sections);
}

static void append_measured(struct text *out, const struct forecast *forecast)
{
    static const struct table_column site_columns[] = {{.type = COLUMN_BYTES, .width = 12}, {0}};
    static const struct table_column trial_columns[] = {{.title = "size", COLUMN_COUNT, 12},
                                                        {.title = "allocated", COLUMN_BYTES, 12},
                                                        {.title = "reserved", COLUMN_BYTES, 12}};
    CLEANUP(sections_free) section_list sections = {0};
    if (forecast->doubtful.count) {
        struct section *table = table_add(&sections, NULL, "Sites", site_columns);
        text_add(&table->subtitle, ", with a guess at their bytes at size %" PRIu64,
                 forecast->doubtful_at);
        vec_each (site, &forecast->doubtful) {
            cell_number(table, site->bytes);
            text_add(cell_text(table), "%p", (const void *)&site->name);
        }
    }
    struct section *table = table_add(&sections, NULL, "Peaks of the runs", trial_columns);
    for (size_t i = 0; i < forecast->trial_count; i++) {
        cell_number(table, forecast->trials[i].size);
        cell_number(table, forecast->trials[i].allocated);
        cell_number(table, forecast->trials[i].reserved);
    }
    text_sections(out, &sections);
}

void fit_print_text(const struct forecast *forecast, const char *folder)
{
    struct text out = {0};
    append_heading(&out, forecast);
    append_largest(&out, forecast);
    append_at(&out, forecast);
    if (forecast->refusal.plain.count) {
        append_measured(&out, forecast);
    } else {
        append_shares(&out, forecast);
        append_chart(&out, forecast);
    }
    text_add(&out, "\n");
    if (folder && !forecast->refusal.plain.count) {
        AUTO_FREE struct buffer word = {0};
        append_shell_word(&word, folder);
        text_add(&out, "To ask about another size or GPU with no new runs: ");
        text_styled(&out, STYLE_COMMAND, "cutrace fit %s --at N --capacity SIZE",
                    buffer_string(&word));
        text_add(&out, "\n");
    }
    vec_each (note, &forecast->notes)
        text_note(&out, "%p", (const void *)note);
    print_text(&out);
}

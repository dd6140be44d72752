#include "tools/report/chart.h"

#include "core/report/coverage.h"

enum { MARGIN = 13, MOST_COLUMNS = 240, MEMORY_HEIGHT = 12, FRAGMENTATION_HEIGHT = 5 };

enum curve { ALLOCATED, RESERVED, STRANDED, LARGEST_HOLE, IDLE, CURVES };

struct chart {
    size_t columns;
    uint64_t start, span;
    uint64_t values[CURVES][MOST_COLUMNS], top[CURVES];
    bool known[CURVES];
    char symbols[MOST_COLUMNS + 1];
};

static void plot(struct chart *chart, size_t column, const struct sample *sample)
{
    const uint64_t values[CURVES] = {sample->allocated, sample->reserved, sample->stranded,
                                     sample->largest_hole, sample->reserved - sample->allocated};
    for (size_t i = 0; i < CURVES; i++) {
        if (values[i] == UNKNOWN)
            continue;
        chart->known[i] = true;
        chart->values[i][column] = max_u64(chart->values[i][column], values[i]);
        chart->top[i] = max_u64(chart->top[i], values[i]);
    }
}

static void plot_rows(struct chart *chart, const struct history_row *rows, size_t count)
{
    size_t reached = 0;
    for (size_t i = 0; i < count; i++) {
        double share = (double)(rows[i].sample.time - chart->start) / (double)chart->span;
        size_t column = min_u64((size_t)(share * (double)chart->columns), chart->columns - 1);
        /* A state lasts until the next one. */
        for (; i && reached < column; reached++)
            plot(chart, reached + 1, &rows[i - 1].sample);
        plot(chart, column, &rows[i].sample);
        char *symbol = &chart->symbols[column];
        if (rows[i].kind == ROW_PEAK)
            *symbol = *symbol == ' ' ? 'P' : '*';
        else if (rows[i].kind == ROW_OOM)
            *symbol = *symbol == ' ' || *symbol == 'X' ? 'X' : '*';
    }
}

static void end_line(struct buffer *out)
{
    while (out->count && out->items[out->count - 1] == ' ')
        out->count--;
    buffer_printf(out, "\n");
}

static size_t height_of(uint64_t value, uint64_t top, size_t height)
{
    return value ? max_u64(1, (size_t)((double)value / (double)top * (double)height + 0.5)) : 0;
}

/* `front` is drawn as a bar; `back` as a bar behind it, or as a line over it. */
static void draw_panel(struct buffer *out, const struct chart *chart, enum curve front,
                       enum curve back, bool back_is_line, size_t height)
{
    uint64_t top = max_u64(chart->top[front], chart->top[back]);
    for (size_t level = height; level > 0; level--) {
        bool labelled = level == height || level * 2 == height;
        buffer_printf(out, "%*s |", MARGIN - 2, labelled ? SIZE(top / (height / level)) : "");
        for (size_t column = 0; column < chart->columns; column++) {
            size_t behind = height_of(chart->values[back][column], top, height);
            bool filled = height_of(chart->values[front][column], top, height) >= level;
            char background = !back_is_line && behind >= level ? '.' : ' ';
            *vec_push(out) = back_is_line && behind == level ? 'o' : filled ? '#' : background;
        }
        end_line(out);
    }
    buffer_printf(out, "%*s +", MARGIN - 2, "0");
    for (size_t column = 0; column < chart->columns; column++)
        *vec_push(out) = chart->symbols[column] == ' ' ? '-' : chart->symbols[column];
    end_line(out);
}

static void list_peaks_and_failures(struct text *out, const struct history_row *rows, size_t count,
                                    enum loss loss)
{
    enum { FAILURES_LISTED = 3 };
    size_t failures = 0;
    for (const struct history_row *row = rows; row < rows + count; row++) {
        failures += row->kind == ROW_OOM;
        if (row->kind == ROW_PLAIN || (row->kind == ROW_OOM && failures > FAILURES_LISTED))
            continue;
        text_add(out, "%s \tat {%s s}: %s{%s} allocated, {%s} reserved",
                 row->kind == ROW_PEAK ? "P peak" : "X OOM ", SECONDS(row->sample.time),
                 row->kind == ROW_PEAK ? at_least(loss) : "", SIZE(row->sample.allocated),
                 SIZE(row->sample.reserved));
        if (row->sample.stranded != UNKNOWN)
            text_add(out, ", {%s} stranded", SIZE(row->sample.stranded));
        text_add(out, "\n");
    }
    if (failures > FAILURES_LISTED)
        text_add(out, "X and more OOMs\n");
}

void text_timeline(struct text *out, const struct history_row *rows, size_t count, size_t width,
                   enum loss loss)
{
    AUTO_FREE struct chart *chart = memory_zeroed(sizeof *chart);
    chart->columns = min_u64(max_u64(width, 40) - MARGIN - 1, MOST_COLUMNS);
    chart->start = rows[0].sample.time;
    chart->span = max_u64(1, rows[count - 1].sample.time - chart->start);
    memset(chart->symbols, ' ', chart->columns);
    plot_rows(chart, rows, count);

    text_add(out, "%*s# allocated   . reserved\n", MARGIN, "");
    draw_panel(&out->plain, chart, ALLOCATED, RESERVED, false, MEMORY_HEIGHT);
    if (chart->known[STRANDED]) {
        text_add(out, "%*s# stranded   o largest hole\n", MARGIN, "");
        draw_panel(&out->plain, chart, STRANDED, LARGEST_HOLE, true, FRAGMENTATION_HEIGHT);
    } else if (chart->top[IDLE]) {
        text_add(out, "%*s# idle (its layout is not visible)\n", MARGIN, "");
        draw_panel(&out->plain, chart, IDLE, IDLE, false, FRAGMENTATION_HEIGHT);
    }
    text_add(out, "%*s{%-12s}{%*s}\n", MARGIN, "", DURATION(chart->start), (int)chart->columns - 12,
             DURATION(chart->start + chart->span));
    list_peaks_and_failures(out, rows, count, loss);
    if (strchr(chart->symbols, '*'))
        text_add(out, "* both in one column\n");
}

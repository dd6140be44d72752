/* What top shows at one moment: a heading, the table of processes, and one process's sites. */
#include "tools/top/top.h"

#include "core/report/coverage.h"
#include "core/report/subject.h"
#include "tools/output/render.h"

#include <time.h>

enum { RANK, PID, GPU, ALLOCATED, RESERVED, PEAK, HEADROOM, STEP, TREND, FULL_IN, STATE, COLUMNS };
enum { GAP = 2, POINTER_WIDTH = 1 };

static const char *const titles[COLUMNS] = {"rank",     "pid",     "GPU",      "allocated",
                                            "reserved", "peak",    "headroom", "step",
                                            "trend",    "full in", "state"};
/* Which columns a narrow terminal leaves out first. */
static const int drop_order[] = {PID, PEAK, STEP, RESERVED, FULL_IN, GPU, HEADROOM, TREND};

struct line {
    struct short_text cells[COLUMNS];
    bool is_selected;
};

typedef VEC(struct line) line_list;

static const char *ending_word(const struct row *row)
{
    static const char *const words[] = {[ENDED_UNKNOWN] = "silent",
                                        [ENDED_EXIT] = "exited",
                                        [ENDED_KILLED] = "killed",
                                        [ENDED_RUNNING] = "was running",
                                        [ENDED_GONE] = "gone"};
    if (row->is_live)
        return row->member->ending == ENDED_RUNNING ? "running" : "remote";
    return row->member->identity.pid ? words[row->member->ending] : "snapshot";
}

static struct short_text size_or_dash(const char *bound, uint64_t bytes)
{
    return bytes == UNKNOWN ? format_short("-") : format_short("%s%s", bound, SIZE(bytes));
}

static uint64_t rounded(double value)
{
    return value < 0x1p62 ? (uint64_t)(value + 0.5) : (uint64_t)1 << 62;
}

static struct short_text format_trend(const struct trend *trend)
{
    double rate = trend->by_clock ? trend->per_second : trend->per_step;
    if (rate == 0)
        return format_short("%s", trend->is_known ? "flat" : "-");
    return format_short("%c%s/%s", rate > 0 ? '+' : '-', SIZE(rounded(rate > 0 ? rate : -rate)),
                        trend->by_clock ? "s" : "step");
}

static void fill_line(struct line *line, const struct row *row, const struct gpu_figures *gpu)
{
    struct short_text *cells = line->cells;
    cells[RANK] = number_or_dash(row->member->identity.rank, UNKNOWN);
    cells[PID] = number_or_dash(row->member->identity.pid, 0);
    cells[GPU] = number_or_dash(gpu->index, UNKNOWN);
    cells[ALLOCATED] = size_or_dash("", gpu->allocated);
    cells[RESERVED] = size_or_dash("", gpu->reserved);
    cells[PEAK] = size_or_dash(at_least(gpu->loss), gpu->peak);
    cells[HEADROOM] = size_or_dash(at_most(gpu->loss), gpu->headroom);
    cells[STEP] = number_or_dash(gpu->step, UNKNOWN);
    cells[TREND] = format_trend(&gpu->trend);
    bool is_filling = row->is_live && gpu->trend.per_second > 0 && gpu->headroom != UNKNOWN;
    cells[FULL_IN] =
        is_filling ? format_duration(rounded((double)gpu->headroom / gpu->trend.per_second * 1e6))
                   : format_short("-");
    cells[STATE] =
        format_short("%s%s", ending_word(row), row->member->summary.failures ? ", OOM" : "");
}

static size_t total_width(const size_t widths[COLUMNS])
{
    size_t total = POINTER_WIDTH;
    for (int column = 0; column < COLUMNS; column++)
        total += widths[column] ? widths[column] + GAP : 0;
    return total - GAP;
}

/* A column that is left out has no width. */
static void choose_widths(size_t widths[COLUMNS], const line_list *lines, size_t room,
                          bool has_ranks)
{
    vec_each (line, lines)
        for (int column = 0; column < COLUMNS; column++)
            widths[column] = max_u64(widths[column], strlen(line->cells[column].text));
    for (size_t i = 0; i < COUNT_OF(drop_order) && total_width(widths) > room; i++) {
        int column = drop_order[i];
        widths[column == PID && !has_ranks ? RANK : column] = 0;
    }
}

static void append_table(struct text *out, const struct watch *watch, const struct frame_plan *plan)
{
    AUTO_FREE line_list lines = {0};
    size_t widths[COLUMNS] = {0};
    bool has_ranks = true;
    struct line *heading = vec_reach(&lines, 0);
    for (int column = 0; column < COLUMNS; column++)
        heading->cells[column] = format_short("%s", titles[column]);
    for (size_t i = plan->first; i < plan->end; i++) {
        const struct row *row = &watch->rows.items[i];
        has_ranks &= row->member->identity.rank != UNKNOWN;
        vec_each (gpu, &row->gpus) {
            struct line *line = vec_push(&lines);
            fill_line(line, row, gpu);
            line->is_selected = i == plan->selected && watch->rows.count > 1;
        }
    }
    choose_widths(widths, &lines, plan->width, has_ranks);
    vec_each (line, &lines) {
        enum style style = line->is_selected && plan->highlights ? STYLE_SELECTED : STYLE_PLAIN;
        text_styled(out, style, "%c", line->is_selected ? '>' : ' ');
        for (int column = 0; column < STATE; column++)
            if (widths[column])
                text_styled(out, style, "{%*s}%*s", (int)widths[column], line->cells[column].text,
                            GAP, "");
        text_styled(out, style, "\t%s\n", line->cells[STATE].text);
    }
}

static void append_heading(struct text *out, const struct watch *watch)
{
    char clock[16];
    time_t now = time(NULL);
    size_t live = 0, failed = 0, count = watch->rows.count;
    vec_each (row, &watch->rows) {
        live += row->is_live;
        failed += row->member->summary.failures != 0;
    }
    strftime(clock, sizeof clock, "%H:%M:%S", localtime(&now));
    text_add(out, "Job %s at %s: %zu of %zu running", watch->job.members.items->identity.job, clock,
             live, count);
    if (failed)
        text_add(out, ", %zu had an OOM", failed);
    text_add(out, "\n\n");
}

void top_frame(struct text *out, const struct watch *watch, const struct frame_plan *plan)
{
    ASSERT(plan->first <= plan->selected && plan->selected < plan->end &&
           plan->end <= watch->rows.count);
    const struct row *selected = &watch->rows.items[plan->selected];
    const struct identity *identity = &selected->member->identity;
    append_heading(out, watch);
    append_table(out, watch, plan);
    text_add(out, "\nBelow: %s%s%s", process_name(identity).text, *identity->host ? " on " : "",
             identity->host);
    append_date(&out->plain, ", started ", identity, 0, "");
    text_add(out, "\n%p", &selected->detail);
}

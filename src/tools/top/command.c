/* The two loops of top: plain frames for a pipe, and the screen with its keys. */
#include "base/wakeup.h"
#include "tools/common/load.h"
#include "tools/input/source.h"
#include "tools/output/render.h"
#include "tools/output/terminal.h"
#include "tools/top/screen.h"
#include "tools/top/top.h"

#include <stdio.h>

enum {
    READING_SLICE_US = 100000, /* between looks at the keys */
    PAUSE_FACTOR = 4,          /* so it takes at most a fifth of a core from the job */
    FRAME_LINES = 4,           /* the heading's, the table's titles and the footer */
};

struct display {
    struct watch *watch;
    struct frame_plan plan;
    uint64_t chosen; /* the key of the row that the user has selected, or 0 */
};

/* How long to wait: longer than `interval` if the work since the last call was heavy. The first
 * poll does not count, since it reads every trace from the start. */
static uint64_t pause_after(const struct watch *watch, uint64_t interval)
{
    static uint64_t spent_before;
    uint64_t spent = clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1000, work = spent - spent_before;
    spent_before = spent;
    return watch->polls > 1 ? max_u64(interval, PAUSE_FACTOR * work) : interval;
}

/* Returns whether any process may still be running. */
static bool print_frame(struct watch *watch)
{
    struct text text = {0};
    bool is_live = false;
    vec_each (row, &watch->rows) {
        progress_show("reading traces", (size_t)(row - watch->rows.items), watch->rows.count);
        if (watch_is_stale(watch, row))
            watch_read(watch, row);
        is_live |= row->is_live;
    }
    size_t width = isatty(STDOUT_FILENO) ? terminal_size(STDOUT_FILENO).columns : SIZE_MAX;
    text_add(&text, "%s", watch->polls > 1 ? "\n" : "");
    top_frame(&text, watch,
              &(struct frame_plan){0, watch->rows.count, watch_principal(watch), width, false});
    print_text(&text);
    return is_live;
}

static int print_frames(struct watch *watch, uint64_t interval, bool once)
{
    for (;;) {
        watch_poll(watch);
        if (watch->polls == 1 || !watch->rows.count)
            fputs(buffer_string(&watch->complaints), stderr);
        if (!watch->rows.count)
            return EXIT_BAD_INPUT;
        if (!print_frame(watch) || once || fflush(stdout) != 0)
            return EXIT_DONE;
        uint64_t pause = pause_after(watch, interval);
        nanosleep(&(struct timespec){(time_t)(pause / 1000000), (long)(pause % 1000000 * 1000)},
                  NULL);
    }
}

/* Scrolls as little as shows the selected row. The table takes up to half of the screen. */
static void place_rows(struct display *display)
{
    const struct row *rows = display->watch->rows.items;
    struct frame_plan *plan = &display->plan;
    struct terminal_size size = terminal_size(STDOUT_FILENO);
    size_t count = display->watch->rows.count;
    size_t room = max_u64(minus_or_zero(size.rows, FRAME_LINES), 2) / 2;
    plan->width = size.columns;
    plan->selected = watch_principal(display->watch);
    for (size_t i = 0; i < count; i++)
        plan->selected = rows[i].key == display->chosen ? i : plan->selected;
    size_t top = min_u64(plan->first, plan->selected);
    plan->first = plan->selected;
    plan->end = plan->selected + 1;
    size_t used = rows[plan->selected].gpus.count;
    while (plan->first > top && used + rows[plan->first - 1].gpus.count <= room)
        used += rows[--plan->first].gpus.count;
    while (plan->end < count && used + rows[plan->end].gpus.count <= room)
        used += rows[plan->end++].gpus.count;
    while (plan->first && used + rows[plan->first - 1].gpus.count <= room)
        used += rows[--plan->first].gpus.count;
}

/* Only rows on the screen are read, so a job's size costs no more than its headers. Returns
 * whether they are all up to date. */
static bool read_visible(struct display *display)
{
    uint64_t deadline = now_ns() / 1000 + READING_SLICE_US;
    while (display->watch->rows.count) {
        place_rows(display); /* again, since what was read may change the selection */
        struct row *row = &display->watch->rows.items[display->plan.first],
                   *end = &display->watch->rows.items[display->plan.end];
        while (row < end && !watch_is_stale(display->watch, row))
            row++;
        if (row == end || now_ns() / 1000 > deadline)
            return row == end;
        watch_read(display->watch, row);
    }
    return true;
}

static void draw(struct display *display)
{
    struct watch *watch = display->watch;
    const struct frame_plan *plan = &display->plan;
    CLEANUP(text_free) struct text text = {0};
    AUTO_FREE struct buffer footer = {0};
    buffer_printf(&footer, "q quit");
    if (watch->rows.count)
        top_frame(&text, watch, plan);
    else
        text_add(&text, "Waiting for a trace.\n\n%s", buffer_string(&watch->complaints));
    if (watch->rows.count > 1)
        buffer_printf(&footer, "  up/down select  s sort by %s  rows %zu-%zu of %zu",
                      watch->fullest_first ? "rank" : "peak", plan->first + 1, plan->end,
                      watch->rows.count);
    if (watch->rows.count && watch->complaints.count)
        buffer_printf(&footer, "  (some files cannot be read)");
    screen_show(&text, buffer_string(&footer));
}

static void handle_key(struct display *display, int key)
{
    struct watch *watch = display->watch;
    size_t at = display->plan.selected, page = display->plan.end - display->plan.first;
    if (!watch->rows.count)
        return;
    if (key == 's') {
        watch->fullest_first = !watch->fullest_first;
        watch_sort(watch);
        at = 0;
    } else if (key == KEY_UP || key == 'k' || key == KEY_PAGE_UP) {
        at -= min_u64(at, key == KEY_PAGE_UP ? page : 1);
    } else if (key == KEY_DOWN || key == 'j' || key == KEY_PAGE_DOWN) {
        at += key == KEY_PAGE_DOWN ? page : 1;
    } else if (key == KEY_HOME || key == 'g' || key == KEY_END || key == 'G') {
        at = key == KEY_HOME || key == 'g' ? 0 : SIZE_MAX;
    } else {
        return;
    }
    display->chosen = watch->rows.items[min_u64(at, watch->rows.count - 1)].key;
    place_rows(display);
}

static int run_on_screen(struct watch *watch, uint64_t interval)
{
    struct display display = {.watch = watch, .plan.highlights = true};
    uint64_t next_poll = 0; /* UNKNOWN until the rows on the screen have been read */
    screen_open();
    for (int key = KEY_NONE; key != 'q' && key != 'Q' && key != KEY_HANGUP;) {
        handle_key(&display, key);
        if (now_ns() / 1000 >= next_poll) {
            watch_poll(watch);
            next_poll = UNKNOWN;
        }
        bool is_current = read_visible(&display);
        draw(&display);
        uint64_t now = now_ns() / 1000;
        if (is_current && next_poll == UNKNOWN)
            next_poll = now + pause_after(watch, interval);
        key = screen_next_key(is_current ? minus_or_zero(next_poll, now) : 0);
    }
    screen_close();
    return EXIT_DONE;
}

int top_command(const struct job_request *request, uint64_t interval_us, bool once)
{
    CLEANUP(watch_free) struct watch watch = {.request = *request};
    /* The screen takes its keys from standard input. */
    bool has_screen = !once && strcmp(request->path, STANDARD_INPUT) != 0 &&
                      terminal_takes_escapes(STDOUT_FILENO) && terminal_is_ours(STDOUT_FILENO);
    return has_screen ? run_on_screen(&watch, interval_us)
                      : print_frames(&watch, interval_us, once);
}

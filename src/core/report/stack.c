/* A stack as a report shows it. */
#include "core/report/report.h"

#include "core/report/code.h"
#include "core/stacks/naming.h"

enum { INNER_FRAMES_SHOWN = 6, OUTER_FRAMES_SHOWN = 10 };

/* Python names a script started as ./train.py by the working folder and that whole path. */
static void text_folder(struct text *out, const struct frame *frame)
{
    const char *file = frame->file;
    for (const char *leaf = path_leaf(file); file < leaf;) {
        size_t length = strcspn(file, "/") + 1;
        if (!starts_with(file, "./"))
            text_styled(out, frame->position ? STYLE_PLACE : STYLE_PLAIN, "%.*s", (int)length,
                        file);
        file += length;
    }
}

/* `code` is the text of the first frame's line, or NULL. */
static void text_frames(struct text *out, const frame_list *frames, size_t from, size_t to,
                        size_t limit, const char *code)
{
    for (size_t i = from; i < to && i - from < limit; i++) {
        const struct frame *frame = frames->items[i];
        text_add(out, "    ");
        if (frame->python && frame->origin == ORIGIN_USER && !frame_cell(frame))
            text_folder(out, frame);
        text_frame(out, frame);
        if (code && i == from) {
            text_add(out, "\n      ");
            text_code(out, frame, code);
        }
        text_add(out, "\n");
    }
    if (to - from > limit)
        text_add(out, "    ... %zu more frame%s\n", to - from - limit, plural(to - from - limit));
}

/* All that lies outside a notebook's cell is the kernel that runs it. */
static size_t count_without_kernel(const frame_list *frames)
{
    size_t count = frames->count;
    while (count && !frames->items[count - 1]->cell)
        count--;
    return count ? count : frames->count;
}

static void text_thread(struct text *out, const struct catalog *catalog, const frame_list *all,
                        size_t from, size_t to, struct site_place place)
{
    bool has_python = false;
    for (size_t i = from; i < to; i++)
        has_python |= all->items[i]->python;
    AUTO_FREE frame_list frames = {0};
    size_t site = SIZE_MAX, user = SIZE_MAX;
    for (size_t i = from; i < to; i++) {
        const struct frame *frame = all->items[i];
        if (frame == place.frame)
            site = min_u64(site, frames.count);
        if (frame == place_line(place))
            user = min_u64(user, frames.count);
        /* Beside Python frames, the site's name has said all that native ones would. */
        if (frame->python == has_python &&
            (frame->relevance != RELEVANCE_WRAPPER || frame == place.frame))
            *vec_push(&frames) = frame;
    }
    if (!frames.items)
        return;
    frames.count = count_without_kernel(&frames);
    user = min_u64(user, frames.count);
    site = min_u64(site, user);
    text_frames(out, &frames, 0, site, INNER_FRAMES_SHOWN, NULL);
    text_frames(out, &frames, site, user, INNER_FRAMES_SHOWN,
                site < user ? catalog_code(catalog, frames.items[site]) : NULL);
    text_frames(out, &frames, user, frames.count, OUTER_FRAMES_SHOWN,
                user < frames.count ? catalog_code(catalog, frames.items[user]) : NULL);
}

void text_stack(struct text *out, const struct catalog *catalog, uint32_t stack)
{
    struct site_place place = name_site(catalog, stack).place;
    AUTO_FREE frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    size_t from = 0;
    for (size_t i = 0; i < frames.count; i++) {
        if (!stack_heading(parts, i))
            continue;
        text_thread(out, catalog, &frames, from, i, place);
        text_add(out, "  %s\n", stack_heading(parts, i));
        from = i;
    }
    text_thread(out, catalog, &frames, from, frames.count, place);
}

void add_failed_stack(section_list *sections, const struct report *report)
{
    struct section *section = section_add(sections, "Failed at");
    text_add(&section->subtitle, " ");
    text_site_name(&section->subtitle, report->catalog, report->failure->stack);
    text_stack(&section->lines, report->catalog, report->failure->stack);
}

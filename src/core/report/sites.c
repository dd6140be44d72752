#include "core/report/sites.h"

#include "base/units.h"
#include "core/analysis/groups.h"

#include <inttypes.h>

enum {
    GROUPS_SHOWN = 12,
    MEMBERS_SHOWN = 6,
    PINS_SHOWN = 3,
    INNER_FRAMES_SHOWN = 6,
    OUTER_FRAMES_SHOWN = 10,
    SMALL_SHARE = 100, /* a part under this fraction of the whole gets no row of its own */
};

void append_block_count(struct buffer *out, const struct site *site)
{
    if (site->smallest && site->smallest == site->largest)
        buffer_printf(out, "%" PRIu64 " x %s", site->blocks, SIZE(site->smallest));
    else if (site->blocks)
        buffer_printf(out, "%" PRIu64 " block%s", site->blocks, plural(site->blocks));
}

static void append_figures(struct buffer *out, const struct site *site, uint64_t now)
{
    struct buffer count = {0};
    append_block_count(&count, site);
    buffer_printf(out, "%12s  %-18s %8s  ", format_signed_size(site->bytes).text,
                  buffer_string(&count), site->blocks ? DURATION(now - site->oldest) : "");
    vec_free(&count);
}

static void append_members(struct buffer *out, const struct group *group, int64_t least,
                           uint64_t now)
{
    struct site rest = {0};
    size_t shown = 0;
    vec_each (member, &group->members) {
        if (shown == MEMBERS_SHOWN || member->total.bytes < least) {
            site_merge(&rest, &member->total);
            continue;
        }
        shown++;
        append_figures(out, &member->total, now);
        buffer_printf(out, " ");
        if (member->line && group->last_line > group->line->position)
            buffer_printf(out, " line %" PRIu64, member->line->position);
        buffer_printf(out, "%s\n",
                      *member->detail ? member->detail
                      : member->line  ? " directly"
                                      : " with no stack");
    }
    if (shown && shown < group->members.count) {
        append_figures(out, &rest, now);
        buffer_printf(out, "  %zu more\n", group->members.count - shown);
    }
}

void text_sites(struct buffer *out, const struct catalog *catalog, const site_list *sites,
                uint64_t now)
{
    group_list groups = groups_of(catalog, sites);
    struct site all = {0}, rest = {0};
    vec_each (site, sites)
        site_merge(&all, site);
    buffer_printf(out, "%12s  %-18s %8s  %s\n", "size", "blocks", "oldest", "allocated at");
    vec_each (group, &groups) {
        if (group >= groups.items + GROUPS_SHOWN) {
            site_merge(&rest, &group->total);
            continue;
        }
        append_figures(out, &group->total, now);
        append_group_name(out, group);
        buffer_printf(out, "\n");
        if (group->members.count > 1)
            append_members(out, group, all.bytes / SMALL_SHARE, now);
    }
    if (groups.count > GROUPS_SHOWN) {
        append_figures(out, &rest, now);
        buffer_printf(out, "%zu more line%s\n", groups.count - GROUPS_SHOWN,
                      plural(groups.count - GROUPS_SHOWN));
    }
    groups_free(&groups);
}

static void append_pins(struct buffer *out, const struct catalog *catalog, const site_list *sites)
{
    group_list groups = groups_of(catalog, sites);
    for (size_t i = 0; i < groups.count && i < PINS_SHOWN; i++) {
        buffer_printf(out, "%*s", i ? 28 : 2, "");
        append_group_name(out, &groups.items[i]);
        buffer_printf(out, " (");
        append_block_count(out, &groups.items[i].total);
        buffer_printf(out, ")\n");
    }
    if (groups.count > PINS_SHOWN)
        buffer_printf(out, "%28sand %zu more\n", "", groups.count - PINS_SHOWN);
    if (!groups.count)
        buffer_printf(out, "\n");
    groups_free(&groups);
}

void text_pinned(struct buffer *out, const struct catalog *catalog, const struct profile *profile)
{
    uint64_t shown = 0, rest = profile->pinned_count - profile->pinned.count;
    buffer_printf(out, "%12s  %12s  %s\n", "stranded", "of segment", "pinned by");
    vec_each (pinned, &profile->pinned) {
        buffer_printf(out, "%12s  %12s", SIZE(pinned->stranded), SIZE(pinned->size));
        append_pins(out, catalog, &pinned->sites);
        shown += pinned->stranded;
    }
    if (rest)
        buffer_printf(out, "%12s  %12s  in %" PRIu64 " more segment%s\n",
                      SIZE(profile->totals.stranded - shown), "", rest, plural(rest));
}

/* Python names a script started as ./train.py by the working folder and that whole path. */
static void append_folder(struct buffer *out, const char *file)
{
    for (const char *leaf = path_leaf(file); file < leaf;) {
        size_t length = strcspn(file, "/") + 1;
        if (!starts_with(file, "./"))
            buffer_append(out, file, length);
        file += length;
    }
}

static void append_frames(struct buffer *out, const frame_list *frames, size_t from, size_t to,
                          size_t limit)
{
    for (size_t i = from; i < to && i - from < limit; i++) {
        const struct frame *frame = frames->items[i];
        buffer_printf(out, "    ");
        if (frame->python && frame_origin(frame) == ORIGIN_USER)
            append_folder(out, frame->file);
        append_frame(out, frame);
        buffer_printf(out, "\n");
    }
    if (to - from > limit)
        buffer_printf(out, "    ... %zu more frame%s\n", to - from - limit,
                      plural(to - from - limit));
}

static void append_thread(struct buffer *out, const frame_list *all, size_t from, size_t to,
                          const struct frame *line)
{
    bool has_python = false;
    for (size_t i = from; i < to; i++)
        has_python |= all->items[i]->python;
    frame_list frames = {0};
    size_t user = SIZE_MAX;
    /* Beside Python frames, the site's name has said all that native ones would. */
    for (size_t i = from; i < to; i++) {
        if (all->items[i] == line && user == SIZE_MAX)
            user = frames.count;
        if (all->items[i]->python == has_python)
            *vec_push(&frames) = all->items[i];
    }
    user = min_u64(user, frames.count);
    append_frames(out, &frames, 0, user, INNER_FRAMES_SHOWN);
    append_frames(out, &frames, user, frames.count, OUTER_FRAMES_SHOWN);
    vec_free(&frames);
}

void text_stack(struct buffer *out, const struct catalog *catalog, uint32_t stack)
{
    const struct frame *line = name_site(catalog, stack).line;
    frame_list frames = {0};
    struct stack_parts parts = frames_merge(&frames, catalog, stack);
    size_t from = 0;
    for (size_t i = 0; i < frames.count; i++) {
        if (!stack_heading(parts, i))
            continue;
        append_thread(out, &frames, from, i, line);
        buffer_printf(out, "  %s\n", stack_heading(parts, i));
        from = i;
    }
    append_thread(out, &frames, from, frames.count, line);
    vec_free(&frames);
}

void text_block_count(struct text *out, const struct site *site)
{
    append_block_count(&out->plain, site);
}

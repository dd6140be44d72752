/* The tables of live memory by site. */
#include "core/report/code.h"
#include "core/report/material.h"
#include "core/report/report.h"

enum {
    GROUPS_SHOWN = 12,
    MEMBERS_SHOWN = 6,
    PINS_SHOWN = 3,
    SMALL_SHARE = 100,  /* a part under this fraction of the whole gets no row of its own */
    MINOR_SEGMENT = 10, /* the same for a segment, beside the one that strands most */
    QUOTED_SHARE = 10,  /* a library's code is shown for a row with this fraction, or more */
};

void text_block_count(struct text *out, const struct site *site)
{
    if (site->smallest && site->smallest == site->largest)
        text_add(out, "{%" PRIu64 " x} {%s}", site->blocks, SIZE(site->smallest));
    else if (site->blocks)
        text_add(out, "%" PRIu64 " block%s", site->blocks, plural(site->blocks));
}

/* The tensors of `count` members from `members` on, if all their shapes are known. */
static void text_count(struct text *out, const struct site_shapes *shapes, const struct site *total,
                       const struct named_site *members, size_t count)
{
    struct tensor_sum sum = {0};
    for (size_t i = 0; i < count; i++)
        vec_each (stack, &members[i].stacks)
            site_shapes_add(shapes, *stack, &sum);
    if (sum_describes(&sum, total))
        text_tensor_count(out, &sum);
    else
        text_block_count(out, total);
}

void text_group_count(struct text *out, const struct site_shapes *shapes, const struct group *group)
{
    text_count(out, shapes, &group->total, group->members.items, group->members.count);
}

struct site_table {
    struct section *section;
    struct site_shapes shapes;
    uint64_t now;
    const struct catalog *catalog;
    int64_t bytes;
    struct hash_table quoted; /* the lines whose code it has shown, by line_key */
};

/* Adds a row with the code of a frame's line, unless the table has that already. Many rows lie
 * under one line of the user's. */
static void add_code(struct site_table *table, const struct frame *frame, const struct site *row,
                     const char *indent)
{
    if (!frame ||
        (frame_interest(frame) != ORIGIN_USER && row->bytes < table->bytes / QUOTED_SHARE))
        return;
    const char *code = catalog_code(table->catalog, frame);
    if (!code || hash_get(&table->quoted, line_key(frame)))
        return;
    hash_put(&table->quoted, line_key(frame), true);
    for (size_t column = 1; column < table->section->column_count; column++)
        cell_text(table->section);
    struct text *cell = cell_text(table->section);
    text_add(cell, "%s", indent);
    text_code(cell, frame, code);
}

/* Returns the cell for the name of the row that sums those members. */
static struct text *add_row(struct site_table *table, const struct site *total,
                            const struct named_site *members, size_t count)
{
    struct section *section = table->section;
    text_add(cell_text(section), "{%s}", format_signed_size(total->bytes).text);
    text_count(cell_text(section), &table->shapes, total, members, count);
    text_add(cell_text(section), "{%s}", total->blocks ? DURATION(table->now - total->oldest) : "");
    return cell_text(section);
}

static void add_members(struct site_table *table, const struct group *group)
{
    struct site rest = {0};
    size_t shown = 0;
    vec_each (member, &group->members) {
        if (shown == MEMBERS_SHOWN || member->total.bytes < table->bytes / SMALL_SHARE) {
            site_merge(&rest, &member->total);
            continue;
        }
        shown++;
        text_member_name(add_row(table, &member->total, member, 1), group, member);
        add_code(table, member->place.frame, &member->total, "    ");
    }
    if (shown && shown < group->members.count)
        text_add(add_row(table, &rest, NULL, 0), "  %zu more", group->members.count - shown);
}

/* llabs is undefined for the least value, which a damaged trace can have. */
static uint64_t magnitude(int64_t bytes)
{
    return bytes < 0 ? -(uint64_t)bytes : (uint64_t)bytes;
}

static void add_site_table(section_list *sections, const char *title, const struct catalog *catalog,
                           const site_list *sites, const struct evidence *evidence, uint64_t now)
{
    static const struct table_column columns[] = {
        {.title = "size", .width = 12},
        {.title = "blocks", .width = -18},
        {.title = "oldest", .width = 8, .is_narrow = true},
        {.title = "allocated at"},
    };
    struct site_table table = {table_add(sections, NULL, title, columns),
                               site_shapes_of(catalog, evidence), now, .catalog = catalog};
    CLEANUP(groups_free) group_list groups = groups_of(catalog, sites);
    struct site all = {0}, rest = {0};
    vec_each (site, sites)
        site_merge(&all, site);
    table.bytes = all.bytes;
    size_t shown = 0, summed = 0;
    uint64_t whole = magnitude(all.bytes), left = 0;
    vec_each (group, &groups)
        left += magnitude(group->total.bytes);
    vec_each (group, &groups) {
        uint64_t bytes = magnitude(group->total.bytes);
        if (summed || shown == GROUPS_SHOWN ||
            can_sum_rest(bytes, left, groups.count - shown, whole)) {
            site_merge(&rest, &group->total);
            summed++;
            continue;
        }
        shown++;
        left -= bytes;
        text_group_name(add_row(&table, &group->total, group->members.items, group->members.count),
                        group);
        add_code(&table, group->place.under, &group->total, "  ");
        if (group->place.frame && group->last_line == group->place.frame->position)
            add_code(&table, group->place.frame, &group->total, "  ");
        if (group->members.count > 1)
            add_members(&table, group);
    }
    if (summed)
        text_add(add_row(&table, &rest, NULL, 0), "%zu more line%s", summed, plural(summed));
    site_shapes_free(&table.shapes);
    hash_clear(&table.quoted);
}

void text_sites(struct text *out, const struct catalog *catalog, const site_list *sites,
                const struct evidence *evidence, uint64_t now)
{
    CLEANUP(sections_free) section_list sections = {0};
    add_site_table(&sections, "", catalog, sites, evidence, now);
    text_table(out, sections.items);
}

/* The last cell of a segment's row, and a row for each further line that pins the segment. */
static void add_pins(struct section *table, const struct catalog *catalog, const site_list *sites)
{
    CLEANUP(groups_free) group_list groups = groups_of(catalog, sites);
    struct text *cell = cell_text(table);
    for (size_t i = 0; i < groups.count && i <= PINS_SHOWN; i++) {
        for (size_t column = 0; i && column < table->column_count; column++)
            cell = cell_text(table);
        if (i == PINS_SHOWN) {
            text_add(cell, "and %zu more", groups.count - PINS_SHOWN);
        } else {
            text_group_name(cell, &groups.items[i]);
            text_add(cell, " (");
            text_block_count(cell, &groups.items[i].total);
            text_add(cell, ")");
        }
    }
}

/* Such a row would tell nothing new. */
static bool is_like(const struct pinned_segment *a, const struct pinned_segment *b)
{
    bool is_same =
        a->stranded == b->stranded && a->size == b->size && a->sites.count == b->sites.count;
    for (size_t i = 0; is_same && i < a->sites.count; i++)
        is_same = a->sites.items[i].stack == b->sites.items[i].stack;
    return is_same;
}

static void add_stranded(section_list *sections, const struct report *report)
{
    static const struct table_column columns[] = {
        {.title = "stranded", COLUMN_BYTES, 12},
        {.title = "of segment", COLUMN_BYTES, 12},
        {.title = "pinned by"},
    };
    const struct profile *profile = report->profile;
    struct section *table = table_add(sections, NULL, "Stranded", columns);
    uint64_t shown = 0, rest = profile->pinned_count;
    text_add(&table->subtitle, ": idle, but empty_cache() cannot return it");
    vec_each (pinned, &profile->pinned) {
        if (pinned->stranded < profile->pinned.items->stranded / MINOR_SEGMENT)
            break;
        if (pinned != profile->pinned.items && is_like(pinned, pinned - 1))
            continue;
        rest--;
        cell_number(table, pinned->stranded);
        cell_number(table, pinned->size);
        add_pins(table, report->catalog, &pinned->sites);
        shown += pinned->stranded;
    }
    if (rest) {
        cell_number(table, profile->totals.stranded - shown);
        cell_text(table);
        text_add(cell_text(table), "in %" PRIu64 " more segment%s", rest, plural(rest));
    }
}

static bool details_stranded(const struct report *report)
{
    const struct totals *totals = &report->profile->totals;
    return !is_small_part(totals->stranded, totals_traced(totals)) ||
           diagnosis_find(&report->diagnosis, "fragmentation");
}

bool report_details_outside(const struct report *report)
{
    const struct totals *totals = &report->profile->totals;
    return !is_small_part(totals->other + totals->other_idle, totals_traced(totals));
}

void add_sites(section_list *sections, const struct report *report)
{
    const struct profile *profile = report->profile;
    if (profile->sites.count)
        add_site_table(sections, profile->has_tensors ? "Live tensors" : "Live blocks",
                       report->catalog, &profile->sites, report->evidence, profile->time);
    if (profile->pinned.count && details_stranded(report))
        add_stranded(sections, report);
    if (profile->other_sites.count && report_details_outside(report))
        add_site_table(sections, "Outside PyTorch's allocator", report->catalog,
                       &profile->other_sites, NULL, profile->time);
}

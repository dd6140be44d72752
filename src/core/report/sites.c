/* The tables of live memory by site. */
#include "core/report/report.h"

#include "core/analysis/groups.h"

enum {
    GROUPS_SHOWN = 12,
    MEMBERS_SHOWN = 6,
    PINS_SHOWN = 3,
    SMALL_SHARE = 100, /* a part under this fraction of the whole gets no row of its own */
};

void text_block_count(struct text *out, const struct site *site)
{
    if (site->smallest && site->smallest == site->largest)
        text_add(out, "{%" PRIu64 " x} {%s}", site->blocks, SIZE(site->smallest));
    else if (site->blocks)
        text_add(out, "%" PRIu64 " block%s", site->blocks, plural(site->blocks));
}

/* Returns the cell for the site's name. */
static struct text *add_row(struct section *table, const struct site *site, uint64_t now)
{
    text_add(cell_text(table), "{%s}", format_signed_size(site->bytes).text);
    text_block_count(cell_text(table), site);
    text_add(cell_text(table), "{%s}", site->blocks ? DURATION(now - site->oldest) : "");
    return cell_text(table);
}

static void add_members(struct section *table, const struct group *group, int64_t least,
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
        text_member_name(add_row(table, &member->total, now), group, member);
    }
    if (shown && shown < group->members.count)
        text_add(add_row(table, &rest, now), "  %zu more", group->members.count - shown);
}

static void add_site_table(section_list *sections, const char *title, const struct catalog *catalog,
                           const site_list *sites, uint64_t now)
{
    static const struct table_column columns[] = {
        {.title = "size", .width = 12},
        {.title = "blocks", .width = -18},
        {.title = "oldest", .width = 8, .is_narrow = true},
        {.title = "allocated at"},
    };
    struct section *table = table_add(sections, NULL, title, columns);
    CLEANUP(groups_free) group_list groups = groups_of(catalog, sites);
    struct site all = {0}, rest = {0};
    vec_each (site, sites)
        site_merge(&all, site);
    vec_each (group, &groups) {
        if (group >= groups.items + GROUPS_SHOWN) {
            site_merge(&rest, &group->total);
            continue;
        }
        text_group_name(add_row(table, &group->total, now), group);
        if (group->members.count > 1)
            add_members(table, group, all.bytes / SMALL_SHARE, now);
    }
    if (groups.count > GROUPS_SHOWN)
        text_add(add_row(table, &rest, now), "%zu more line%s", groups.count - GROUPS_SHOWN,
                 plural(groups.count - GROUPS_SHOWN));
}

void text_sites(struct text *out, const struct catalog *catalog, const site_list *sites,
                uint64_t now)
{
    CLEANUP(sections_free) section_list sections = {0};
    add_site_table(&sections, "", catalog, sites, now);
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

static void add_stranded(section_list *sections, const struct report *report)
{
    static const struct table_column columns[] = {
        {.title = "stranded", COLUMN_BYTES, 12},
        {.title = "of segment", COLUMN_BYTES, 12},
        {.title = "pinned by"},
    };
    const struct profile *profile = report->profile;
    struct section *table = table_add(sections, NULL, "Stranded", columns);
    uint64_t shown = 0, rest = profile->pinned_count - profile->pinned.count;
    text_add(&table->subtitle, ": idle, but empty_cache() cannot return it");
    vec_each (pinned, &profile->pinned) {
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

void add_sites(section_list *sections, const struct report *report)
{
    const struct profile *profile = report->profile;
    if (profile->sites.count)
        add_site_table(sections, profile->has_tensors ? "Live tensors" : "Live blocks",
                       report->catalog, &profile->sites, profile->time);
    if (profile->pinned.count)
        add_stranded(sections, report);
    if (profile->other_sites.count)
        add_site_table(sections, "Outside PyTorch's allocator", report->catalog,
                       &profile->other_sites, profile->time);
}

#include "core/analysis/groups.h"

#include "base/hash.h"

typedef VEC(struct named_site) named_list;

static uint64_t function_key(const struct frame *line)
{
    return line ? hash_text(hash_text(1, line->file), line->function) : 0;
}

static bool is_same_call(const struct frame *a, const struct frame *b)
{
    return a == b || (a && b && a->position == b->position && !strcmp(a->file, b->file));
}

static int compare_totals(const struct site *a, const struct site *b)
{
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : compare_u64(a->oldest, b->oldest);
}

static int largest_member_first(const void *left, const void *right)
{
    const struct named_site *a = left, *b = right;
    int order = compare_totals(&a->total, &b->total);
    return order ? order : compare_u64(a->total.stack, b->total.stack);
}

static int largest_group_first(const void *left, const void *right)
{
    const struct group *a = left, *b = right;
    int order = compare_totals(&a->total, &b->total);
    return order ? order : largest_member_first(a->members.items, b->members.items);
}

static named_list name_sites(const struct catalog *catalog, const site_list *sites)
{
    named_list named = {0};
    CLEANUP(hash_clear) struct hash_table positions = {0};
    vec_each (site, sites) {
        struct site_name name = name_site(catalog, site->stack);
        struct text detail = {0};
        text_site_detail(&detail, &name);
        uint64_t key = hash_text(line_key(name.line), text_string(&detail));
        uint64_t position = hash_get(&positions, key);
        if (position) {
            struct named_site *same = &named.items[position - 1];
            site_merge(&same->total, site);
            same->has_many_calls |= !is_same_call(same->line, name.line);
            text_free(&detail);
        } else {
            *vec_push(&named) = (struct named_site){*site, name.line, false, detail, {0}};
            hash_put(&positions, key, position = named.count);
        }
        *vec_push(&named.items[position - 1].stacks) = site->stack;
    }
    return named;
}

static void add_member(group_list *groups, struct hash_table *positions, uint64_t key,
                       const struct named_site *member)
{
    uint64_t position = hash_get(positions, key);
    if (!position || position > groups->count) {
        *vec_push(groups) = (struct group){.line = member->line};
        position = groups->count;
        hash_put(positions, key, position);
    }
    struct group *group = &groups->items[position - 1];
    site_merge(&group->total, &member->total);
    *vec_push(&group->members) = *member;
    group->has_many_calls |= member->has_many_calls || !is_same_call(group->line, member->line);
    if (!member->line || !member->line->python)
        return;
    group->last_line = max_u64(group->last_line, member->line->position);
    if (member->line->position < group->line->position)
        group->line = member->line;
}

static uint64_t chain_key(const struct group *line)
{
    bool is_uniform = line->total.smallest && line->total.smallest == line->total.largest;
    bool can_chain = is_uniform && line->line && line->line->python &&
                     strcmp(line->line->function, "<module>") != 0;
    return can_chain ? hash_step(~function_key(line->line), line->total.smallest)
                     : line_key(line->line);
}

group_list groups_of(const struct catalog *catalog, const site_list *sites)
{
    AUTO_FREE named_list named = name_sites(catalog, sites);
    AUTO_FREE group_list lines = {0};
    CLEANUP(hash_clear) struct hash_table line_positions = {0}, positions = {0};
    group_list groups = {0};
    vec_each (member, &named)
        add_member(&lines, &line_positions, line_key(member->line), member);
    vec_each (line, &lines) {
        vec_each (member, &line->members)
            add_member(&groups, &positions, chain_key(line), member);
        vec_free(&line->members);
    }
    vec_each (group, &groups)
        vec_sort(&group->members, largest_member_first);
    vec_sort(&groups, largest_group_first);
    return groups;
}

void groups_free(group_list *groups)
{
    vec_each (group, groups) {
        vec_each (member, &group->members) {
            text_free(&member->detail);
            vec_free(&member->stacks);
        }
        vec_free(&group->members);
    }
    vec_free(groups);
}

void text_group_name(struct text *out, const struct group *group)
{
    const struct frame *line = group->line;
    if (!line) {
        text_add(out, group->total.bytes < 0 ? "(freed unseen)" : UNKNOWN_SITE);
    } else if (group->last_line > line->position) {
        text_styled(out, STYLE_PLACE, "%s:%" PRIu64 "-%" PRIu64, frame_short_file(line),
                    line->position, group->last_line);
        text_add(out, " %s", line->function);
    } else if (group->has_many_calls) {
        text_line(out, line);
    } else {
        text_frame(out, line);
    }
    if (group->members.count == 1)
        text_add(out, "%p", &group->members.items[0].detail);
}

void text_member_name(struct text *out, const struct group *group, const struct named_site *member)
{
    text_add(out, " ");
    if (member->line && group->last_line > group->line->position)
        text_add(out, " line %" PRIu64, member->line->position);
    if (member->detail.plain.count)
        text_add(out, "%p", &member->detail);
    else
        text_add(out, member->line ? " directly" : " with no stack");
}

#include "core/analysis/groups.h"

#include "base/hash.h"

typedef VEC(struct named_site) named_list;

static uint64_t function_key(struct site_place place)
{
    return hash_text(hash_text(line_key(place.under), place.frame->file),
                     frame_function(place.frame));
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

struct caller_finder callers_among(const struct catalog *catalog, const site_list *sites)
{
    struct caller_finder finder = {.catalog = catalog};
    vec_each (site, sites)
        callers_add(&finder, site->stack);
    callers_settle(&finder);
    return finder;
}

static named_list name_sites(const struct catalog *catalog, const site_list *sites)
{
    named_list named = {0};
    CLEANUP(hash_clear) struct hash_table positions = {0};
    CLEANUP(callers_free) struct caller_finder finder = callers_among(catalog, sites);
    vec_each (site, sites) {
        struct site_name name = name_site(catalog, site->stack);
        struct callers callers = callers_of(&finder, site->stack);
        struct text detail = {0};
        text_site_detail(&detail, &name);
        uint64_t key = hash_text(place_key(name.place), text_string(&detail));
        for (size_t i = 0; i < MAX_CALLERS; i++)
            key = hash_step(~key, line_key(callers.frames[i]));
        uint64_t position = hash_get(&positions, key);
        if (position) {
            struct named_site *same = &named.items[position - 1];
            site_merge(&same->total, site);
            same->has_many_calls |= !is_same_place(same->place.frame, name.place.frame);
            text_free(&detail);
        } else {
            *vec_push(&named) = (struct named_site){
                .total = *site, .place = name.place, .callers = callers, .detail = detail};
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
        *vec_push(groups) = (struct group){.place = member->place, .has_one_detail = true};
        position = groups->count;
        hash_put(positions, key, position);
    }
    struct group *group = &groups->items[position - 1];
    const struct frame *line = member->place.frame;
    site_merge(&group->total, &member->total);
    *vec_push(&group->members) = *member;
    group->has_many_calls |= member->has_many_calls || !is_same_place(group->place.frame, line);
    group->has_one_detail &=
        !strcmp(text_string(&member->detail), text_string(&group->members.items->detail));
    if (!line || !line->python)
        return;
    group->last_line = max_u64(group->last_line, line->position);
    if (line->position < group->place.frame->position)
        group->place.frame = line;
}

static uint64_t chain_key(const struct group *line)
{
    const struct frame *frame = line->place.frame;
    bool is_uniform = line->total.smallest && line->total.smallest == line->total.largest;
    bool can_chain =
        is_uniform && frame && frame->python && strcmp(frame->function, "<module>") != 0;
    return can_chain ? hash_step(~function_key(line->place), line->total.smallest)
                     : place_key(line->place);
}

group_list groups_of(const struct catalog *catalog, const site_list *sites)
{
    AUTO_FREE named_list named = name_sites(catalog, sites);
    AUTO_FREE group_list lines = {0};
    CLEANUP(hash_clear) struct hash_table line_positions = {0}, positions = {0};
    group_list groups = {0};
    vec_each (member, &named)
        add_member(&lines, &line_positions, place_key(member->place), member);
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

static bool spans_lines(const struct group *group)
{
    return group->place.frame && group->last_line > group->place.frame->position;
}

static bool shows_detail(const struct group *group)
{
    return group->has_one_detail && !spans_lines(group);
}

static void text_group_line(struct text *out, const struct group *group)
{
    const struct frame *line = group->place.frame;
    if (!line) {
        text_add(out, group->total.bytes < 0 ? "(freed unseen)" : UNKNOWN_SITE);
    } else if (spans_lines(group)) {
        text_python_place(out, line, group->last_line);
        text_python_function(out, line);
    } else {
        text_site_frame(out, line, group->has_many_calls);
    }
}

void text_group_name(struct text *out, const struct group *group)
{
    text_group_line(out, group);
    if (shows_detail(group))
        text_add(out, "%p", &group->members.items[0].detail);
    text_site_context(out, group->place);
}

void text_group_place(struct text *out, const struct group *group)
{
    text_group_line(out, group);
    text_site_context(out, group->place);
}

void text_member_name(struct text *out, const struct group *group, const struct named_site *member)
{
    CLEANUP(text_free) struct text callers = {0};
    text_callers(&callers, member->callers);
    text_add(out, " ");
    if (shows_detail(group) && callers.plain.count) {
        text_slice(out, &callers, strlen(","), callers.plain.count);
        return;
    }
    if (spans_lines(group))
        text_add(out, " line %" PRIu64, member->place.frame->position);
    if (member->detail.plain.count)
        text_add(out, "%p", &member->detail);
    else
        text_add(out, member->place.frame ? " directly" : " with no stack");
    text_add(out, "%p", &callers);
}

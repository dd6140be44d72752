#include "tools/diff/sites.h"

#include "core/stacks/naming.h"

struct entry {
    uint64_t function, part;
    uint64_t route; /* every function on the stack */
    enum side side;
    const struct site *site;
};

struct matcher {
    const struct file_pairs *files;
    const struct catalog *const *catalogs;
    VEC(struct entry) entries;
    struct hash_table route_bytes[SIDES];
    struct hash_table sizes[SIDES]; /* which routes have a site of which size */
};

static const char *function_of(const struct frame *frame)
{
    return *frame->qualified ? frame->qualified : frame->function;
}

static uint64_t function_key(const struct matcher *matcher, enum side side,
                             const struct frame *frame)
{
    return frame ? hash_text(files_key(matcher->files, side, frame), function_of(frame)) : 0;
}

static void append_function(struct buffer *out, const struct matcher *matcher, enum side side,
                            const struct frame *frame)
{
    const char *file = files_label(matcher->files, side, frame);
    if (frame->python)
        buffer_printf(out, "%s %s", file, function_of(frame));
    else
        buffer_printf(out, "%s (%s)", *frame->function ? frame->function : "unnamed", file);
}

/* The innermost function of a package under the user's line, unless the line called it itself. */
static const struct frame *inner_function(const frame_list *frames, const struct site_name *name)
{
    const struct frame *inner = NULL;
    bool is_deep = false;
    vec_each (frame, frames) {
        /* The line may have a lambda's frame before its own. */
        if (name->line && (*frame)->position == name->line->position &&
            !strcmp((*frame)->file, name->line->file))
            break;
        if (inner && (*frame)->python)
            is_deep |= strcmp(function_of(*frame), function_of(inner)) != 0;
        else if (frame_origin(*frame) == ORIGIN_PACKAGE)
            inner = *frame;
    }
    return is_deep ? inner : NULL;
}

/* As a report names the call, with the function inside the library after it. */
static void append_part(struct buffer *out, const struct matcher *matcher, enum side side,
                        const frame_list *frames, struct site_name name)
{
    const struct frame *inner = inner_function(frames, &name);
    struct buffer library = {0};
    append_binary_stem(&library, name.library);
    *name.library = '\0';
    if (inner) {
        if (*name.call)
            buffer_printf(out, " -> %s", name.call);
        buffer_printf(out, " -> ");
        append_function(out, matcher, side, inner);
        *name.call = '\0';
    }
    append_site_detail(out, &name);
    if (library.count)
        buffer_printf(out, " -> %s", buffer_string(&library));
    vec_free(&library);
}

/* Appends the part's name to `part`, and returns the user's frame. */
static const struct frame *describe(const struct matcher *matcher, enum side side, uint32_t stack,
                                    frame_list *frames, struct buffer *part)
{
    struct site_name name = name_site(matcher->catalogs[side], stack);
    frames_merge(frames, matcher->catalogs[side], stack);
    append_part(part, matcher, side, frames, name);
    return name.line;
}

static uint64_t size_key(const struct entry *entry)
{
    return hash_step(entry->route, (uint64_t)entry->site->bytes);
}

static void add_entry(struct matcher *matcher, enum side side, const struct site *site)
{
    frame_list frames = {0};
    struct buffer part = {0};
    const struct frame *line = describe(matcher, side, site->stack, &frames, &part);
    struct entry entry = {
        .function = function_key(matcher, side, line), .side = side, .site = site};
    entry.route = entry.part = hash_text(entry.function, buffer_string(&part));
    uint64_t previous = 0;
    vec_each (frame, &frames) {
        uint64_t key = (*frame)->python == line->python ? function_key(matcher, side, *frame) : 0;
        if (key && key != previous)
            entry.route = hash_step(entry.route, previous = key);
    }
    struct hash_table *routes = &matcher->route_bytes[side];
    if (site->bytes > 0)
        hash_put(routes, entry.route,
                 max_u64(1, hash_get(routes, entry.route) + (uint64_t)site->bytes));
    hash_put(&matcher->sizes[side], size_key(&entry), 1);
    *vec_push(&matcher->entries) = entry;
    vec_free(&frames);
    vec_free(&part);
}

static int by_part(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_u64(a->function, b->function);
    order = order ? order : compare_u64(a->part, b->part);
    return order ? order : compare_u64(a->site->stack, b->site->stack);
}

static int64_t route_excess(const struct matcher *matcher, const struct entry *entry)
{
    return (int64_t)(hash_get(&matcher->route_bytes[entry->side], entry->route) -
                     hash_get(&matcher->route_bytes[other_side(entry->side)], entry->route));
}

static bool has_twin(const struct matcher *matcher, const struct entry *entry)
{
    return hash_get(&matcher->sizes[other_side(entry->side)], size_key(entry));
}

/* The largest stack under a name is often one that did not change, such as the weights'. */
static bool shows_more(const struct matcher *matcher, const struct entry *a, const struct entry *b)
{
    if (route_excess(matcher, a) != route_excess(matcher, b))
        return route_excess(matcher, a) > route_excess(matcher, b);
    if (has_twin(matcher, a) != has_twin(matcher, b))
        return has_twin(matcher, b);
    return a->site->bytes != b->site->bytes ? a->site->bytes > b->site->bytes
                                            : a->site->newest > b->site->newest;
}

static struct change sum_entries(const struct matcher *matcher, const struct entry *first,
                                 const struct entry *end, bool is_part)
{
    struct change change = {0};
    const struct entry *best[SIDES] = {0};
    for (const struct entry *entry = first; entry < end; entry++) {
        change.bytes[entry->side] += (uint64_t)entry->site->bytes;
        change.blocks[entry->side] += entry->site->blocks;
        if (!best[entry->side] || shows_more(matcher, entry, best[entry->side])) {
            best[entry->side] = entry;
            change.stacks[entry->side] = entry->site->stack;
        }
    }
    enum side side = best[AFTER] ? AFTER : BEFORE;
    frame_list frames = {0};
    struct buffer part = {0}, name = {0};
    const struct frame *line = describe(matcher, side, change.stacks[side], &frames, &part);
    if (is_part)
        buffer_printf(&name, "%s", part.count ? buffer_string(&part) + strlen(" -> ") : "");
    else if (line)
        append_function(&name, matcher, side, line);
    else
        buffer_printf(&name, UNKNOWN_SITE);
    change.name = (char *)buffer_string(&name);
    vec_free(&frames);
    vec_free(&part);
    return change;
}

static int most_growth_first(const void *left, const void *right)
{
    const struct change *a = left, *b = right; /* a function_change begins with one */
    int64_t growth_a = growth_of(a->bytes), growth_b = growth_of(b->bytes);
    int order = (growth_a < growth_b) - (growth_a > growth_b);
    order = order ? order : compare_u64(b->bytes[AFTER], a->bytes[AFTER]);
    return order ? order : strcmp(a->name, b->name);
}

static struct function_change sum_function(const struct matcher *matcher, const struct entry *first,
                                           const struct entry *end)
{
    struct function_change function = {.total = sum_entries(matcher, first, end, false)};
    for (const struct entry *next = first; first < end; first = next) {
        while (next < end && next->part == first->part)
            next++;
        *vec_push(&function.parts) = sum_entries(matcher, first, next, true);
    }
    vec_sort(&function.parts, most_growth_first);
    return function;
}

change_list sites_compare(const struct file_pairs *files,
                          const struct catalog *const catalogs[SIDES],
                          const site_list *const sites[SIDES])
{
    struct matcher matcher = {.files = files, .catalogs = catalogs};
    change_list changes = {0};
    for (enum side side = BEFORE; side < SIDES; side++)
        vec_each (site, sites[side])
            add_entry(&matcher, side, site);
    vec_sort(&matcher.entries, by_part);
    const struct entry *entries = matcher.entries.items;
    for (size_t first = 0, next = 0; first < matcher.entries.count; first = next) {
        while (next < matcher.entries.count && entries[next].function == entries[first].function)
            next++;
        *vec_push(&changes) = sum_function(&matcher, entries + first, entries + next);
    }
    vec_sort(&changes, most_growth_first);
    for (enum side side = BEFORE; side < SIDES; side++) {
        hash_clear(&matcher.route_bytes[side]);
        hash_clear(&matcher.sizes[side]);
    }
    vec_free(&matcher.entries);
    return changes;
}

void changes_free(change_list *changes)
{
    vec_each (function, changes) {
        vec_each (part, &function->parts)
            free(part->name);
        vec_free(&function->parts);
        free(function->total.name);
    }
    vec_free(changes);
}

#include "tools/diff/sites.h"

#include "core/stacks/naming.h"

struct entry {
    uint64_t function, part;
    uint64_t call_path; /* a hash of every function on the stack */
    enum side side;
    const struct site *site;
};

struct matcher {
    const struct file_pairs *files;
    const struct catalog *const *catalogs;
    VEC(struct entry) entries;
    struct hash_table path_bytes[SIDES];
    struct hash_table sizes[SIDES]; /* which call paths have a site of which size */
};

/* In full, since two functions may each define one of the same name. */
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

static void add_step(struct text *out, const char *name)
{
    if (!*name)
        return;
    text_add(out, " ");
    text_step(out, name);
}

/* Appends the way from the user's line to the site, and on as a report names it. Returns the user's
 * frame. */
static const struct frame *append_part(struct text *out, const struct matcher *matcher,
                                       enum side side, uint32_t stack)
{
    struct site_name name = name_site(matcher->catalogs[side], stack);
    AUTO_FREE struct buffer library = {0}, function = {0};
    append_binary_stem(&library, name.library);
    *name.library = '\0';
    if (name.place.under) {
        add_step(out, name.line_call);
        append_function(&function, matcher, side, name.place.frame);
        add_step(out,
                 is_named_by(name.place.frame, name.line_call) ? "" : buffer_string(&function));
    }
    text_site_detail(out, &name);
    add_step(out, buffer_string(&library));
    return place_line(name.place);
}

static uint64_t size_key(const struct entry *entry)
{
    return hash_step(entry->call_path, (uint64_t)entry->site->bytes);
}

static void add_entry(struct matcher *matcher, enum side side, const struct site *site)
{
    AUTO_FREE frame_list frames = {0};
    CLEANUP(text_free) struct text part = {0};
    const struct frame *line = append_part(&part, matcher, side, site->stack);
    frames_merge(&frames, matcher->catalogs[side], site->stack);
    struct entry entry = {
        .function = function_key(matcher, side, line), .side = side, .site = site};
    entry.call_path = entry.part = hash_text(entry.function, text_string(&part));
    uint64_t previous = 0;
    vec_each (frame, &frames) {
        uint64_t key = (*frame)->python == line->python ? function_key(matcher, side, *frame) : 0;
        if (key && key != previous)
            entry.call_path = hash_step(entry.call_path, previous = key);
    }
    struct hash_table *paths = &matcher->path_bytes[side];
    if (site->bytes > 0)
        hash_put(paths, entry.call_path,
                 max_u64(1, hash_get(paths, entry.call_path) + (uint64_t)site->bytes));
    hash_put(&matcher->sizes[side], size_key(&entry), 1);
    *vec_push(&matcher->entries) = entry;
}

static int by_part(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int order = compare_u64(a->function, b->function);
    order = order ? order : compare_u64(a->part, b->part);
    return order ? order : compare_u64(a->site->stack, b->site->stack);
}

static int64_t path_excess(const struct matcher *matcher, const struct entry *entry)
{
    return (int64_t)(hash_get(&matcher->path_bytes[entry->side], entry->call_path) -
                     hash_get(&matcher->path_bytes[other_side(entry->side)], entry->call_path));
}

static bool has_same_size_site(const struct matcher *matcher, const struct entry *entry)
{
    return hash_get(&matcher->sizes[other_side(entry->side)], size_key(entry));
}

/* Whether `a` is the better example of a change. The largest stack under a name is often one that
 * did not change, such as the weights'. */
static bool shows_more(const struct matcher *matcher, const struct entry *a, const struct entry *b)
{
    if (path_excess(matcher, a) != path_excess(matcher, b))
        return path_excess(matcher, a) > path_excess(matcher, b);
    if (has_same_size_site(matcher, a) != has_same_size_site(matcher, b))
        return has_same_size_site(matcher, b);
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
    const struct frame *line = append_part(&change.name, matcher, side, change.stacks[side]);
    if (!is_part) {
        text_free(&change.name);
        if (line)
            append_function(&change.name.plain, matcher, side, line);
        else
            text_add(&change.name, UNKNOWN_SITE);
    }
    return change;
}

static int most_growth_first(const void *left, const void *right)
{
    const struct change *a = left, *b = right; /* a function_change begins with one */
    int64_t growth_a = growth_of(a->bytes), growth_b = growth_of(b->bytes);
    int order = (growth_a < growth_b) - (growth_a > growth_b);
    order = order ? order : compare_u64(b->bytes[AFTER], a->bytes[AFTER]);
    return order ? order : strcmp(text_string(&a->name), text_string(&b->name));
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
        hash_clear(&matcher.path_bytes[side]);
        hash_clear(&matcher.sizes[side]);
    }
    vec_free(&matcher.entries);
    return changes;
}

void changes_free(change_list *changes)
{
    vec_each (function, changes) {
        vec_each (part, &function->parts)
            text_free(&part->name);
        vec_free(&function->parts);
        text_free(&function->total.name);
    }
    vec_free(changes);
}

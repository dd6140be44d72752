#include "core/causes/rules.h"

#include "core/analysis/groups.h"

struct text *useless_add(remark_list *list, const char *remedy)
{
    struct remark *remark = vec_push(list);
    *remark = (struct remark){.title = remedy};
    return &remark->reason;
}

enum answer too_few_steps(const struct situation *situation, struct rule_result *result)
{
    uint64_t count = situation->evidence->series[SERIES_OUTER].count;
    if (!count)
        return not_judged(result, "no step has finished");
    return not_judged(result, "only %" PRIu64 " %s finished", count,
                      evidence_pass_name(situation->evidence, count != 1));
}

static void text_saving(struct text *out, const struct fix *fix, uint64_t lack)
{
    if (fix->saving.precision == SAVES_SOME)
        return;
    text_add(out, " Saves %s{%s}", fix->saving.precision == SAVES_AT_MOST ? "at most " : "",
             SIZE(fix->saving.bytes));
    if (lack)
        text_add(out, "%s the job lacks at least {%s}", fix->is_too_small ? ", but" : ";",
                 SIZE(lack));
    text_add(out, ".");
}

void offer(const struct situation *situation, struct rule_result *result, enum fix_kind kind,
           struct saving saving, unsigned terms, const struct text *name)
{
    vec_each (other, &result->cause.fixes)
        if (strcmp(fix_id(other->kind), fix_id(kind)) == 0)
            return;
    bool is_full = !situation->is_capped && !situation->has_plenty;
    uint64_t lack = is_full ? situation->need.lack : 0;
    struct fix *fix = vec_push(&result->cause.fixes);
    *fix = (struct fix){kind, saving, saving.precision != SAVES_SOME && saving.bytes < lack,
                        .weight = saving.bytes};
    fix->weight = saving.precision == SAVES_AT_MOST ? fix->weight / 10 * 9 : fix->weight;
    /* A fix that changes the job, or is not enough by itself, leads only if it saves far more. */
    fix->weight /= fix_is_drastic(kind) ? 4 : 1;
    fix->weight /= fix->is_too_small ? 4 : 1;
    text_fix(&fix->text, kind, situation->inventory.terms | terms, name);
    text_saving(&fix->text, fix, lack);
    /* It needs a command to run. */
    if ((kind == FIX_SMALLER_BATCH || kind == FIX_FEWER_SEQUENCES) &&
        !(situation->inventory.terms & IN_NOTEBOOK))
        text_add(&fix->text, " cutrace fit finds the largest that fits.");
}

static int heaviest_first(const void *left, const void *right)
{
    const struct fix *a = left, *b = right;
    return a->weight != b->weight ? compare_u64(b->weight, a->weight)
                                  : compare_u64(a->kind, b->kind);
}

void rank_fixes(struct rule_result *result, size_t first)
{
    __auto_type fixes = &result->cause.fixes;
    if (fixes->count > first)
        qsort(fixes->items + first, fixes->count - first, sizeof *fixes->items, heaviest_first);
}

enum answer found(struct rule_result *result, enum confidence confidence)
{
    result->cause.confidence = confidence;
    return FOUND;
}

void attribute(struct rule_result *result, struct site site, uint64_t bytes)
{
    if (!bytes)
        return;
    if (bytes < site_bytes(&site)) /* how many blocks that is, is known only if they are alike */
        site.blocks = site.smallest && site.smallest == site.largest ? bytes / site.smallest : 0;
    site.bytes = (int64_t)bytes;
    *vec_push(&result->cause.sites) = site;
    result->cause.bytes += bytes;
}

void attribute_all(struct rule_result *result, const site_list *sites)
{
    vec_each (site, sites)
        attribute(result, *site, site_bytes(site));
}

void attribute_item(struct rule_result *result, const struct item *item)
{
    const struct tensor_set *set = &item->set;
    struct site site = item->study->site;
    site.stack = set->stack;
    site.bytes = (int64_t)set->bytes;
    site.blocks = set->blocks;
    *vec_push(&result->cause.sites) = site;
    *vec_push(&result->sets) = *set;
    result->cause.bytes += set->bytes;
}

void forget_attribution(struct rule_result *result)
{
    result->cause.bytes = result->cause.sites.count = result->sets.count = 0;
}

void attribute_request(const struct situation *situation, struct rule_result *result)
{
    uint64_t size = min_u64(situation->requested, INT64_MAX), now = situation->profile->time;
    uint32_t stack =
        situation->evidence ? situation->evidence->failed.site.stack : situation->failure->stack;
    struct site site = {stack, (int64_t)size, size != 0, size, size, now, now};
    *vec_push(&result->cause.sites) = site;
    result->cause.bytes += size;
}

/* Cuts at a character's start, so that the text stays valid UTF-8. */
static const struct text *keep_name(struct rule_result *result, struct text *whole)
{
    enum { LONGEST = 399 };
    size_t length = min_u64(whole->plain.count, LONGEST);
    while (length && (text_string(whole)[length] & 0xc0) == 0x80)
        length--;
    text_free(&result->name);
    text_slice(&result->name, whole, 0, length);
    text_free(whole);
    return &result->name;
}

/* The largest site under the largest of the user's lines. A library may spread that line's memory
 * over many sites, each smaller than another line's. */
const struct text *largest_line(const struct situation *situation, struct rule_result *result)
{
    enum { LONG_PLACE = 85 };
    struct text text = {0};
    CLEANUP(groups_free) group_list groups = groups_of(situation->catalog, &result->cause.sites);
    CLEANUP(hash_clear) struct hash_table bytes = {0};
    vec_each (group, &groups) {
        uint64_t key = line_key(place_line(group->place));
        if (group->total.bytes > 0)
            hash_put(&bytes, key, max_u64(1, hash_get(&bytes, key) + site_bytes(&group->total)));
    }
    const struct group *largest = groups.items;
    vec_each (group, &groups)
        if (hash_get(&bytes, line_key(place_line(group->place))) >
            hash_get(&bytes, line_key(place_line(largest->place))))
            largest = group;
    if (groups.count)
        text_group_place(&text, largest);
    /* The sentence is also a line on stderr, and the tables have the library's own place. */
    if (text.plain.count > LONG_PLACE && largest->place.under) {
        text_free(&text);
        text_site_frame(&text, largest->place.under, false);
    }
    return keep_name(result, &text);
}

const struct text *name_of(const struct situation *situation, struct rule_result *result,
                           uint32_t stack)
{
    struct text text = {0};
    text_site_name(&text, situation->catalog, stack);
    return keep_name(result, &text);
}

const struct text *users_line(const struct situation *situation, struct rule_result *result,
                              uint32_t stack)
{
    struct site_place place = name_site(situation->catalog, stack).place;
    if (!place.under)
        return name_of(situation, result, stack);
    struct text text = {0};
    text_site_frame(&text, place.under, false);
    return keep_name(result, &text);
}

const struct text *plain_name(struct rule_result *result, const char *format, ...)
{
    struct text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, STYLE_PLAIN, format, arguments);
    va_end(arguments);
    return keep_name(result, &text);
}

uint32_t largest_stack(const struct rule_result *result)
{
    const struct site *largest = result->cause.sites.items;
    vec_each (site, &result->cause.sites)
        largest = site->bytes > largest->bytes ? site : largest;
    return largest ? largest->stack : 0;
}

const struct frame *caller_of(const struct situation *situation, uint32_t id)
{
    const struct stack *stack = catalog_stack(situation->catalog, id);
    const struct frame *caller = NULL;
    for (size_t i = stack ? stack->native_count : 0; stack && i < stack->count; i++) {
        const struct frame *frame = stack_frame(situation->catalog, stack, i);
        if (frame && frame->phase == PHASE_FORWARD)
            caller = NULL;
        else if (frame && (!caller || frame_interest(frame) > frame_interest(caller)))
            caller = frame;
    }
    return caller;
}

const struct text *model_caller(const struct situation *situation, struct rule_result *result)
{
    const struct frame *caller = caller_of(situation, largest_stack(result));
    if (!caller)
        return largest_line(situation, result);
    struct text text = {0};
    text_site_frame(&text, caller, false);
    return keep_name(result, &text);
}

struct short_text share(const struct situation *situation, uint64_t bytes)
{
    double percent = 100.0 * (double)bytes / (double)max_u64(situation->capacity, 1);
    return format_short("%.0f%% of %s", percent,
                        situation->failure && situation->failure->capacity == UNKNOWN
                            ? "the known memory"
                            : "the GPU");
}

/* As one part in so many of the GPU. Anything covers a small request, so a cause must also be a
 * fair part of why the GPU was full. */
enum { MATERIAL_SHARE = 20, MEDIUM_SHARE = 10, HIGH_SHARE = 4 };

bool is_material(const struct situation *situation, uint64_t bytes)
{
    return bytes && bytes >= situation->shortfall && bytes >= situation->capacity / MATERIAL_SHARE;
}

enum confidence confidence_by_share(const struct situation *situation, uint64_t bytes)
{
    return bytes >= situation->capacity / HIGH_SHARE     ? CONFIDENCE_HIGH
           : bytes >= situation->capacity / MEDIUM_SHARE ? CONFIDENCE_MEDIUM
                                                         : CONFIDENCE_LOW;
}

unsigned traits_of(const struct situation *situation, const struct site_study *study)
{
    return stack_meaning(situation->catalog, study->site.stack).traits;
}

bool operator_is(const struct situation *situation, uint32_t stack, const char *names)
{
    struct site_name name = name_site(situation->catalog, stack);
    return starts_with(name.operation, "aten::") &&
           is_among(name.operation + strlen("aten::"), names);
}

bool is_input(const struct situation *situation, const struct site_study *study)
{
    return study->phase == PHASE_PLAIN &&
           operator_is(situation, study->site.stack, FACTORIES " to copy_");
}

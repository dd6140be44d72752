#include "core/causes/rules.h"

#include "core/analysis/contents.h"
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
    return not_judged(result, "only %" PRIu64 " step%s finished", count, plural(count));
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
        text_group_name(&text, largest);
    return keep_name(result, &text);
}

const struct text *name_of(const struct situation *situation, struct rule_result *result,
                           uint32_t stack)
{
    struct text text = {0};
    text_site_name(&text, situation->catalog, stack);
    return keep_name(result, &text);
}

const struct text *main_holder(const struct situation *situation, struct rule_result *result)
{
    CLEANUP(hash_clear) struct hash_table stacks = {0};
    struct evidence own = {0};
    uint64_t bytes = 0;
    vec_each (site, &result->cause.sites)
        hash_put(&stacks, hash_step(0, site->stack), true);
    vec_each (set, &situation->evidence->sets) {
        if (hash_get(&stacks, hash_step(0, set->stack))) {
            *vec_push(&own.sets) = *set;
            bytes += set->bytes;
        }
    }
    AUTO_FREE holder_list holders = holders_of(situation->catalog, &own);
    vec_free(&own.sets);
    if (!holders.count || holders.items->total.bytes <= bytes / 2)
        return NULL;
    CLEANUP(holder_free) struct holder holder = holder_of_sum(situation->catalog, holders.items);
    if (holder.kind == UNKNOWN)
        return NULL;
    struct text text = {0};
    text_holder(&text, &holder);
    return keep_name(result, &text);
}

const struct text *model_caller(const struct situation *situation, struct rule_result *result)
{
    const struct site *largest = result->cause.sites.items;
    vec_each (site, &result->cause.sites)
        largest = site->bytes > largest->bytes ? site : largest;
    const struct stack *stack = largest ? catalog_stack(situation->catalog, largest->stack) : NULL;
    const struct frame *caller = NULL;
    for (size_t i = stack ? stack->native_count : 0; stack && i < stack->count; i++) {
        const struct frame *frame = stack_frame(situation->catalog, stack, i);
        if (frame && frame->phase == PHASE_FORWARD)
            caller = NULL;
        else if (frame && (!caller || frame_interest(frame) > frame_interest(caller)))
            caller = frame;
    }
    if (!caller)
        return largest_line(situation, result);
    struct text text = {0};
    text_frame(&text, caller);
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

bool is_material(const struct situation *situation, uint64_t bytes)
{
    return bytes && bytes >= situation->shortfall && bytes >= situation->capacity / 20;
}

enum confidence confidence_by_share(const struct situation *situation, uint64_t bytes)
{
    return bytes >= situation->capacity / 4    ? CONFIDENCE_HIGH
           : bytes >= situation->capacity / 10 ? CONFIDENCE_MEDIUM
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

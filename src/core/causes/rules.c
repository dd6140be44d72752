#include "core/causes/rules.h"

#include "base/packages.h"
#include "core/analysis/groups.h"

#include <stdio.h>

void say_in(sentence_list *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sentence = memory_format(format, arguments);
    va_end(arguments);
    *vec_push(list) = sentence;
}

enum answer ruled_out(struct inquest *inquest, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    inquest->reason = memory_format(format, arguments);
    va_end(arguments);
    return RULED_OUT;
}

enum answer not_judged(struct inquest *inquest, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    inquest->reason = memory_format(format, arguments);
    va_end(arguments);
    return NOT_JUDGED;
}

enum answer too_few_steps(const struct situation *situation, struct inquest *inquest)
{
    uint64_t count = situation->evidence->series[SERIES_OUTER].count;
    if (!count)
        return not_judged(inquest, "no step has finished");
    return not_judged(inquest, "only %" PRIu64 " step%s finished", count, plural(count));
}

enum answer found(struct inquest *inquest, enum confidence confidence)
{
    inquest->cause.confidence = confidence;
    return FOUND;
}

void blame(struct inquest *inquest, struct site site, uint64_t bytes)
{
    if (!bytes)
        return;
    if (bytes < site_bytes(&site)) /* how many blocks that is, is known only if they are alike */
        site.blocks = site.smallest && site.smallest == site.largest ? bytes / site.smallest : 0;
    site.bytes = (int64_t)bytes;
    *vec_push(&inquest->cause.sites) = site;
    inquest->cause.bytes += bytes;
}

void blame_request(const struct situation *situation, struct inquest *inquest)
{
    uint64_t size = min_u64(situation->requested, INT64_MAX), now = situation->profile->time;
    uint32_t stack =
        situation->evidence ? situation->evidence->failed.site.stack : situation->failure->stack;
    struct site site = {stack, (int64_t)size, size != 0, size, size, now, now};
    *vec_push(&inquest->cause.sites) = site;
    inquest->cause.bytes += size;
}

/* Cuts at a character's start, so that the text stays valid UTF-8. */
static struct name take_name(struct buffer *text)
{
    struct name name;
    const char *whole = buffer_string(text);
    size_t length = min_u64(text->count, sizeof name.text - 1);
    while (length && (whole[length] & 0xc0) == 0x80)
        length--;
    memcpy(name.text, whole, length);
    name.text[length] = '\0';
    vec_free(text);
    return name;
}

struct name culprit(const struct situation *situation, const struct inquest *inquest)
{
    struct buffer text = {0};
    group_list groups = groups_of(situation->catalog, &inquest->cause.sites);
    if (groups.count)
        append_group_name(&text, groups.items);
    groups_free(&groups);
    return take_name(&text);
}

struct name name_of(const struct situation *situation, uint32_t stack)
{
    struct buffer text = {0};
    append_site_name(&text, situation->catalog, stack);
    return take_name(&text);
}

struct name model_caller(const struct situation *situation, const struct inquest *inquest)
{
    const struct site *largest = inquest->cause.sites.items;
    vec_each (site, &inquest->cause.sites)
        largest = site->bytes > largest->bytes ? site : largest;
    const struct stack *stack = largest ? catalog_stack(situation->catalog, largest->stack) : NULL;
    const struct frame *caller = NULL;
    for (size_t i = stack ? stack->native_count : 0; stack && i < stack->count; i++) {
        const struct frame *frame = catalog_frame(situation->catalog, stack->links[i] / 2);
        if (frame && frame->phase == PHASE_FORWARD)
            caller = NULL;
        else if (frame && (!caller || frame_origin(frame) > frame_origin(caller)))
            caller = frame;
    }
    if (!caller)
        return culprit(situation, inquest);
    struct buffer text = {0};
    append_frame(&text, caller);
    return take_name(&text);
}

struct short_text share(const struct situation *situation, uint64_t bytes)
{
    struct short_text text;
    double percent = 100.0 * (double)bytes / (double)max_u64(situation->capacity, 1);
    snprintf(text.text, sizeof text.text, "%.0f%% of %s", percent,
             situation->failure && situation->failure->capacity == UNKNOWN ? "the known memory"
                                                                           : "the GPU");
    return text;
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
    const char *operation = *name.operation ? name.operation + strlen("aten::") : "";
    for (size_t length; (length = strcspn(names, " ")); names += length + 1)
        if (strlen(operation) == length && memcmp(operation, names, length) == 0)
            return true;
    return false;
}

bool has_python_file(const struct situation *situation, uint32_t id, const char *prefix)
{
    const struct stack *stack = catalog_stack(situation->catalog, id);
    for (size_t i = stack ? stack->native_count : 0; stack && i < stack->count; i++) {
        const struct frame *frame = catalog_frame(situation->catalog, stack->links[i] / 2);
        if (frame && path_is_under(frame->file, prefix))
            return true;
    }
    return false;
}

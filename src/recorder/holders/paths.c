#include "recorder/holders/paths.h"

#include "recorder/holders/links.h"
#include "trace/label.h"

#define OMITTED "<more>"

enum { MOST_STEPS = 96, REPEATS_SHOWN = 2 };

/* From the last step to the root. */
struct trail {
    uint32_t steps[MOST_STEPS + 2];
    size_t count;
    size_t gap; /* steps are missing before this one; or SIZE_MAX */
};

struct writing {
    struct path *path;
    bool names_parameters;
    bool is_in_exception, has_item, is_in_hooks, owner_is_final;
    const char *last_name;
    size_t repeats;
};

/* The visit of the object that a step leads to, or 0. */
static uint32_t target_of(uint32_t step)
{
    const struct visit *at = &visits.items[step];
    return at->object ? step : at->link == LINK_STATE ? 0 : at->subject;
}

/* From the innermost module or parameter, it goes up by the model's own names. */
static void trace_back(struct trail *trail, uint32_t visit)
{
    bool has_turned = false;
    *trail = (struct trail){.gap = SIZE_MAX};
    for (; visit; visit = visits.items[visit].parent) {
        const struct visit *at = &visits.items[visit];
        if (!has_turned && at->object && at->registered)
            visit = at->registered;
        has_turned |= at->registered;
        if (trail->count == MOST_STEPS && visits.items[visit].parent) {
            trail->gap = trail->count - 1;
            visit = visits.items[visit].head;
        }
        link_find(visit);
        trail->steps[trail->count++] = visit;
    }
}

static void append(struct path *path, const char *text)
{
    size_t size = strlen(text);
    if (path->size + size < sizeof path->text) {
        memcpy(path->text + path->size, text, size + 1);
        path->size += size;
    }
}

static void append_name(struct path *path, const char *name)
{
    append(path, path->size ? "." : "");
    append(path, name ? name : "*");
}

static void append_class(struct path *path, const void *object)
{
    append(path, "<");
    append(path, class_name(class_of(object)));
    append(path, ">");
}

static void start_over(struct writing *writing)
{
    struct path *path = writing->path;
    path->text[path->size = 0] = '\0';
    path->container = NULL;
    writing->has_item = false;
}

/* Garbage is garbage, and an exception's, whatever else is on the way. */
static bool take_kind(struct writing *writing, enum holder_kind kind, const char *owner)
{
    struct path *path = writing->path;
    if (path->kind == HOLDER_GARBAGE || (path->kind == HOLDER_EXCEPTION && kind != path->kind))
        return false;
    path->kind = kind;
    path->owner = owner;
    writing->owner_is_final = kind != HOLDER_LOCAL;
    return true;
}

static const char *callable_name(const void *callable)
{
    for (int wrappers = 0; wrappers < 8; wrappers++) {
        uint32_t traits = object_traits(callable);
        const char *inner = traits & IS_METHOD           ? "__func__"
                            : traits & IS_PARTIAL        ? "func"
                            : traits & IS_FUNCTION_CACHE ? "__wrapped__"
                                                         : NULL;
        if (traits & IS_FUNCTION)
            return text_of(FIELD(void *, callable, python.offsets->function_name));
        if (!inner || !own_attribute(callable, inner))
            break;
        callable = own_attribute(callable, inner);
    }
    return class_name(class_of(callable));
}

static void write_item(struct writing *writing, const void *container)
{
    struct path *path = writing->path;
    if (!path->size && container)
        append_class(path, container);
    if (!writing->has_item && container) {
        path->container = class_name(class_of(container));
        path->length = container_length(container);
    }
    writing->has_item = true;
    append(path, ANY_ITEM);
}

static int find_results(const void *referent, void *cache)
{
    const void **found = cache;
    if (!is_dict(referent) || referent == own_dict(*found))
        return 0;
    *found = referent;
    return 1;
}

static void write_cache(struct writing *writing, const void *cache)
{
    const char *name = callable_name(cache), *dot = strrchr(name, '.');
    const void *results = cache;
    if (!take_kind(writing, HOLDER_CACHE, name))
        return;
    each_referent(cache, find_results, &results);
    start_over(writing);
    append(writing->path, dot ? dot + 1 : name);
    write_item(writing, results == cache ? NULL : results);
}

static void write_variable(struct writing *writing, const struct visit *step, uint32_t before)
{
    const struct visit *scope = &visits.items[before];
    const void *frame =
        frame_in(scope->link == LINK_DICT ? visits.items[scope->parent].object : scope->object);
    const char *function = frame ? code_name(frame_code(frame)) : NULL;
    if (frame && writing->is_in_exception) {
        take_kind(writing, HOLDER_EXCEPTION, function);
        if (writing->path->size)
            append_name(writing->path, "<traceback>");
    } else if (frame && take_kind(writing, HOLDER_LOCAL, function)) {
        start_over(writing);
    }
    append_name(writing->path, step->name);
}

static void write_attribute(struct writing *writing, const char *name, const void *object)
{
    struct path *path = writing->path;
    if (!path->size && object && path->kind == HOLDER_NATIVE)
        append_class(path, object);
    else if (!path->size)
        append(path, "self");
    if (object && !writing->owner_is_final) {
        path->kind = HOLDER_ATTRIBUTE;
        path->owner = class_name(object_traits(object) & IS_CLASS ? object : class_of(object));
    }
    /* Each link of a chain would have a path of its own. */
    bool is_repeat = name && writing->last_name && strcmp(name, writing->last_name) == 0;
    writing->repeats = is_repeat ? writing->repeats + 1 : 0;
    writing->last_name = name;
    if (writing->repeats <= REPEATS_SHOWN)
        append_name(path, writing->repeats == REPEATS_SHOWN ? OMITTED : name);
}

static void write_trail(struct writing *writing, uint32_t visit, bool is_data);

static void write_state(struct writing *writing, uint32_t parameter)
{
    static struct path own;
    if (!parameter || !writing->names_parameters) {
        write_item(writing, NULL);
        return;
    }
    write_trail(&(struct writing){.path = &own}, parameter, false);
    append(writing->path, "[");
    append(writing->path, own.text);
    append(writing->path, "]");
    writing->has_item |= strstr(own.text, ANY_ITEM) != NULL;
}

/* `before` is the visit of the object that the step starts from, or 0. */
static void write_step(struct writing *writing, const struct visit *step, uint32_t before)
{
    const struct visit *from = &visits.items[before];
    const void *object = from->link == LINK_DICT ? visits.items[from->parent].object : from->object;
    bool is_result = from->link == LINK_HIDDEN && visit_traits(from->parent) & IS_FUNCTION_CACHE;
    switch (step->link) {
    case LINK_VARIABLE:
        write_variable(writing, step, before);
        break;
    case LINK_ATTRIBUTE:
        write_attribute(writing, step->name, object);
        break;
    case LINK_PART:
        write_attribute(writing, step->name, NULL);
        break;
    case LINK_ITEM:
        if (!is_result || writing->path->kind != HOLDER_CACHE)
            write_item(writing, from->object);
        break;
    case LINK_CAPTURED:
        if (writing->path->size && step->name)
            append_name(writing->path, "<closure>");
        append_name(writing->path, step->name ? step->name : "<argument>");
        break;
    case LINK_STATE:
        write_state(writing, step->subject);
        break;
    default:
        break;
    }
}

static void write_root(struct writing *writing, const struct visit *root)
{
    struct path *path = writing->path;
    start_over(writing);
    path->kind = root->kind;
    path->owner = root->name;
    writing->owner_is_final = root->kind == HOLDER_GARBAGE || root->kind == HOLDER_NATIVE;
    if (root->kind == HOLDER_ATTRIBUTE)
        append(path, root->name);
}

/* An object on the way may say more than all that led to it. */
static void see_object(struct writing *writing, const struct visit *step, uint32_t target,
                       const struct visit *next)
{
    const struct visit *at = &visits.items[target];
    uint32_t traits = visit_traits(target);
    bool is_hook = at->is_hook || (writing->is_in_hooks && step->link == LINK_ITEM &&
                                   traits & (IS_FUNCTION | IS_METHOD | IS_PARTIAL));
    if (step->name)
        writing->is_in_hooks = ends_with(step->name, "_hooks");
    writing->is_in_exception |= traits & IS_TRACEBACK;
    if (traits & IS_FUNCTION_CACHE && next->link == LINK_HIDDEN)
        write_cache(writing, at->object);
    else if (is_hook && take_kind(writing, HOLDER_HOOK, callable_name(at->object)))
        start_over(writing);
}

static void write_trail(struct writing *writing, uint32_t visit, bool is_data)
{
    struct trail trail;
    trace_back(&trail, visit);
    size_t last_module = 0;
    while (last_module < trail.count &&
           !(visit_traits(target_of(trail.steps[last_module])) & IS_MODULE))
        last_module++;
    for (size_t i = trail.count; i-- > 0;) {
        const struct visit *step = &visits.items[trail.steps[i]];
        if (i == trail.gap)
            append_name(writing->path, OMITTED);
        if (step->link == LINK_ROOT)
            write_root(writing, step);
        else
            write_step(writing, step, target_of(step->parent));
        if (i)
            see_object(writing, step, target_of(trail.steps[i]), &visits.items[trail.steps[i - 1]]);
        /* What a module keeps beside its weights is best named as its own code names it. */
        if (i == last_module && is_data && !writing->has_item && !writing->owner_is_final) {
            const void *module = visits.items[target_of(trail.steps[i])].object;
            take_kind(writing, HOLDER_ATTRIBUTE, class_name(class_of(module)));
            start_over(writing);
        }
    }
}

/* Cuts between names, and keeps more of the end. */
static void shorten(struct path *path, size_t room)
{
    static const char cut[] = "." OMITTED;
    size_t head = room / 3, tail = path->size - (room - head - strlen(cut));
    const char *earlier = strstr(path->text, cut);
    head = earlier ? min_u64(head, (size_t)(earlier - path->text)) : head;
    while (head && path->text[head] != '.')
        head--;
    while (tail < path->size && path->text[tail] != '.')
        tail++;
    const char *item = strstr(path->text, ANY_ITEM);
    if (item && item >= path->text + head && item < path->text + tail)
        path->container = NULL;
    size_t skipped = head ? 0 : 1, cut_size = strlen(cut) - skipped;
    memmove(path->text + head + cut_size, path->text + tail, path->size - tail + 1);
    memcpy(path->text + head, cut + skipped, cut_size);
    path->size = strlen(path->text);
}

void path_describe(struct path *path, uint32_t visit, enum holder_role role, size_t room)
{
    uint32_t graph = visits.items[visit].graph, last = graph ? graph : visit;
    bool is_data = graph || role == HELD_AS_DATA;
    write_trail(&(struct writing){.path = path, .names_parameters = true}, last, is_data);
    if (path->size > room)
        write_trail(&(struct writing){.path = path}, last, is_data);
    if (path->size > room)
        shorten(path, room);
    if (graph && path->kind != HOLDER_GARBAGE && path->kind != HOLDER_EXCEPTION)
        path->kind = HOLDER_GRAPH;
}

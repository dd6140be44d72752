#include "recorder/holders/links.h"

const void *frame_in(const void *object)
{
    uint32_t traits = object_traits(object);
    int in_generator = python.offsets->generator_frame;
    if (traits & IS_FRAME)
        return in_generator == ABSENT ? object : FIELD(void *, object, FRAME_OBJECT_DATA);
    return traits & IS_GENERATOR && in_generator != ABSENT ? (const char *)object + in_generator
                                                           : NULL;
}

static bool set(struct visit *visit, enum link link, const char *name)
{
    visit->link = link;
    visit->name = name;
    return true;
}

/* A key that is no identifier was put there as data. */
static bool find_key(struct visit *visit, const void *dict, enum link link)
{
    entries_each (entry, dict)
        if (entry.value == visit->object)
            return set(visit, link, identifier_of(entry.key));
    return false;
}

bool has_given_locals(const void *frame)
{
    return strcmp(code_name(frame_code(frame)), "<module>") == 0;
}

static bool find_in_frame(struct visit *visit, const void *frame)
{
    for (struct variable variable = {0}; variable_next(frame, &variable);)
        if (variable.value == visit->object)
            return set(visit, LINK_VARIABLE, identifier_of(variable.name));
    bool is_locals = FIELD(void *, frame, python.offsets->frame_locals) == visit->object;
    if (is_locals && has_given_locals(frame))
        return set(visit, LINK_VARIABLE, GIVEN_VARIABLES);
    return set(visit, is_locals ? LINK_DICT : LINK_HIDDEN, NULL);
}

static bool find_cell(struct visit *visit, const void *cells, const void *function)
{
    for (size_t i = 0; i < size_of(cells); i++)
        if (tuple_item(cells, i) == visit->object)
            return set(visit, LINK_CAPTURED, identifier_of(closure_name(function, i)));
    return false;
}

static bool find_member(struct visit *visit, const void *object)
{
    for (struct member member = {0}; member_next(object, &member);)
        if (member.value == visit->object)
            return set(visit, LINK_ATTRIBUTE, member.definition->name);
    return false;
}

/* Beside its code and its globals, a function refers to its cells and to its default arguments. */
static bool find_in_callable(struct visit *visit, const void *callable, uint32_t traits)
{
    if (traits & IS_FUNCTION &&
        FIELD(void *, callable, python.offsets->function_closure) == visit->object)
        return set(visit, LINK_CELLS, NULL);
    if (traits & IS_FUNCTION && find_member(visit, callable))
        return true;
    bool are_arguments = !(traits & IS_METHOD) && object_traits(visit->object) & IS_CONTAINER;
    return set(visit, are_arguments ? LINK_ARGUMENTS : LINK_HIDDEN, NULL);
}

/* Some dicts show their items as attributes too, but those are the user's keys all the same. */
static bool has_own_names(const void *object)
{
    return !is_dict(object) || object_traits(object) & IS_RECORD;
}

static bool has_value(const void *dict, const void *value)
{
    entries_each (entry, dict)
        if (entry.value == value)
            return true;
    return false;
}

static bool find_in_object(struct visit *visit, const void *object)
{
    uint32_t traits = object_traits(object);
    if (frame_in(object))
        return find_in_frame(visit, frame_in(object));
    const void *dict = traits & IS_CLASS ? FIELD(void *, object, CLASS_DICT) : own_dict(object);
    if (dict == visit->object)
        return set(visit, LINK_DICT, NULL);
    if (traits & (IS_FUNCTION | IS_METHOD | IS_PARTIAL))
        return find_in_callable(visit, object, traits);
    if (traits & (IS_TRACEBACK | IS_GENERATOR | IS_FUNCTION_CACHE))
        return false;
    if (find_member(visit, object) ||
        (has_own_names(object) && find_key(visit, dict, LINK_ATTRIBUTE)))
        return true;
    if (!has_own_names(object) && dict != object && has_value(dict, visit->object) &&
        !has_value(object, visit->object))
        return set(visit, LINK_ATTRIBUTE, NULL);
    if (traits & IS_TENSOR)
        return set(visit, LINK_PART, "_backward_hooks");
    return traits & IS_CONTAINER && set(visit, LINK_ITEM, NULL);
}

static bool find(struct visit *visit, const struct visit *parent)
{
    const void *above = visits.items[parent->parent].object;
    switch (parent->link) {
    case LINK_DICT:
        if (!has_own_names(above))
            return set(visit, LINK_ATTRIBUTE, NULL);
        return find_key(visit, parent->object, frame_in(above) ? LINK_VARIABLE : LINK_ATTRIBUTE);
    case LINK_CELLS:
        return find_cell(visit, parent->object, above);
    case LINK_ARGUMENTS:
        return set(visit, LINK_CAPTURED, NULL);
    default:
        return parent->object && find_in_object(visit, parent->object);
    }
}

/* How a dict or a tuple is to be read depends on the link to it, but on none before that. */
static void find_below(struct visit *visit, const struct visit *parent)
{
    if (visit->link == LINK_UNNAMED && !find(visit, parent))
        set(visit, LINK_HIDDEN, NULL);
}

void link_find(uint32_t visit)
{
    enum { LOOK_BACK = 64 };
    uint32_t unnamed[LOOK_BACK];
    size_t count = 0;
    for (; visits.items[visit].link == LINK_UNNAMED; visit = visits.items[visit].parent) {
        unnamed[count++] = visit;
        uint32_t parent = visits.items[visit].parent;
        if (count == LOOK_BACK || !(visit_traits(parent) & IS_CONTAINER))
            break;
    }
    while (count--) {
        struct visit *at = &visits.items[unnamed[count]];
        find_below(at, &visits.items[at->parent]);
    }
}

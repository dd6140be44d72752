#include "core/labels/holder.h"

#include "base/units.h"

static const struct {
    const char *name, *before_path, *before_owner, *with_no_path;
} kinds[HOLDER_KINDS] = {
    [HOLDER_NATIVE] = {"native", "held by native code, as ", NULL,
                       "held by native code or by an unfinished expression"},
    [HOLDER_LOCAL] = {"local", "held by ", ", local of ", "held by a local"},
    [HOLDER_GLOBAL] = {"global", "held by ", ", global of ", "held by a global"},
    [HOLDER_ATTRIBUTE] = {"attribute", "held by ", ", attribute of ", "held by an attribute"},
    [HOLDER_CACHE] = {"cache", "held by ", ", of the cached function ", "held by the cache"},
    [HOLDER_HOOK] = {"hook", "held by ", ", kept by the hook ", "held by a variable"},
    [HOLDER_EXCEPTION] = {"exception", "held by ", ", in a kept exception's traceback through ",
                          "held by a frame"},
    [HOLDER_GRAPH] = {"graph", "saved for backward by the graph of ", ", in ",
                      "saved for backward by an autograd graph"},
    [HOLDER_GARBAGE] = {"garbage", "garbage, held by ", ", in a cycle of ", "garbage"},
};

static const struct {
    const char *name, *shortcoming;
} states[WALK_STATES] = {
    [WALK_AWAITED] = {"not_reached", "The error did not reach Python."},
    [WALK_BEGAN] = {"unfinished", "The trace ends during the search."},
    [WALK_COMPLETE] = {"complete", NULL},
    [WALK_OUT_OF_TIME] = {"out_of_time", "The search stopped at its deadline."},
    [WALK_OUT_OF_OBJECTS] = {"out_of_objects", "The search stopped at its limit of objects."},
    [WALK_CRASHED] = {"crashed", "The search ended early."},
    [WALK_OFF] = {"off", "CUTRACE_OFF turned the search off."},
    [WALK_TOO_MANY] = {"too_many", "They are searched for only at a process's first few OOMs."},
    [WALK_SHORT_OF_MEMORY] = {"short_of_memory", "Host memory was too short for the search."},
    [WALK_UNSUPPORTED] = {"unsupported", "This build of Python or PyTorch cannot be searched."},
    [WALK_REFUSED] = {"refused", "The process could not be cloned for the search."},
    [WALK_WITHOUT_GIL] = {"without_gil", "Only a dump from Python searches for them."},
    [WALK_TOO_LARGE] = {"too_large", "The process was too large to clone for the search in time."},
};

uint64_t holder_kind_of(const struct catalog *catalog, uint32_t label)
{
    uint64_t kind = label_number(catalog_label(catalog, label), LABEL_HOLDER);
    return kind < HOLDER_KINDS ? kind : UNKNOWN;
}

enum holder_role holder_role_of(const struct catalog *catalog, uint32_t label)
{
    uint64_t role = label_number(catalog_label(catalog, label), LABEL_ROLE);
    return role < HOLDER_ROLES ? role : HELD_AS_DATA;
}

struct holder holder_of(const struct catalog *catalog, uint32_t label)
{
    struct cursor fields = catalog_label(catalog, label);
    return (struct holder){holder_kind_of(catalog, label),
                           holder_role_of(catalog, label),
                           label_text(fields, LABEL_PATH),
                           label_text(fields, LABEL_OWNER),
                           label_text(fields, LABEL_CONTAINER),
                           label_number(fields, LABEL_LENGTH),
                           label_number(fields, LABEL_VIEW_BYTES),
                           shape_of(catalog, label),
                           false};
}

void holder_free(struct holder *holder)
{
    free(holder->path);
    free(holder->owner);
    free(holder->container);
}

const char *holder_kind_name(uint64_t kind)
{
    return kind < HOLDER_KINDS ? kinds[kind].name : NULL;
}

const char *walk_state_name(enum walk_state state)
{
    return state < WALK_STATES ? states[state].name : NULL;
}

const char *walk_shortcoming(enum walk_state state)
{
    return state < WALK_STATES ? states[state].shortcoming : NULL;
}

/* The container's size follows its own name, so "outputs[*]" reads "outputs (list of 40)". */
static void text_path(struct text *out, const struct holder *holder)
{
    const char *item = strstr(holder->path, ANY_ITEM);
    if (!item || item == holder->path || !holder->container || holder->length == UNKNOWN) {
        text_add(out, "%s", holder->path);
    } else if (!item[strlen(ANY_ITEM)] && holder->kind != HOLDER_GRAPH) {
        text_add(out, "%.*s ({%s of %" PRIu64 "})", (int)(item - holder->path), holder->path,
                 holder->container, holder->length);
    } else {
        text_add(out, "%s ({%s of %" PRIu64 "})", holder->path, holder->container, holder->length);
    }
}

void text_holder(struct text *out, const struct holder *holder)
{
    if (holder->kind == UNKNOWN) {
        text_add(out, "no holder found");
        return;
    }
    text_add(out, "%s",
             holder->path ? kinds[holder->kind].before_path : kinds[holder->kind].with_no_path);
    if (holder->path)
        text_path(out, holder);
    if (holder->owner && kinds[holder->kind].before_owner)
        text_add(out, "%s%s", kinds[holder->kind].before_owner, holder->owner);
    if (holder->view_bytes == UNKNOWN)
        return;
    text_add(out, "; a view of %s{%s}", holder->is_largest_view ? "at most " : "",
             SIZE(holder->view_bytes));
    if (holder->shape.state == SHAPE_KNOWN && !holder->is_largest_view) {
        text_add(out, ", ");
        text_shape(out, &holder->shape);
        text_add(out, ",");
    }
    text_add(out, " keeps each whole storage");
}

#include "recorder/holders/roots.h"

#include "base/packages.h"
#include "core/stacks/own_code.h"
#include "recorder/holders/guard.h"
#include "recorder/holders/links.h"
#include "recorder/python/stack.h"

enum { MAX_FRAMES = 1 << 18 };

/* Each thread's from its innermost, and the thread that asked for the walk last. */
static struct {
    const void **items;
    size_t count;
} frames;

static bool is_users_file(const char *path)
{
    bool is_librarys = path_in_package(path) || path_is_standard(path) || path_is_generated(path);
    return *path && (!is_librarys || own_code_covers(path));
}

static void list_frames(const void *thread)
{
    const struct python_layout *layout = python.layout;
    const void *frame = FIELD(void *, thread, layout->top_frame);
    if (frame && layout->cframe_frame != ABSENT)
        frame = FIELD(void *, frame, layout->cframe_frame);
    for (; frame && frames.count < MAX_FRAMES; frame = FIELD(void *, frame, layout->back)) {
        if (layout->owner == ABSENT)
            visit_claim(frame); /* before 3.11 it is an object */
        else if (FIELD(uint8_t, frame, layout->owner) >= OWNED_BY_NATIVE_CALLER)
            continue;
        if (class_of(frame_code(frame)) == python_interpreter()->code_type)
            frames.items[frames.count++] = frame;
    }
}

static const void *globals_of(const void *module)
{
    return object_traits(module) & IS_PYTHON_MODULE ? python.module_dict(module) : NULL;
}

static void list_other_threads(uint32_t unused UNUSED)
{
    const void *own = python.running_thread();
    const void *thread = python_interpreter()->first_thread(FIELD(void *, own, THREAD_INTERPRETER));
    for (; thread; thread = FIELD(void *, thread, THREAD_NEXT))
        if (thread != own)
            list_frames(thread);
}

/* Those with no name are a dict that eval() or exec() was given. */
static void claim_globals(uint32_t frame)
{
    const void *globals = FIELD(void *, frames.items[frame], python_frame_globals(python.layout));
    if (dict_value(globals, "__name__"))
        visit_claim(globals);
}

void roots_claim(void)
{
    frames.items = scratch_memory(MAX_FRAMES * sizeof *frames.items);
    guard_attempt(list_other_threads, 0);
    list_frames(python.running_thread());
    for (size_t i = 0; i < frames.count; i++)
        guard_attempt(claim_globals, (uint32_t)i);
    const void *modules = python.modules();
    entries_each (entry, modules) {
        if (globals_of(entry.value)) {
            visit_claim(entry.value);
            visit_claim(globals_of(entry.value));
        }
    }
}

/* A notebook also keeps its results as _ and _7, which say less than the user's own names. */
static void add_variables(uint32_t root, const void *dict)
{
    for (int underscored = 0; root && underscored <= 1; underscored++)
        entries_each (entry, dict)
            if ((*text_of(entry.key) == '_') == underscored && can_hold_objects(entry.value))
                visit_object(root, entry.value, LINK_VARIABLE, identifier_of(entry.key));
}

static void add_globals(const void *globals)
{
    static struct hash_table added;
    if (!is_dict(globals) || address_get(&added, globals))
        return;
    address_put(&added, globals, 1);
    const void *name = dict_value(globals, "__name__");
    if (!name) {
        visit_object(visit_root(NULL, HOLDER_GLOBAL, NULL), globals, LINK_VARIABLE,
                     GIVEN_VARIABLES);
        return;
    }
    visit_claim(globals);
    add_variables(visit_root(NULL, HOLDER_GLOBAL, text_of(name)), globals);
}

static void add_frame(uint32_t index)
{
    const void *frame = frames.items[index];
    const void *globals = FIELD(void *, frame, python_frame_globals(python.layout));
    const void *locals = FIELD(void *, frame, python.offsets->frame_locals);
    uint32_t root = visit_root(NULL, HOLDER_LOCAL, code_name(frame_code(frame)));
    if (visits.stage == OF_USER)
        add_globals(globals);
    for (struct variable variable = {0}; root && variable_next(frame, &variable);)
        visit_object(root, variable.value, LINK_VARIABLE, identifier_of(variable.name));
    /* A class body keeps its variables there, and locals() leaves copies. */
    if (root && locals != globals && has_given_locals(frame))
        visit_object(root, locals, LINK_VARIABLE, GIVEN_VARIABLES);
    else if (locals != globals)
        add_variables(root, locals);
}

static void add_frames(bool of_user)
{
    for (size_t i = frames.count; i-- > 0;) {
        const void *file = FIELD(void *, frame_code(frames.items[i]), python.layout->file);
        if (is_users_file(text_of(file)) == of_user)
            guard_attempt(add_frame, (uint32_t)i);
    }
}

void roots_add_users(void)
{
    const void *modules = python.modules();
    add_globals(globals_of(dict_value(modules, "__main__")));
    add_frames(true);
    entries_each (entry, modules)
        if (is_users_file(text_of(dict_value(globals_of(entry.value), "__file__"))))
            roots_add_module(entry.value);
}

void roots_add_library_frames(void)
{
    add_frames(false);
}

void roots_add_library_modules(void)
{
    const void *modules = python.modules();
    entries_each (entry, modules)
        roots_add_module(entry.value);
    for (size_t i = 0; i < frames.count; i++)
        add_globals(FIELD(void *, frames.items[i], python_frame_globals(python.layout)));
    visit_object(visit_root(NULL, HOLDER_GLOBAL, "sys"), modules, LINK_VARIABLE, "modules");
}

void roots_add_module(const void *module)
{
    add_globals(globals_of(module));
}

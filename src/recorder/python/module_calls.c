#include "recorder/python/module_calls.h"

#include "recorder/python/objects.h"
#include "recorder/python/text.h"

#include <stdatomic.h>

#define MODULE_FILE "torch/nn/modules/module.py"

/* Up to Python 3.10, a `self` that an inner function uses is not in the frame's first slot. The
 * releases in which that is so of _call_impl have the other around it. */
static const char *const call_names[] = {"_call_impl", "_wrapped_call_impl"};

/* What tells those functions' code from any other, with no need to compare characters. */
static struct known_code {
    const void *_Atomic name, *_Atomic file;
    _Atomic int32_t first_line;
} known[COUNT_OF(call_names)];

/* NULL for a frame that is not of Python code. */
static const void *code_of(const struct python_layout *layout, const void *frame)
{
    if (layout->owner != ABSENT && FIELD(uint8_t, frame, layout->owner) >= OWNED_BY_NATIVE_CALLER)
        return NULL;
    return (const void *)(FIELD(uintptr_t, frame, layout->code) & ~CODE_TAG_BITS);
}

/* Only for a function that has an argument. It may be NULL. */
static const void *first_argument(const struct interpreter *python, const void *frame)
{
    const struct python_layout *layout = &python->layout;
    const void *local = (const void *)(FIELD(uintptr_t, frame, layout->locals) & ~CODE_TAG_BITS);
    bool is_cell = local && FIELD(void *, local, layout->header + OBJECT_TYPE) == python->cell_type;
    return is_cell ? FIELD(void *, local, layout->header + CELL_CONTENTS) : local;
}

static bool learn_if_call(const struct python_layout *layout, const void *code)
{
    const void *name = FIELD(void *, code, layout->name), *file = FIELD(void *, code, layout->file);
    for (size_t i = 0; i < COUNT_OF(call_names); i++) {
        if (python_string_is(layout, name, call_names[i]) &&
            python_string_ends_with(layout, file, MODULE_FILE)) {
            known[i].file = file;
            known[i].first_line = FIELD(int32_t, code, layout->first_line);
            known[i].name = name;
            return true;
        }
    }
    return false;
}

/* Any function may be called __init__, and have no argument, so nothing is read directly. */
static bool builds_module(const struct interpreter *python, const void *frame, const void *code)
{
    const struct python_layout *layout = &python->layout;
    if (!python_string_is(layout, FIELD(void *, code, layout->name), "__init__"))
        return false;
    python_forget_objects();
    const void *self = (void *)((uintptr_t)peek_pointer(frame, layout->locals) & ~CODE_TAG_BITS);
    if (python_type_of(self) == python->cell_type)
        self = peek_pointer(self, layout->header + CELL_CONTENTS);
    return python_inherits(self, "Module", call_names[0]);
}

struct module_frames python_examine_frames(void)
{
    const struct interpreter *python = python_interpreter();
    struct module_frames found = {0};
    for (const void *frame = python_own_frame(); frame;
         frame = FIELD(void *, frame, python->layout.back)) {
        const void *code = code_of(&python->layout, frame);
        if (!code || FIELD(void *, code, python->layout.header + OBJECT_TYPE) != python->code_type)
            continue;
        found.calls |= learn_if_call(&python->layout, code);
        found.builds = found.builds || builds_module(python, frame, code);
    }
    return found;
}

static bool is_call(const struct python_layout *layout, const void *code)
{
    const void *name = FIELD(void *, code, layout->name);
    for (const struct known_code *call = known; call < known + COUNT_OF(known); call++)
        if (name == call->name && FIELD(void *, code, layout->file) == call->file &&
            FIELD(int32_t, code, layout->first_line) == call->first_line)
            return true;
    return false;
}

HOT void python_module_calls(struct module_calls *calls)
{
    const struct interpreter *python = python_interpreter();
    const void *last = NULL;
    calls->count = 0;
    for (const void *frame = python_own_frame(); frame;
         frame = FIELD(void *, frame, python->layout.back)) {
        const void *code = code_of(&python->layout, frame);
        const void *module =
            code && is_call(&python->layout, code) ? first_argument(python, frame) : NULL;
        if (module && module != last) {
            calls->count += calls->count < MODULE_CALLS;
            calls->modules[calls->count - 1] = last = module;
        }
    }
}

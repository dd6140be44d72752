#include "tools/fit/stack_keys.h"

#include "base/hash.h"
#include "base/packages.h"

/* The interpreter takes other paths once it has specialized a line. */
static bool is_interpreters(const struct frame *frame)
{
    return starts_with_any(path_leaf(frame->file), "python libpython");
}

/* A compiler writes another file for each size, and its lines differ too. */
static uint64_t python_key(const struct frame *frame)
{
    if (path_is_generated(frame->file))
        return hash_text(0, frame->operators ? frame->operators : "");
    return hash_step(hash_text(hash_text(0, path_leaf(frame->file)), frame->function),
                     frame->position);
}

struct stack_keys stack_keys_of(const struct catalog *catalog, uint32_t id)
{
    struct stack_keys keys = {0};
    const struct stack *stack = catalog_stack(catalog, id);
    for (size_t depth = 0; stack && depth < MAX_CHAINED_STACKS; depth++) {
        for (size_t i = 0; i < stack->count; i++) {
            const struct frame *frame = stack_frame(catalog, stack, i);
            if (frame && frame->python)
                keys.python = hash_step(keys.python, python_key(frame));
            else if (frame && !is_interpreters(frame))
                keys.whole = hash_step(keys.whole, frame->position);
        }
        stack = catalog_stack(catalog, stack->caller);
    }
    keys.whole = hash_step(keys.whole, keys.python);
    return keys;
}

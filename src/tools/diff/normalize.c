#include "tools/diff/level.h"

static struct frame *frame_at(struct catalog *catalog, const struct stack *stack, size_t index)
{
    return (struct frame *)catalog_frame(catalog, stack->links[index] / 2);
}

static bool is_comprehension(const struct frame *frame)
{
    return !strcmp(frame->function, "<listcomp>") || !strcmp(frame->function, "<dictcomp>") ||
           !strcmp(frame->function, "<setcomp>");
}

static void replace(char **text, const char *with)
{
    free(*text);
    *text = memory_strdup(with);
}

/* Before Python 3.12 a comprehension has a frame of its own. It takes its function's name. */
static void inline_comprehensions(struct catalog *catalog, const struct stack *stack)
{
    const struct frame *outer = NULL;
    for (size_t i = stack->count; i-- > stack->native_count;) {
        struct frame *frame = frame_at(catalog, stack, i);
        if (frame && outer && frame != outer && is_comprehension(frame)) {
            replace(&frame->function, outer->function);
            replace(&frame->qualified, outer->qualified);
        }
        outer = frame;
    }
}

static void drop_native(struct stack *stack)
{
    stack->count -= stack->native_count;
    memmove(stack->links, stack->links + stack->native_count, stack->count * sizeof *stack->links);
    stack->native_count = 0;
}

/* Python has had them since 3.11. */
static bool has_qualified_names(const struct catalog *catalog)
{
    vec_each (frame, &catalog->frames)
        if (frame->file && *frame->qualified)
            return true;
    return false;
}

static void level_to(struct catalog *catalog, const struct trace *other)
{
    vec_each (stack, &catalog->stacks) {
        if (!stack->links)
            continue;
        if (!other->model.coverage.saw_python)
            stack->count = stack->native_count;
        if (!other->model.coverage.saw_native)
            drop_native(stack);
        inline_comprehensions(catalog, stack);
    }
    if (has_qualified_names(&other->catalog))
        return;
    vec_each (frame, &catalog->frames)
        if (frame->file)
            *frame->qualified = '\0';
}

void stacks_level(struct trace traces[SIDES])
{
    for (enum side side = BEFORE; side < SIDES; side++)
        level_to(&traces[side].catalog, &traces[other_side(side)]);
}

#include "core/stacks/frames.h"

static bool is_evaluator(const struct frame *frame)
{
    return frame && starts_with(frame->function, "_PyEval_EvalFrameDefault");
}

static void push_frame(frame_list *frames, const struct frame *frame)
{
    if (frame)
        *vec_push(frames) = frame;
}

static void merge_stack(frame_list *frames, const struct catalog *catalog,
                        const struct stack *stack)
{
    const char *interpreter = NULL;
    size_t python = stack->native_count, evaluators = 0;
    for (size_t i = 0; python < stack->count && i < stack->native_count; i++) {
        const struct frame *frame = catalog_frame(catalog, stack->links[i] / 2);
        if (is_evaluator(frame)) {
            interpreter = frame->file;
            evaluators++;
        }
    }
    for (size_t i = 0; i < stack->native_count; i++) {
        const struct frame *frame = catalog_frame(catalog, stack->links[i] / 2);
        if (!frame || !interpreter || strcmp(frame->file, interpreter) != 0) {
            push_frame(frames, frame);
        } else if (is_evaluator(frame)) {
            /* One call of the evaluator runs the frames out to one that native code entered. */
            bool is_last = !--evaluators;
            for (bool entry = false; python < stack->count && (!entry || is_last); python++) {
                push_frame(frames, catalog_frame(catalog, stack->links[python] / 2));
                entry = stack->links[python] & 1;
            }
        }
    }
    for (; python < stack->count; python++)
        push_frame(frames, catalog_frame(catalog, stack->links[python] / 2));
}

struct stack_parts frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t id)
{
    struct stack_parts parts = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
    const struct stack *stack = catalog_stack(catalog, id);
    frames->count = 0;
    for (size_t depth = 0; stack && depth < MAX_CHAINED_STACKS; depth++) {
        merge_stack(frames, catalog, stack);
        size_t *start = stack->is_awaited ? &parts.waiting : &parts.backward;
        *start = min_u64(*start, frames->count);
        if (stack->has_forward_caller)
            parts.forward = min_u64(parts.forward, frames->count);
        stack = catalog_stack(catalog, stack->caller);
    }
    return (struct stack_parts){min_u64(parts.backward, frames->count),
                                min_u64(parts.waiting, frames->count),
                                min_u64(parts.forward, frames->count)};
}

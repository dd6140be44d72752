#include "core/stacks/stack.h"

#include "base/packages.h"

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
        const struct frame *frame = stack_frame(catalog, stack, i);
        if (is_evaluator(frame)) {
            interpreter = frame->file;
            evaluators++;
        }
    }
    for (size_t i = 0; i < stack->native_count; i++) {
        const struct frame *frame = stack_frame(catalog, stack, i);
        if (!frame || !interpreter || strcmp(frame->file, interpreter) != 0) {
            push_frame(frames, frame);
        } else if (is_evaluator(frame)) {
            /* One call of the evaluator runs the frames out to one that native code entered. */
            bool is_last = !--evaluators;
            for (bool entry = false; python < stack->count && (!entry || is_last); python++) {
                push_frame(frames, stack_frame(catalog, stack, python));
                entry = stack->links[python] & 1;
            }
        }
    }
    for (; python < stack->count; python++)
        push_frame(frames, stack_frame(catalog, stack, python));
}

struct stack_parts frames_merge(frame_list *frames, const struct catalog *catalog, uint32_t id)
{
    struct stack_parts parts = {SIZE_MAX, SIZE_MAX, SIZE_MAX};
    const struct stack *stack = catalog_stack(catalog, id);
    frames->count = 0;
    for (size_t depth = 0; stack && depth < MAX_CHAINED_STACKS; depth++) {
        merge_stack(frames, catalog, stack);
        size_t *start = stack->flags & STACK_AWAITED ? &parts.waiting : &parts.backward;
        *start = min_u64(*start, frames->count);
        if (stack->flags & STACK_FORWARD_CALLER)
            parts.forward = min_u64(parts.forward, frames->count);
        stack = catalog_stack(catalog, stack->caller);
    }
    return (struct stack_parts){min_u64(parts.backward, frames->count),
                                min_u64(parts.waiting, frames->count),
                                min_u64(parts.forward, frames->count)};
}

static struct meaning own_meaning(const struct catalog *catalog, const struct stack *stack)
{
    struct meaning meaning = {PHASE_PLAIN, 0};
    bool beyond_torch = false, in_closure = false, in_backward = stack_is_backward(stack);
    for (size_t i = stack->native_count; i < stack->count; i++) {
        const struct frame *frame = stack_frame(catalog, stack, i);
        if (!frame)
            continue;
        meaning.traits |= frame->traits;
        in_backward |= frame->phase == PHASE_BACKWARD;
        /* PyTorch's own optimizers leave PyTorch only to call a closure, which is the program's. */
        in_closure |=
            ends_with(frame->function, CLOSURE) ||
            (frame->phase == PHASE_OPTIMIZER && beyond_torch &&
             path_is_under(frame->file, "torch/optim/") && !ends_with(frame->file, "optimizer.py"));
        beyond_torch |= frame->origin != ORIGIN_FRAMEWORK && !path_is_under(frame->file, "torch/");
        if (meaning.phase == PHASE_PLAIN && !(frame->phase == PHASE_OPTIMIZER && in_closure))
            meaning.phase = frame->phase;
    }
    if (meaning.phase == PHASE_PLAIN && stack->flags & STACK_BUILDS_MODULE)
        meaning.phase = PHASE_SETUP;
    /* Compiled code is a model's, unless something around it, such as an optimizer, says more. */
    if (meaning.phase == PHASE_PLAIN && meaning.traits & TRAIT_COMPILED)
        meaning.phase = PHASE_FORWARD;
    if (in_backward && meaning.phase != PHASE_OPTIMIZER)
        meaning.phase = PHASE_BACKWARD;
    return meaning;
}

struct meaning stack_meaning(const struct catalog *catalog, uint32_t id)
{
    struct meaning meaning = {PHASE_PLAIN, 0};
    const struct stack *stack = catalog_stack(catalog, id);
    for (size_t depth = 0; stack && depth < MAX_CHAINED_STACKS; depth++) {
        struct meaning own = own_meaning(catalog, stack);
        meaning.phase = meaning.phase == PHASE_PLAIN ? own.phase : meaning.phase;
        meaning.traits |= own.traits;
        stack = stack->flags & STACK_AWAITED ? catalog_stack(catalog, stack->caller) : NULL;
    }
    if (meaning.traits & TRAIT_PRETRAINED && meaning.phase == PHASE_LOAD)
        meaning.phase = PHASE_SETUP;
    return meaning;
}

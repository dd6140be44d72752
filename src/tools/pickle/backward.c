/* Finds the allocations of a snapshot that belong to a backward pass, and the line that started it.
 *
 * Autograd runs on threads of its own, where PyTorch records C++ frames or none at all. The line
 * shows only in the allocation before them: backward() makes the loss's gradient in its own
 * thread. */
#include "base/packages.h"
#include "core/stacks/stack.h"
#include "tools/pickle/pytorch_snapshot.h"

#define AUTOGRAD "torch/autograd/__init__.py"

enum stack_class {
    STACK_NOT_CLASSIFIED,
    OUTSIDE_BACKWARD,
    IN_ZERO_GRAD,
    IN_FIRST_GRADIENT,  /* backward() is making its first gradient */
    IN_CALLING_THREAD,  /* in the pass, and in the thread that called it */
    IN_AUTOGRAD_THREAD, /* in the pass, on one of autograd's threads */
};

/* Where a thread's Python frames begin in these files, autograd has called them. */
static const char *const callbacks[] = {"torch/autograd/function.py", "torch/utils/checkpoint.py",
                                        "torch/distributed/fsdp/"};

struct search {
    struct stacks *stacks;
    VEC(uint8_t) classes; /* by stack */
    bool frameless_is_backward;
};

/* The outermost Python frame of its thread, or NULL. */
static const struct frame *root_of(const struct search *search, uint32_t id)
{
    const struct stack *stack = catalog_stack(search->stacks->catalog, id);
    bool has_root =
        stack && stack->count > stack->native_count && !(stack->flags & STACK_TRUNCATED);
    return has_root ? stack_frame(search->stacks->catalog, stack, stack->count - 1u) : NULL;
}

static bool is_function(const struct frame *frame, const char *file, const char *function)
{
    return frame && strcmp(frame->function, function) == 0 && path_is_under(frame->file, file);
}

static enum stack_class classify(const struct search *search, uint32_t id)
{
    const struct stack *stack = catalog_stack(search->stacks->catalog, id);
    const struct frame *root = root_of(search, id);
    if (!stack || stack->caller)
        return OUTSIDE_BACKWARD;
    for (size_t i = 0; root && i < COUNT_OF(callbacks); i++)
        if (path_is_under(root->file, callbacks[i]))
            return IN_AUTOGRAD_THREAD;
    bool in_engine = false, in_call = false;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = stack_frame(search->stacks->catalog, stack, i);
        if (frame && !frame->python && starts_with(frame->function, "torch::autograd::Engine::")) {
            if (ends_with(frame->function, "::thread_init"))
                return IN_AUTOGRAD_THREAD;
            in_engine = true;
        }
        if (i == stack->native_count && is_function(frame, AUTOGRAD, "_make_grads"))
            return IN_FIRST_GRADIENT;
        if (i == stack->native_count &&
            (is_function(frame, "torch/optim/optimizer.py", "zero_grad") ||
             is_function(frame, "torch/nn/modules/module.py", "zero_grad")))
            return IN_ZERO_GRAD;
        in_call |= is_function(frame, AUTOGRAD, "backward") || is_function(frame, AUTOGRAD, "grad");
    }
    return in_call ? IN_CALLING_THREAD : in_engine ? IN_AUTOGRAD_THREAD : OUTSIDE_BACKWARD;
}

static enum stack_class class_of(struct search *search, uint32_t id)
{
    uint8_t *class = vec_reach(&search->classes, id);
    if (*class == STACK_NOT_CLASSIFIED)
        *class = (uint8_t)classify(search, id);
    return *class;
}

/* Without C++ frames, any thread that runs no Python gives an empty stack. That is taken for
 * autograd's only in a history that shows training. */
static bool trains_without_native_frames(struct search *search,
                                         const struct pytorch_snapshot *snapshot)
{
    const struct catalog *catalog = search->stacks->catalog;
    bool trains = false;
    vec_each (entry, &snapshot->entries) {
        const struct stack *stack = catalog_stack(catalog, entry->stack);
        if (entry->action != ACTION_ALLOC || !stack || *vec_reach(&search->classes, entry->stack))
            continue;
        if (stack->native_count)
            return false;
        trains |= class_of(search, entry->stack) != OUTSIDE_BACKWARD || stack_is_backward(stack) ||
                  stack_meaning(catalog, entry->stack).phase == PHASE_OPTIMIZER;
    }
    return trains;
}

static bool is_same_function(const struct frame *a, const struct frame *b)
{
    return a && b && !strcmp(a->function, b->function) && !strcmp(a->file, b->file);
}

/* `call` is the stack of the backward() under way, or 0. */
static void attribute_allocation(struct search *search, struct snapshot_entry *entry,
                                 uint32_t *call)
{
    enum stack_class class = class_of(search, entry->stack);
    const struct stack *stack = catalog_stack(search->stacks->catalog, entry->stack);
    const struct frame *root = root_of(search, entry->stack);
    if (class == IN_FIRST_GRADIENT) {
        *call = stacks_python_caller(search->stacks, entry->stack);
    } else if (!stack) {
        class = search->frameless_is_backward ? IN_AUTOGRAD_THREAD : class;
    } else if (class == OUTSIDE_BACKWARD && !stack->caller) {
        if (is_same_function(root, root_of(search, *call)))
            *call = 0; /* it has returned */
        else if (*call && root && !stack->native_count && !path_standard_folder(root->file) &&
                 strcmp(root->function, "<module>") != 0)
            class = IN_AUTOGRAD_THREAD; /* a hook: no thread of Python's own begins there */
    }
    entry->is_backward = class >= IN_CALLING_THREAD;
    if (entry->is_backward)
        entry->stack = stacks_with_caller(search->stacks, entry->stack,
                                          class == IN_AUTOGRAD_THREAD ? *call : 0, STACK_BACKWARD);
}

static void flag_backward(struct search *search, uint32_t *stack)
{
    if (class_of(search, *stack) >= IN_CALLING_THREAD)
        *stack = stacks_with_caller(search->stacks, *stack, 0, STACK_BACKWARD);
}

/* A block that is older than the history has no stack, but what zero_grad() frees is a gradient. */
static void flag_free(struct search *search, struct snapshot_entry *entry)
{
    entry->is_backward = class_of(search, entry->stack) == IN_ZERO_GRAD;
    if (entry->is_backward)
        entry->stack = stacks_with_caller(search->stacks, 0, 0, STACK_BACKWARD);
    else
        flag_backward(search, &entry->stack);
}

void pytorch_snapshot_find_backward(struct pytorch_snapshot *snapshot, struct stacks *stacks)
{
    struct search search = {.stacks = stacks};
    uint32_t calls[MAX_GPUS] = {0};
    /* In cutrace's own export, a stack includes its caller, and is empty only if unknown. */
    bool is_own = snapshot->is_export;
    search.frameless_is_backward =
        !is_own && !stacks->is_full && trains_without_native_frames(&search, snapshot);
    vec_each (entry, &snapshot->entries) {
        /* Without a clock, nothing orders the entries of two devices. */
        if (!is_own && (entry->action == ACTION_ALLOC || entry->action == ACTION_OOM))
            attribute_allocation(&search, entry, &calls[snapshot->is_timed ? 0 : entry->device]);
        else if (entry->action == ACTION_FREE_REQUESTED || entry->action == ACTION_FREE_COMPLETED)
            flag_free(&search, entry);
        else
            flag_backward(&search, &entry->stack);
    }
    vec_each (block, &snapshot->blocks)
        flag_backward(&search, &block->stack);
    vec_free(&search.classes);
}

#include "tools/pickle/backward.h"

#include "base/packages.h"
#include "core/stacks/phases.h"

#define AUTOGRAD "torch/autograd/__init__.py"

enum stack_place {
    PLACE_UNREAD,
    PLACE_ORDINARY,
    PLACE_ZERO_GRAD,
    PLACE_SEED,   /* backward() is making its first gradient */
    PLACE_CALLER, /* in the pass, and in the thread that called it */
    PLACE_ENGINE, /* in the pass, on one of autograd's threads */
};

/* Where a thread's Python frames begin in these files, autograd has called them. */
static const char *const callbacks[] = {"torch/autograd/function.py", "torch/utils/checkpoint.py",
                                        "torch/distributed/fsdp/"};

struct search {
    struct stacks *stacks;
    VEC(uint8_t) places; /* by stack */
    bool frameless_is_backward;
};

static const struct frame *frame_at(const struct search *search, const struct stack *stack,
                                    size_t index)
{
    return catalog_frame(search->stacks->catalog, stack->links[index] / 2);
}

/* The outermost Python frame of its thread, or NULL. */
static const struct frame *root_of(const struct search *search, uint32_t id)
{
    const struct stack *stack = catalog_stack(search->stacks->catalog, id);
    bool has_root = stack && stack->count > stack->native_count && !stack->truncated;
    return has_root ? frame_at(search, stack, stack->count - 1u) : NULL;
}

static bool is_function(const struct frame *frame, const char *file, const char *function)
{
    return frame && strcmp(frame->function, function) == 0 && path_is_under(frame->file, file);
}

static enum stack_place find_place(const struct search *search, uint32_t id)
{
    const struct stack *stack = catalog_stack(search->stacks->catalog, id);
    const struct frame *root = root_of(search, id);
    if (!stack || stack->caller)
        return PLACE_ORDINARY;
    for (size_t i = 0; root && i < COUNT_OF(callbacks); i++)
        if (path_is_under(root->file, callbacks[i]))
            return PLACE_ENGINE;
    bool in_engine = false, in_call = false;
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = frame_at(search, stack, i);
        if (frame && !frame->python && starts_with(frame->function, "torch::autograd::Engine::")) {
            if (ends_with(frame->function, "::thread_init"))
                return PLACE_ENGINE;
            in_engine = true;
        }
        if (i == stack->native_count && is_function(frame, AUTOGRAD, "_make_grads"))
            return PLACE_SEED;
        if (i == stack->native_count &&
            (is_function(frame, "torch/optim/optimizer.py", "zero_grad") ||
             is_function(frame, "torch/nn/modules/module.py", "zero_grad")))
            return PLACE_ZERO_GRAD;
        in_call |= is_function(frame, AUTOGRAD, "backward") || is_function(frame, AUTOGRAD, "grad");
    }
    return in_call ? PLACE_CALLER : in_engine ? PLACE_ENGINE : PLACE_ORDINARY;
}

static enum stack_place place_of(struct search *search, uint32_t id)
{
    uint8_t *place = vec_reach(&search->places, id);
    if (*place == PLACE_UNREAD)
        *place = (uint8_t)find_place(search, id);
    return *place;
}

/* Without C++ frames, any thread that runs no Python gives an empty stack. That is taken for
 * autograd's only in a history that shows training. */
static bool trains_without_native_frames(struct search *search, const struct dump *dump)
{
    const struct catalog *catalog = search->stacks->catalog;
    bool trains = false;
    vec_each (entry, &dump->entries) {
        const struct stack *stack = catalog_stack(catalog, entry->stack);
        if (entry->action != ACTION_ALLOC || !stack || *vec_reach(&search->places, entry->stack))
            continue;
        if (stack->native_count)
            return false;
        trains |= place_of(search, entry->stack) != PLACE_ORDINARY || stack_is_backward(stack) ||
                  stack_meaning(catalog, entry->stack).phase == PHASE_OPTIMIZER;
    }
    return trains;
}

static bool is_same_function(const struct frame *a, const struct frame *b)
{
    return a && b && !strcmp(a->function, b->function) && !strcmp(a->file, b->file);
}

/* `call` is the stack of the backward() under way, or 0. */
static void follow(struct search *search, struct entry *entry, uint32_t *call)
{
    enum stack_place place = place_of(search, entry->stack);
    const struct stack *stack = catalog_stack(search->stacks->catalog, entry->stack);
    const struct frame *root = root_of(search, entry->stack);
    if (place == PLACE_SEED) {
        *call = stacks_python_caller(search->stacks, entry->stack);
    } else if (!stack) {
        place = search->frameless_is_backward ? PLACE_ENGINE : place;
    } else if (place == PLACE_ORDINARY && !stack->caller) {
        if (is_same_function(root, root_of(search, *call)))
            *call = 0; /* it has returned */
        else if (*call && root && !stack->native_count && !path_standard_folder(root->file) &&
                 strcmp(root->function, "<module>") != 0)
            place = PLACE_ENGINE; /* a hook: no thread of Python's own begins there */
    }
    entry->is_backward = place >= PLACE_CALLER;
    if (entry->is_backward)
        entry->stack = stacks_with_caller(search->stacks, entry->stack,
                                          place == PLACE_ENGINE ? *call : 0, STACK_BACKWARD);
}

static void mark(struct search *search, uint32_t *stack)
{
    if (place_of(search, *stack) >= PLACE_CALLER)
        *stack = stacks_with_caller(search->stacks, *stack, 0, STACK_BACKWARD);
}

/* A block that is older than the history has no stack, but what zero_grad() frees is a gradient. */
static void mark_free(struct search *search, struct entry *entry)
{
    entry->is_backward = place_of(search, entry->stack) == PLACE_ZERO_GRAD;
    if (entry->is_backward)
        entry->stack = stacks_with_caller(search->stacks, 0, 0, STACK_BACKWARD);
    else
        mark(search, &entry->stack);
}

void backward_find(struct dump *dump, struct stacks *stacks)
{
    struct search search = {.stacks = stacks};
    uint32_t calls[MAX_GPUS] = {0};
    /* In cutrace's own export, a stack includes its caller, and is empty only if unknown. */
    bool is_own = dump->rules.sizes_are_whole;
    search.frameless_is_backward =
        !is_own && !stacks->is_full && trains_without_native_frames(&search, dump);
    vec_each (entry, &dump->entries) {
        /* Without a clock, nothing orders the entries of two devices. */
        if (!is_own && (entry->action == ACTION_ALLOC || entry->action == ACTION_OOM))
            follow(&search, entry, &calls[dump->is_timed ? 0 : entry->device]);
        else if (entry->action == ACTION_FREE_REQUESTED || entry->action == ACTION_FREE_COMPLETED)
            mark_free(&search, entry);
        else
            mark(&search, &entry->stack);
    }
    vec_each (block, &dump->blocks)
        mark(&search, &block->stack);
    vec_free(&search.places);
}

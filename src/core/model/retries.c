#include "core/model/retries.h"

/* In microseconds. A retry must come within the first. The second is the longest that a failing
 * thread waits for its report, and the third the longest that XLA waits for memory. */
enum { RECOVERY_TIME = 1000000, REPORT_TIME = 2000000, LONGEST_OPEN_TIME = 10000000 };

/* What a library may round a smaller request to. */
#define ROUNDING (2 * MIB)

/* cuDNN convolutions catch the OOM of a workspace, and go on to a plan with a smaller one. That of
 * their output is final. A stripped PyTorch names only the operator and the making of tensors. */
static bool is_for_workspace(const struct model *model, const struct failure *failure)
{
    const struct catalog *catalog = model->catalog;
    return catalog_stack_calls(catalog, failure->stack, "raw_cudnn_convolution") ||
           (catalog_stack_calls(catalog, failure->stack, "cudnn_convolution") &&
            !catalog_stack_calls(catalog, failure->stack, "at::detail::empty_"));
}

static bool is_unwinding(const struct event *event)
{
    return event->kind == EVENT_TENSOR_FREE && event->flags & FLAG_TENSOR;
}

/* The next plan may need no workspace, and may take long to build, so neither an allocation nor
 * the clock tells. But the operator allocated its output first, and an exception that leaves it
 * frees that before the thread does anything else; the hook marks such a free FLAG_TENSOR. */
static enum retry_state follow_workspace(const struct failure *failure, const struct event *event)
{
    bool is_own = event->thread == failure->thread;
    if (is_own && is_unwinding(event))
        return RETRY_FINAL;
    if (event->kind == EVENT_EXIT || event->kind == EVENT_FAILURE ||
        (is_own && (event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_TENSOR_FREE)))
        return RETRY_RECOVERED;
    return RETRY_OPEN;
}

static bool is_smaller_workspace(const struct model *model, const struct failure *failure,
                                 const struct event *event)
{
    return (event->kind == EVENT_ALLOC || event->kind == EVENT_TENSOR_ALLOC) &&
           catalog_stack_calls(model->catalog, failure->stack, "raw_cudnn_convolution") &&
           catalog_stack_calls(model->catalog, event->stack, "raw_cudnn_convolution");
}

/* With no OOM hook, only the driver calls show PyTorch flushing its cache and retrying. */
static enum retry_state follow_torch(const struct model *model, const struct failure *failure,
                                     const struct event *event)
{
    if (event->kind == EVENT_FAILURE && event->flags & FLAG_TORCH)
        return RETRY_REPLACED;
    if (is_smaller_workspace(model, failure, event))
        return RETRY_RECOVERED;
    if ((event->kind != EVENT_ALLOC && event->kind != EVENT_MAP) || !(event->flags & FLAG_TORCH))
        return RETRY_OPEN;
    return event->kind == EVENT_MAP || event->size == failure->requested ? RETRY_RECOVERED
                                                                         : RETRY_FINAL;
}

static size_t python_depth(const struct stack *stack)
{
    return stack ? stack->count - stack->native_count : 0;
}

/* Later native code under the same Python lines: the call from Python has not come back. Stacks
 * are numbered by their first use, so the next call would begin with a lower number. */
static bool is_within_same_call(const struct catalog *catalog, uint32_t failed, uint32_t next)
{
    return next > failed && python_depth(catalog_stack(catalog, failed)) &&
           catalog_same_python(catalog, failed, next);
}

/* The lines may differ: a retry has a line of its own. */
static bool has_same_functions(const struct catalog *catalog, uint32_t first, uint32_t second)
{
    const struct stack *a = catalog_stack(catalog, first), *b = catalog_stack(catalog, second);
    if (python_depth(a) != python_depth(b))
        return false;
    for (size_t i = 1; i <= python_depth(a); i++) {
        const struct frame *x = stack_frame(catalog, a, a->count - i);
        const struct frame *y = stack_frame(catalog, b, b->count - i);
        if (!x || !y || strcmp(x->function, y->function) != 0 || strcmp(x->file, y->file) != 0)
            return false;
    }
    return true;
}

static bool is_about(uint64_t size, uint64_t expected)
{
    uint64_t slack = min_u64(ROUNDING, expected / 16);
    return size + slack >= expected && size <= expected + slack;
}

/* CuPy asks for the same once it has emptied its pool, and XLA and ONNX Runtime for 90%. Only a
 * loop vouches for another step, down to half: elsewhere that is the next buffer. */
static bool is_backing_off(const struct failure *failure, const struct event *event)
{
    uint64_t before = failure->requested, now = event->size;
    if (now == before || is_about(now, before / 10 * 9))
        return true;
    return event->stack == failure->stack && now < before &&
           (now > before / 2 || is_about(now, before / 2));
}

/* A tensor, or a block from other Python functions, is the program going on after the error. */
static bool is_retry(const struct model *model, const struct failure *failure,
                     const struct event *event)
{
    if (is_within_same_call(model->catalog, failure->stack, event->stack))
        return true;
    return failure->attempt == ATTEMPT_ALLOCATION && event->kind != EVENT_TENSOR_ALLOC &&
           !(event->flags & FLAG_TENSOR) && is_backing_off(failure, event) &&
           has_same_functions(model->catalog, failure->stack, event->stack);
}

static enum retry_state follow_library(const struct model *model, const struct failure *failure,
                                       const struct event *event)
{
    switch (event->kind) {
    case EVENT_ALLOC:
    case EVENT_HANDLE_CREATE:
    case EVENT_TENSOR_ALLOC:
        return is_retry(model, failure, event) ? RETRY_RECOVERED : RETRY_FINAL;
    case EVENT_OUTCOME:
        return event->outcome == OUTCOME_SUCCEEDED && failure->attempt != ATTEMPT_ALLOCATION
                   ? RETRY_RECOVERED
                   : RETRY_OPEN;
    case EVENT_FAILURE:
        if (failure_is_repeated_by(failure, event))
            return RETRY_OPEN;
        return is_retry(model, failure, event) ? RETRY_REPLACED : RETRY_FINAL;
    default:
        return RETRY_OPEN;
    }
}

/* The time that the thread spends in the recorder does not count. */
static void move_deadline(struct failure *failure, const struct event *event)
{
    bool is_outcome = event->kind == EVENT_OUTCOME;
    if (is_outcome && event->outcome == OUTCOME_FAILED)
        failure->deadline = event->time + RECOVERY_TIME + REPORT_TIME;
    else if (event->kind == EVENT_FREE || event->kind == EVENT_UNMAP ||
             (is_outcome && event->outcome == OUTCOME_RETURNED))
        failure->deadline = event->time + RECOVERY_TIME;
    if (failure->flags & FLAG_PENDING)
        failure->deadline = min_u64(failure->deadline, failure->profile.time + LONGEST_OPEN_TIME);
}

bool retry_is_left_to_cudnn(const struct model *model, const struct failure *failure)
{
    return failure->flags & FLAG_TENSOR ||
           (failure->flags & FLAG_PENDING && is_for_workspace(model, failure));
}

enum retry_state retry_follow(const struct model *model, struct failure *failure,
                              const struct event *event)
{
    bool is_own = event->thread == failure->thread;
    if (is_own && event->kind == EVENT_OUTCOME && event->outcome == OUTCOME_RAISED)
        return RETRY_FINAL;
    if (retry_is_left_to_cudnn(model, failure))
        return follow_workspace(failure, event);
    if (event->time > failure->deadline || event->kind == EVENT_EXIT)
        return RETRY_FINAL;
    if (!is_own)
        return RETRY_OPEN;
    move_deadline(failure, event);
    if (!(failure->flags & FLAG_PENDING))
        return follow_torch(model, failure, event);
    return is_unwinding(event) ? RETRY_FINAL : follow_library(model, failure, event);
}

bool retry_may_follow(const struct model *model, struct failure *failure)
{
    uint8_t flags = failure->flags;
    failure->deadline =
        failure->profile.time + RECOVERY_TIME + (flags & FLAG_PENDING ? REPORT_TIME : 0);
    if (flags & FLAG_TENSOR)
        return is_for_workspace(model, failure);
    return flags & FLAG_PENDING || (flags & FLAG_TORCH && !(flags & FLAG_ASYNC));
}

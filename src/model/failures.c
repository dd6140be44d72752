/* Failed allocations: which are final, and what is kept of them. The first and the last are kept
 * whole. One that its caller may yet get past stays open until later events tell. */
#include "model/rules.h"

#include "model/evidence.h"

/* The failing thread first waits for its report, and says when it has returned. */
enum { RECOVERY_MICROSECONDS = 1000000, REPORT_MICROSECONDS = 2000000 };

/* A retry asks for at least this part of what failed. */
enum { STEEPEST_BACK_OFF = 4 };

enum fate {
    FATE_OPEN,
    FATE_FINAL,
    FATE_RECOVERED,
    FATE_REPLACED, /* by the failure of its retry, which tells more */
};

static void failure_free(struct failure *failure)
{
    if (!failure)
        return;
    snapshot_free(&failure->snapshot);
    evidence_free(failure->evidence);
    free(failure);
}

void failures_free(struct model *model)
{
    if (model->last_failure != model->first_failure)
        failure_free(model->last_failure);
    failure_free(model->first_failure);
    for (struct failure *failure; (failure = model->open_failures); failure_free(failure))
        model->open_failures = failure->next_open;
    vec_free(&model->failure_points);
}

/* Keeps the earliest and the latest points. */
static void add_point(struct model *model, const struct snapshot *snapshot)
{
    if (model->failure_points.count >= POINTS_KEPT) {
        struct failure_point *middle = model->failure_points.items + POINTS_KEPT / 2;
        size_t later = --model->failure_points.count - POINTS_KEPT / 2;
        memmove(middle, middle + 1, later * sizeof *middle);
    }
    const struct totals *totals = &snapshot->totals;
    *vec_push(&model->failure_points) =
        (struct failure_point){{snapshot->time, totals->allocated, totals->reserved,
                                totals->stranded, snapshot->largest_hole},
                               snapshot->device};
}

static void settle_oldest(struct model *model)
{
    struct failure *failure = model->open_failures;
    model->open_failures = failure->next_open;
    failure->next_open = NULL;
    failure->ordinal = ++model->failure_count;
    add_point(model, &failure->snapshot);
    if (model->last_failure != model->first_failure)
        failure_free(model->last_failure);
    model->last_failure = failure;
    if (!model->first_failure)
        model->first_failure = failure;
}

void failures_settle(struct model *model)
{
    while (model->open_failures)
        settle_oldest(model);
}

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
static enum fate follow_workspace(const struct failure *failure, const struct event *event)
{
    bool is_own = event->thread == failure->thread;
    if (is_own && is_unwinding(event))
        return FATE_FINAL;
    if (event->kind == EVENT_EXIT || event->kind == EVENT_FAILURE ||
        (is_own && (event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_TENSOR_FREE)))
        return FATE_RECOVERED;
    return FATE_OPEN;
}

static bool is_smaller_workspace(const struct model *model, const struct failure *failure,
                                 const struct event *event)
{
    return (event->kind == EVENT_ALLOC || event->kind == EVENT_TENSOR_ALLOC) &&
           catalog_stack_calls(model->catalog, failure->stack, "raw_cudnn_convolution") &&
           catalog_stack_calls(model->catalog, event->stack, "raw_cudnn_convolution");
}

/* With no OOM hook, only the driver calls show PyTorch flushing its cache and retrying. */
static enum fate follow_torch(const struct model *model, const struct failure *failure,
                              const struct event *event)
{
    if (event->kind == EVENT_FAILURE && event->flags & FLAG_TORCH)
        return FATE_REPLACED;
    if (is_smaller_workspace(model, failure, event))
        return FATE_RECOVERED;
    if ((event->kind != EVENT_ALLOC && event->kind != EVENT_MAP) || !(event->flags & FLAG_TORCH))
        return FATE_OPEN;
    return event->kind == EVENT_MAP || event->size == failure->requested ? FATE_RECOVERED
                                                                         : FATE_FINAL;
}

static size_t python_depth(const struct stack *stack)
{
    return stack ? stack->count - stack->native_count : 0;
}

/* Other native code under the same Python lines: the call from Python has not come back. */
static bool is_within_same_call(const struct catalog *catalog, uint32_t failed, uint32_t next)
{
    const struct stack *stack = catalog_stack(catalog, failed);
    return failed != next && python_depth(stack) && catalog_same_python(catalog, failed, next);
}

/* The lines may differ: a retry has a line of its own. */
static bool has_same_functions(const struct catalog *catalog, uint32_t first, uint32_t second)
{
    const struct stack *a = catalog_stack(catalog, first), *b = catalog_stack(catalog, second);
    if (python_depth(a) != python_depth(b))
        return false;
    for (size_t i = 1; i <= python_depth(a); i++) {
        const struct frame *x = catalog_frame(catalog, a->links[a->count - i] / 2);
        const struct frame *y = catalog_frame(catalog, b->links[b->count - i] / 2);
        if (!x || !y || strcmp(x->function, y->function) != 0 || strcmp(x->file, y->file) != 0)
            return false;
    }
    return true;
}

/* XLA and ONNX Runtime ask again for 90%, CuPy for the same once it has emptied its pool, and
 * others turn to a way that needs less. A tensor, a much smaller block, or one from other Python
 * functions is the program going on after the error. */
static bool is_retry(const struct model *model, const struct failure *failure,
                     const struct event *event)
{
    if (is_within_same_call(model->catalog, failure->stack, event->stack))
        return true;
    if (failure->attempt != ATTEMPT_ALLOCATION || event->kind == EVENT_TENSOR_ALLOC ||
        event->flags & FLAG_TENSOR || event->size > failure->requested)
        return false;
    return event->size >= failure->requested / STEEPEST_BACK_OFF &&
           has_same_functions(model->catalog, failure->stack, event->stack);
}

static enum fate follow_library(const struct model *model, const struct failure *failure,
                                const struct event *event)
{
    switch (event->kind) {
    case EVENT_ALLOC:
    case EVENT_HANDLE_CREATE:
    case EVENT_TENSOR_ALLOC:
        return is_retry(model, failure, event) ? FATE_RECOVERED : FATE_FINAL;
    case EVENT_OUTCOME:
        return event->a == OUTCOME_SUCCEEDED && failure->attempt != ATTEMPT_ALLOCATION
                   ? FATE_RECOVERED
                   : FATE_OPEN;
    case EVENT_FAILURE:
        /* The very same request may be a wait for memory, or a loop that fails every time. */
        if (event->stack == failure->stack && event->size == failure->requested)
            return FATE_OPEN;
        return is_retry(model, failure, event) ? FATE_REPLACED : FATE_FINAL;
    default:
        return FATE_OPEN;
    }
}

static bool restarts_deadline(const struct event *event)
{
    return event->kind == EVENT_FREE || event->kind == EVENT_UNMAP ||
           (event->kind == EVENT_OUTCOME && event->a == OUTCOME_RETURNED);
}

static bool is_left_to_cudnn(const struct model *model, const struct failure *failure)
{
    return failure->flags & FLAG_TENSOR ||
           (failure->flags & FLAG_PENDING && is_for_workspace(model, failure));
}

static enum fate follow(const struct model *model, struct failure *failure,
                        const struct event *event)
{
    bool is_own = event->thread == failure->thread;
    if (is_own && event->kind == EVENT_OUTCOME && event->a == OUTCOME_RAISED)
        return FATE_FINAL;
    if (is_left_to_cudnn(model, failure))
        return follow_workspace(failure, event);
    if (event->time > failure->deadline || event->kind == EVENT_EXIT)
        return FATE_FINAL;
    if (!is_own)
        return FATE_OPEN;
    if (restarts_deadline(event))
        failure->deadline = event->time + RECOVERY_MICROSECONDS;
    if (!(failure->flags & FLAG_PENDING))
        return follow_torch(model, failure, event);
    return is_unwinding(event) ? FATE_FINAL : follow_library(model, failure, event);
}

void failures_follow(struct model *model, const struct event *event)
{
    size_t kept = 0, final = 0;
    for (struct failure **link = &model->open_failures, *failure; (failure = *link);) {
        enum fate fate = follow(model, failure, event);
        if (fate == FATE_RECOVERED || fate == FATE_REPLACED) {
            *link = failure->next_open;
            model->coverage.recovered += fate == FATE_RECOVERED;
            failure_free(failure);
            continue;
        }
        kept++;
        final = fate == FATE_FINAL ? kept : final;
        link = &failure->next_open;
    }
    /* Those before a final one go with it, so that failures are numbered in order of time. */
    while (final-- && model->open_failures)
        settle_oldest(model);
}

const struct failure *failure_in_doubt(const struct model *model, uint64_t *ordinal)
{
    const struct failure *newest = NULL;
    *ordinal = model->failure_count;
    open_failures_each (failure, model) {
        if (!is_left_to_cudnn(model, failure)) {
            newest = failure;
            ++*ordinal;
        }
    }
    return newest;
}

static struct failure *open_new(struct model *model)
{
    size_t count = 0;
    open_failures_each (failure, model)
        count++;
    if (count == MAX_OPEN_FAILURES)
        settle_oldest(model);
    struct failure **link = &model->open_failures;
    while (*link)
        link = &(*link)->next_open;
    return *link = memory_zeroed(sizeof(struct failure));
}

/* It may be the first request of a new step. */
static void see_failed_request(const struct model *model, struct device *device,
                               const struct event *event)
{
    uint32_t stack = steps_usual_stack(&device->steps, model->catalog, event->stack);
    if (steps_habit(&device->steps, stack))
        steps_see(&device->steps, model->catalog,
                  &(struct allocation){stack, event->time, 0, device_totals(device).allocated});
}

void on_failure(struct model *model, const struct event *event, const uint8_t *payload)
{
    struct device *device = model_device(model, event->device);
    if (!(event->flags & FLAG_PENDING))
        failures_settle(model);
    if (event->flags & FLAG_TENSOR) {
        tensors_begin(model, device);
        tensors_reconcile(model, device, event);
    } else {
        model->coverage.saw_driver = true;
        marks_observe(model, device);
    }
    struct cursor answers = cursor_over(payload, event->payload_size);
    struct failure *failure = open_new(model);
    *failure = (struct failure){.attempt = known_attempt(event->address),
                                .requested = event->size,
                                .stack = event->stack,
                                .thread = event->thread,
                                .flags = event->flags,
                                .this_process = UNKNOWN,
                                .other_processes = UNKNOWN,
                                .deadline = event->time + RECOVERY_MICROSECONDS};
    failure->deadline += event->flags & FLAG_PENDING ? REPORT_MICROSECONDS : 0;
    failure->capacity = cursor_varint(&answers) - 1;
    failure->free = cursor_varint(&answers) - 1;
    snapshot_take(&failure->snapshot, model, device, NULL);
    failure_find_this_process(failure, answers);
    see_failed_request(model, device, event);
    if (device->pending_bytes)
        pressure_note_pending(model, device);
    failure->evidence = evidence_take(model, &failure->snapshot, NULL, failure);
    model->allocations_since_failure = model->peers.count = 0;
    device->pressure.retrying = false;

    bool may_recover = event->flags & FLAG_TENSOR
                           ? is_for_workspace(model, failure)
                           : event->flags & FLAG_TORCH && !(event->flags & FLAG_ASYNC);
    if (!may_recover && !(event->flags & FLAG_PENDING))
        failures_settle(model);
}

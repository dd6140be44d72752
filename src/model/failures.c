/* Failed allocations: which are final, and what is kept of them. The first and the last are kept
 * whole. One that PyTorch may yet get past stays open until later events tell. */
#include "model/rules.h"

#include "model/evidence.h"

enum { RECOVERY_MICROSECONDS = 1000000 };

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
    failure_free(model->open_failure);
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

void failure_settle(struct model *model)
{
    struct failure *failure = model->open_failure;
    if (!failure)
        return;
    model->open_failure = NULL;
    failure->ordinal = ++model->failure_count;
    add_point(model, &failure->snapshot);
    if (model->last_failure != model->first_failure)
        failure_free(model->last_failure);
    model->last_failure = failure;
    if (!model->first_failure)
        model->first_failure = failure;
}

static void recover(struct model *model)
{
    failure_free(model->open_failure);
    model->open_failure = NULL;
    model->coverage.recovered++;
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

/* The next plan may need no workspace, and may take long to build, so neither an allocation nor
 * the clock tells. But the operator allocated its output first, and an exception that leaves it
 * frees that before the thread does anything else; the hook marks such a free FLAG_TENSOR. */
static void follow_workspace(struct model *model, const struct event *event)
{
    bool is_own = event->thread == model->open_failure->thread;
    if (is_own && event->kind == EVENT_TENSOR_FREE && event->flags & FLAG_TENSOR)
        failure_settle(model);
    else if (event->kind == EVENT_EXIT || event->kind == EVENT_FAILURE ||
             (is_own && (event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_TENSOR_FREE)))
        recover(model);
}

static bool is_smaller_workspace(const struct model *model, const struct failure *failure,
                                 const struct event *event)
{
    return (event->kind == EVENT_ALLOC || event->kind == EVENT_TENSOR_ALLOC) &&
           catalog_stack_calls(model->catalog, failure->stack, "raw_cudnn_convolution") &&
           catalog_stack_calls(model->catalog, event->stack, "raw_cudnn_convolution");
}

/* With no OOM hook, only the driver calls show PyTorch flushing its cache and retrying. */
static void follow_retry(struct model *model, struct failure *failure, const struct event *event)
{
    if (event->kind == EVENT_FREE || event->kind == EVENT_UNMAP) {
        failure->deadline = event->time + RECOVERY_MICROSECONDS;
    } else if (event->kind == EVENT_FAILURE && event->flags & FLAG_TORCH) {
        failure_free(failure);
        model->open_failure = NULL;
    } else if (is_smaller_workspace(model, failure, event)) {
        recover(model);
    } else if ((event->kind == EVENT_ALLOC || event->kind == EVENT_MAP) &&
               event->flags & FLAG_TORCH) {
        if (event->kind == EVENT_MAP || event->size == failure->requested)
            recover(model);
        else
            failure_settle(model);
    }
}

void failure_follow(struct model *model, const struct event *event)
{
    struct failure *failure = model->open_failure;
    if (failure->flags & FLAG_TENSOR)
        follow_workspace(model, event);
    else if (event->time > failure->deadline || event->kind == EVENT_EXIT)
        failure_settle(model);
    else if (event->thread == failure->thread)
        follow_retry(model, failure, event);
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
    failure_settle(model);
    if (event->flags & FLAG_TENSOR) {
        tensors_begin(model, device);
        tensors_reconcile(model, device, event);
    } else {
        model->coverage.saw_driver = true;
        marks_observe(model, device);
    }
    struct cursor answers = cursor_over(payload, event->payload_size);
    struct failure *failure = model->open_failure = memory_zeroed(sizeof *failure);
    *failure = (struct failure){.attempt = known_attempt(event->address),
                                .requested = event->size,
                                .stack = event->stack,
                                .thread = event->thread,
                                .flags = event->flags,
                                .this_process = UNKNOWN,
                                .other_processes = UNKNOWN,
                                .deadline = event->time + RECOVERY_MICROSECONDS};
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
    if (!may_recover)
        failure_settle(model);
}

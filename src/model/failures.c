/* Failed allocations: which are final, and what is kept of them. The first and the last are kept
 * whole. One that PyTorch may yet get past stays open until later events tell. */
#include "model/rules.h"

#include "model/snapshot.h"

enum { RECOVERY_MICROSECONDS = 1000000, POINTS_KEPT = 64 };

static void failure_free(struct failure *failure)
{
    if (failure)
        snapshot_free(&failure->snapshot);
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

/* cuDNN convolutions catch PyTorch's OOM, and go on to a plan with a smaller workspace. */
static bool in_convolution(const struct model *model, uint32_t stack)
{
    return catalog_stack_calls(model->catalog, stack, "cudnn_convolution");
}

static bool continues_operator(const struct model *model, const struct failure *failure,
                               uint32_t stack)
{
    return in_convolution(model, stack) &&
           catalog_same_python(model->catalog, failure->stack, stack);
}

/* The next plan may need no workspace at all. The operator allocated its output first, so an
 * exception would have freed that before the thread's next allocation. */
static bool outlived_workspace(const struct model *model, const struct failure *failure)
{
    return !failure->thread_freed &&
           catalog_stack_calls(model->catalog, failure->stack, "raw_cudnn_convolution");
}

static void follow_convolution(struct model *model, struct failure *failure,
                               const struct event *event)
{
    if (event->kind == EVENT_TENSOR_FREE) {
        failure->thread_freed = true;
    } else if (event->kind == EVENT_TENSOR_ALLOC || event->kind == EVENT_FAILURE) {
        if (continues_operator(model, failure, event->stack) || outlived_workspace(model, failure))
            recover(model);
        else
            failure_settle(model);
    }
}

/* With no tensor layer, only the driver calls show PyTorch flushing its cache and retrying. */
static void follow_retry(struct model *model, struct failure *failure, const struct event *event)
{
    if (event->kind == EVENT_FREE || event->kind == EVENT_UNMAP) {
        failure->deadline = event->time + RECOVERY_MICROSECONDS;
    } else if (event->kind == EVENT_FAILURE && event->flags & FLAG_TORCH) {
        failure_free(failure);
        model->open_failure = NULL;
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
    if (event->time > failure->deadline || event->kind == EVENT_EXIT)
        failure_settle(model);
    else if (event->thread == failure->thread && failure->flags & FLAG_TENSOR)
        follow_convolution(model, failure, event);
    else if (event->thread == failure->thread)
        follow_retry(model, failure, event);
}

/* In a container NVML lists this process under another pid. It is then known only if no other
 * process is large enough to hold what was traced. */
static void find_this_process(struct failure *failure, struct cursor processes)
{
    const struct totals *totals = &failure->snapshot.totals;
    uint64_t traced = totals->reserved + totals->other + totals->other_idle;
    uint64_t own_pid = cursor_varint(&processes), sum = 0, candidates = 0, own = UNKNOWN;
    bool matched = false;
    while (cursor_left(&processes)) {
        uint64_t pid = cursor_varint(&processes), used = cursor_varint(&processes);
        if (used == UNKNOWN)
            return;
        sum += used;
        if (used >= traced && !matched) {
            candidates++;
            own = used;
            matched = pid == own_pid;
        }
    }
    if (!matched && !traced) { /* any process would do, and this one may have no context */
        candidates = failure->attempt == ATTEMPT_CONTEXT && sum;
        own = 0;
    }
    if (matched || candidates == 1) {
        failure->this_process = own;
        failure->other_processes = sum - own;
    }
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
    *failure = (struct failure){.attempt = (uint8_t)min_u64(event->address, ATTEMPT_RESOURCE),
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
    find_this_process(failure, answers);

    bool may_recover = event->flags & FLAG_TENSOR
                           ? in_convolution(model, event->stack)
                           : event->flags & FLAG_TORCH && !(event->flags & FLAG_ASYNC);
    if (!may_recover)
        failure_settle(model);
}

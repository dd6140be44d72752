#include "tools/replay/outside_memory.h"

static uint64_t direct_bytes_of(const struct device *device)
{
    return device ? device->direct_bytes + device->pool_idle_bytes : 0;
}

void outside_update_peaks(struct outside_memory *outside)
{
    uint64_t traced =
        outside->allocator->reserved + outside->private_bytes + outside->library_bytes;
    outside->traced_peak = max_u64(outside->traced_peak, traced);
    outside->unreleasable_peak =
        max_u64(outside->unreleasable_peak, traced - outside->allocator->releasable);
}

static void begin_interval(struct outside_memory *outside)
{
    uint64_t untraced = known_or_zero(outside->untraced);
    request_log_add(outside->log, outside->model->time, LOG_UNTRACED, 0,
                    outside->log->untraced.count);
    *vec_push(&outside->log->untraced) = (struct bounds){untraced, untraced};
    outside->traced_peak = outside->unreleasable_peak = 0;
    outside_update_peaks(outside);
}

void outside_begin(struct outside_memory *outside, struct request_log *log,
                   const struct model *model, const struct allocator *allocator)
{
    uint64_t direct = direct_bytes_of(model->devices[log->device]);
    *outside = (struct outside_memory){log,
                                       model,
                                       allocator,
                                       .direct_bytes = direct,
                                       .library_bytes = direct,
                                       .untraced = UNKNOWN,
                                       .private_segments.item_size = sizeof(uint64_t)};
    begin_interval(outside);
    request_log_add_amount(log, model->time, LOG_LIBRARY_BYTES, direct);
}

/* Between two readings, untraced memory is taken to lie between them, and it cannot have been more
 * than the job left free. */
void outside_end_interval(struct outside_memory *outside, uint64_t untraced)
{
    struct request_log *log = outside->log;
    /* UNKNOWN is the largest number, so with no reading at all only the job's peak bounds it. */
    uint64_t before = outside->untraced == UNKNOWN ? untraced : outside->untraced;
    uint64_t after = untraced == UNKNOWN ? before : untraced;
    uint64_t most =
        min_u64(max_u64(before, after), minus_or_zero(log->capacity, outside->traced_peak));
    uint64_t least = before == UNKNOWN ? 0 : min_u64(min_u64(before, after), most);
    log->untraced.items[log->untraced.count - 1] = (struct bounds){least, most};
    int64_t margin = (int64_t)minus_or_zero(log->capacity, most + outside->unreleasable_peak);
    log->margin = margin < log->margin ? margin : log->margin;
    outside->untraced = after;
    log->has_readings = after != UNKNOWN;
    if (untraced != UNKNOWN)
        begin_interval(outside);
}

static void set_private_bytes(struct outside_memory *outside, uint64_t bytes)
{
    if (bytes == outside->private_bytes)
        return;
    outside->private_bytes = bytes;
    outside->log->private_peak = max_u64(outside->log->private_peak, bytes);
    request_log_add_amount(outside->log, outside->model->time, LOG_PRIVATE_BYTES, bytes);
    outside_update_peaks(outside);
}

static void add_private_segment(struct outside_memory *outside, const struct event *event)
{
    uint64_t *size = ordmap_obtain(&outside->private_segments, event->address);
    set_private_bytes(outside, outside->private_bytes - *size + event->size);
    *size = event->size;
}

static void remove_private_segments(struct outside_memory *outside, uint64_t start, uint64_t length)
{
    uint64_t bytes = outside->private_bytes;
    for (const uint64_t *size; (size = ordmap_find(&outside->private_segments, start)) && length;) {
        uint64_t removed = *size;
        ordmap_erase(&outside->private_segments, start);
        bytes -= removed;
        start += removed;
        length = minus_or_zero(length, removed);
    }
    set_private_bytes(outside, bytes);
}

void outside_follow(struct outside_memory *outside, const struct event *event)
{
    const struct device *device = outside->model->devices[outside->log->device];
    bool is_here = device && event->device == device->index;
    uint64_t direct = direct_bytes_of(device);
    /* PyTorch's first tensor only moves its own segment out of the model's direct bytes. */
    bool is_pytorch = event->flags & FLAG_TORCH || event->kind == EVENT_TENSOR_ALLOC ||
                      event->kind == EVENT_TENSOR_FREE;
    if (direct != outside->direct_bytes && !is_pytorch) {
        outside->library_bytes =
            minus_or_zero(outside->library_bytes + direct, outside->direct_bytes);
        request_log_add_amount(outside->log, outside->model->time, LOG_LIBRARY_BYTES,
                               outside->library_bytes);
        outside_update_peaks(outside);
    }
    outside->direct_bytes = direct;

    if (event->kind == EVENT_CAPTURE_BEGIN)
        outside->open_captures++;
    else if (event->kind == EVENT_CAPTURE_END)
        outside->open_captures -= outside->open_captures > 0;
    else if (event->kind == EVENT_DEVICE_SAMPLE && is_here)
        outside_end_interval(outside,
                             minus_or_zero(minus_or_zero(event->capacity, event->free_bytes),
                                           device->segment_bytes + direct));
    else if (event->kind == EVENT_FREE || event->kind == EVENT_UNMAP)
        remove_private_segments(outside, event->address,
                                event->kind == EVENT_FREE ? 1 : event->size);
    else if ((event->kind == EVENT_ALLOC || event->kind == EVENT_MAP) && is_here &&
             event->flags & FLAG_TORCH && outside->open_captures)
        add_private_segment(outside, event);
}

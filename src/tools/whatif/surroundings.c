/* What shares the device with the default pools: other libraries, untraced memory, and the private
 * pools of CUDA graphs. A trace does not say which graphs share a pool or when one is let go, so
 * those segments come and go as recorded. */
#include "tools/whatif/scribe.h"

static uint64_t direct_bytes(const struct scribe *scribe)
{
    const struct device *device = scribe->model->devices[scribe->script->device];
    return device ? device->direct_bytes + device->pool_idle_bytes : 0;
}

static void begin_stretch(struct scribe *scribe)
{
    struct script *script = scribe->script;
    scribe_add(scribe, MOVE_STRETCH, 0, (uint32_t)script->stretches.count);
    uint64_t reading = scribe->around.reading == UNKNOWN ? 0 : scribe->around.reading;
    *vec_push(&script->stretches) = (struct stretch){reading, reading};
    scribe->around.peak_reserved = scribe->around.peak_held = 0;
    surroundings_observe(scribe);
}

void surroundings_begin(struct scribe *scribe)
{
    struct surroundings *around = &scribe->around;
    around->private_segments.item_size = sizeof(uint64_t);
    around->reading = UNKNOWN;
    around->direct = around->other = direct_bytes(scribe);
    begin_stretch(scribe);
    scribe_add_amount(scribe, MOVE_OTHER, around->other);
}

void surroundings_observe(struct scribe *scribe)
{
    struct surroundings *around = &scribe->around;
    uint64_t reserved = scribe->allocator.reserved + around->private_bytes + around->other;
    around->peak_reserved = max_u64(around->peak_reserved, reserved);
    around->peak_held = max_u64(around->peak_held, reserved - scribe->allocator.releasable);
}

void surroundings_read(struct scribe *scribe, uint64_t untraced)
{
    struct script *script = scribe->script;
    struct surroundings *around = &scribe->around;
    /* UNKNOWN is the largest number, so with no reading only the job's own peak limits it. */
    uint64_t before = around->reading == UNKNOWN ? untraced : around->reading;
    uint64_t after = untraced == UNKNOWN ? before : untraced;
    uint64_t most =
        min_u64(max_u64(before, after), minus_or_zero(script->capacity, around->peak_reserved));
    uint64_t least = before == UNKNOWN ? 0 : min_u64(min_u64(before, after), most);
    script->stretches.items[script->stretches.count - 1] = (struct stretch){least, most};
    int64_t margin = (int64_t)minus_or_zero(script->capacity, most + around->peak_held);
    script->margin = margin < script->margin ? margin : script->margin;
    around->reading = after;
    script->has_readings = after != UNKNOWN;
    if (untraced != UNKNOWN)
        begin_stretch(scribe);
}

bool surroundings_own(const struct scribe *scribe, const struct region *segment)
{
    return ordmap_find(&scribe->around.private_segments, segment->block.address);
}

static void set_private(struct scribe *scribe, uint64_t bytes)
{
    if (bytes == scribe->around.private_bytes)
        return;
    scribe->around.private_bytes = bytes;
    scribe->script->private_peak = max_u64(scribe->script->private_peak, bytes);
    scribe_add_amount(scribe, MOVE_PRIVATE, bytes);
    surroundings_observe(scribe);
}

static void add_private(struct scribe *scribe, const struct event *event)
{
    uint64_t *size = ordmap_obtain(&scribe->around.private_segments, event->address);
    set_private(scribe, scribe->around.private_bytes - *size + event->size);
    *size = event->size;
}

static void release_private(struct scribe *scribe, uint64_t start, uint64_t length)
{
    struct ordmap *segments = &scribe->around.private_segments;
    uint64_t bytes = scribe->around.private_bytes;
    for (const uint64_t *size; (size = ordmap_find(segments, start)) && length;) {
        uint64_t gone = *size;
        ordmap_erase(segments, start);
        bytes -= gone;
        start += gone;
        length = minus_or_zero(length, gone);
    }
    set_private(scribe, bytes);
}

/* Whether the event can change what other libraries hold. PyTorch's first report of a tensor only
 * moves its own segment out of the model's count. */
static bool is_others_call(const struct event *event)
{
    return !(event->flags & FLAG_TORCH) && event->kind != EVENT_TENSOR_ALLOC &&
           event->kind != EVENT_TENSOR_FREE;
}

void surroundings_see(struct scribe *scribe, const struct event *event)
{
    struct surroundings *around = &scribe->around;
    const struct device *device = scribe->model->devices[scribe->script->device];
    bool is_here = device && event->device == device->index;
    uint64_t direct = direct_bytes(scribe);
    if (direct != around->direct && is_others_call(event)) {
        around->other = minus_or_zero(around->other + direct, around->direct);
        scribe_add_amount(scribe, MOVE_OTHER, around->other);
        surroundings_observe(scribe);
    }
    around->direct = direct;

    if (event->kind == EVENT_CAPTURE_BEGIN)
        around->captures++;
    else if (event->kind == EVENT_CAPTURE_END)
        around->captures -= around->captures > 0;
    else if (event->kind == EVENT_DEVICE_SAMPLE && is_here)
        surroundings_read(scribe, minus_or_zero(minus_or_zero(event->capacity, event->free_bytes),
                                                device->segment_bytes + direct));
    else if (event->kind == EVENT_FREE || event->kind == EVENT_UNMAP)
        release_private(scribe, event->address, event->kind == EVENT_FREE ? 1 : event->size);
    else if ((event->kind == EVENT_ALLOC || event->kind == EVENT_MAP) && is_here &&
             event->flags & FLAG_TORCH && around->captures)
        add_private(scribe, event);
}

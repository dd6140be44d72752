#include "workload.h"

#include "core/model/profile.h"
#include "unit.h"

#define SEGMENT_SIZE (2 * MIB)
#define TENSORS_START (1024 * GIB)
#define DIRECT_START (2048 * GIB)

enum { TENSORS_PER_SEGMENT = 8, POOL = 0x9000, FIRST_HANDLE = 0x10000, OTHER_EVERY = 5 };

struct slot {
    uint64_t size; /* 0 if empty */
    bool pending;
};

static struct {
    step_list steps;
    struct holdings held[WORKLOAD_DEVICES];
    uint64_t time, pool_used, pool_reserved;
    uint32_t stacks, stack_limit;
    struct slot *tensors, *directs;
    bool *segments, *asleep;
    uint64_t unmapped;
} job;

static struct buffer *emit(struct event event)
{
    struct step *step = vec_push(&job.steps);
    event.time = job.time;
    event.thread = event.thread ? event.thread : 100 + (random_below(20) == 0);
    job.time += 1 + random_below(random_below(500) ? 50 : 2000000);
    *step = (struct step){.event = event};
    for (size_t i = 0; i < WORKLOAD_DEVICES; i++) {
        job.held[i].peak_allocated = max_u64(job.held[i].peak_allocated, job.held[i].allocated);
        step->after[i] = job.held[i];
    }
    uint64_t pool_idle = job.pool_reserved > job.pool_used ? job.pool_reserved - job.pool_used : 0;
    step->after[1].reserved = job.held[1].allocated + pool_idle;
    return &step->payload;
}

static uint32_t some_stack(void)
{
    if (job.stacks == job.stack_limit || (job.stacks && random_below(4)))
        return 1 + (uint32_t)random_below(job.stacks);
    uint32_t id = ++job.stacks;
    struct buffer name = {0};
    buffer_printf(&name, "f%llx", (unsigned long long)random_bits());
    struct buffer *frame = emit((struct event){
        .kind = EVENT_FRAME, .flags = id % 3 ? FLAG_PYTHON : 0, .address = id, .size = id});
    buffer_text(frame, id % 3 ? "/job/train.py" : "/job/libops.so");
    buffer_text(frame, buffer_string(&name));
    buffer_text(frame, "");
    vec_free(&name);
    struct buffer *links =
        emit((struct event){.kind = EVENT_STACK, .address = id, .b = id % 3 == 0});
    buffer_varint(links, id * 2);
    buffer_varint(links, 2);
    return id;
}

static void emit_with_totals(struct event event)
{
    event.a = job.held[0].allocated + job.held[0].asleep;
    event.b = job.held[0].reserved + job.unmapped;
    emit(event);
}

static bool can_sleep(size_t segment)
{
    return segment % 16 == 2;
}

static uint64_t live_in(size_t segment)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < TENSORS_PER_SEGMENT; i++) {
        const struct slot *slot = &job.tensors[segment * TENSORS_PER_SEGMENT + i];
        bytes += slot->pending ? 0 : slot->size;
    }
    return bytes;
}

/* `sign` is 1 as the segment goes to sleep, and -1 as it wakes. */
static void count_sleep(size_t segment, uint64_t sign)
{
    job.asleep[segment] = sign == 1;
    job.held[0].allocated -= sign * live_in(segment);
    job.held[0].asleep += sign * live_in(segment);
    job.held[0].reserved -= sign * SEGMENT_SIZE;
    job.held[0].other += sign * SEGMENT_SIZE;
    job.unmapped += sign * SEGMENT_SIZE;
}

/* As another allocator than PyTorch's does it, for a new segment or one that is asleep. */
static void map_pages(size_t segment)
{
    struct event event = {.kind = EVENT_HANDLE_CREATE, .size = SEGMENT_SIZE, .stack = 1};
    event.address = event.a = FIRST_HANDLE + 2 * segment;
    job.held[0].other += SEGMENT_SIZE;
    emit(event);
    if (job.asleep[segment])
        count_sleep(segment, -1);
    event.kind = EVENT_MAP;
    event.address = TENSORS_START + segment * SEGMENT_SIZE;
    emit(event);
}

static void sleep_or_wake(size_t segment)
{
    if (!can_sleep(segment) || !job.segments[segment])
        return;
    if (job.asleep[segment]) {
        map_pages(segment);
        return;
    }
    count_sleep(segment, 1);
    emit((struct event){.kind = EVENT_UNMAP,
                        .address = TENSORS_START + segment * SEGMENT_SIZE,
                        .size = SEGMENT_SIZE});
    job.held[0].other -= SEGMENT_SIZE;
    emit((struct event){.kind = EVENT_HANDLE_RELEASE, .address = FIRST_HANDLE + 2 * segment});
}

static uint64_t *total_for(size_t tensor)
{
    return job.asleep[tensor / TENSORS_PER_SEGMENT] ? &job.held[0].asleep : &job.held[0].allocated;
}

/* Odd segments are pages of an expandable one. */
static void add_segment(size_t index)
{
    struct event event = {.kind = EVENT_ALLOC, .flags = FLAG_TORCH, .size = SEGMENT_SIZE};
    event.stack = some_stack();
    if (can_sleep(index)) { /* it is a library's until the tensor that comes next */
        map_pages(index);
        job.steps.items[job.steps.count - 1].is_new_pool_page = true;
        job.held[0].other -= SEGMENT_SIZE;
        job.held[0].reserved += SEGMENT_SIZE;
        job.segments[index] = true;
        return;
    }
    if (index % 2) {
        event.kind = EVENT_HANDLE_CREATE;
        event.address = FIRST_HANDLE + 2 * index;
        job.held[0].other += SEGMENT_SIZE;
        emit(event);
        job.held[0].other -= SEGMENT_SIZE;
        event.kind = EVENT_MAP;
        event.a = event.address;
    }
    event.address = TENSORS_START + index * SEGMENT_SIZE;
    job.held[0].reserved += SEGMENT_SIZE;
    job.segments[index] = true;
    emit(event);
}

static void release_segment_if_empty(size_t index)
{
    for (size_t i = 0; i < TENSORS_PER_SEGMENT; i++)
        if (job.tensors[index * TENSORS_PER_SEGMENT + i].size)
            return;
    if (can_sleep(index) && (job.asleep[index] || random_below(2)))
        return;
    struct event event = {.kind = EVENT_FREE, .address = TENSORS_START + index * SEGMENT_SIZE};
    job.segments[index] = false;
    job.held[0].reserved -= SEGMENT_SIZE;
    if (index % 2 || can_sleep(index)) {
        job.held[0].other += SEGMENT_SIZE;
        emit((struct event){.kind = EVENT_UNMAP, .address = event.address, .size = SEGMENT_SIZE});
        job.held[0].other -= SEGMENT_SIZE;
        event = (struct event){.kind = EVENT_HANDLE_RELEASE, .address = FIRST_HANDLE + 2 * index};
    }
    emit(event);
    if (can_sleep(index)) /* only PyTorch's next total tells that this was no sleep */
        emit_with_totals((struct event){.kind = EVENT_TENSOR_FREE, .address = TENSORS_START - 1});
}

static void change_tensor(size_t index, bool grow)
{
    struct slot *slot = &job.tensors[index];
    uint64_t room = SEGMENT_SIZE / TENSORS_PER_SEGMENT, address = TENSORS_START + index * room;
    struct event event = {.kind = EVENT_TENSOR_FREE, .address = address, .size = slot->size};
    if (slot->pending) {
        *slot = (struct slot){0};
        emit((struct event){.kind = EVENT_WAIT_DONE, .a = index + 1});
    } else if (!slot->size && grow) {
        event.stack = some_stack();
        if (!job.segments[index / TENSORS_PER_SEGMENT])
            add_segment(index / TENSORS_PER_SEGMENT);
        event.kind = EVENT_TENSOR_ALLOC;
        event.size = slot->size = 512 * (1 + random_below(room / 512));
        *total_for(index) += slot->size;
        emit_with_totals(event);
    } else if (slot->size && !grow) {
        *total_for(index) -= slot->size;
        slot->pending = random_below(10) == 0;
        slot->size *= slot->pending;
        event.flags = slot->pending ? FLAG_PENDING : 0;
        emit_with_totals(event);
        if (slot->pending)
            emit((struct event){.kind = EVENT_WAIT, .address = address, .a = index + 1});
        release_segment_if_empty(index / TENSORS_PER_SEGMENT);
    }
}

static bool is_pooled(size_t index)
{
    return index % 8 == 1;
}

static void count_direct(size_t index, uint64_t bytes)
{
    *(index % 2 ? &job.held[1].allocated : &job.held[0].other) += bytes;
    job.pool_used += is_pooled(index) ? bytes : 0;
}

static void change_direct(size_t index, bool grow)
{
    struct slot *slot = &job.directs[index];
    bool is_handle = index % 32 == 3;
    struct event event = {.kind = is_handle ? EVENT_HANDLE_RELEASE : EVENT_FREE, .thread = 102};
    event.address = is_handle ? FIRST_HANDLE + 2 * index + 1 : DIRECT_START + index * MIB;
    if (!slot->size && grow) {
        event.kind = is_handle ? EVENT_HANDLE_CREATE : EVENT_ALLOC;
        event.device = index % 2;
        event.stack = some_stack();
        event.size = slot->size = 1 + random_below(MIB);
        event.a = is_pooled(index) ? POOL : 0;
        event.flags = is_pooled(index) ? FLAG_ASYNC : 0;
        count_direct(index, slot->size);
        emit(event);
    } else if (slot->size && !grow) {
        count_direct(index, -slot->size);
        emit(event);
        if (random_below(10)) {
            slot->size = 0;
        } else {
            count_direct(index, slot->size);
            emit((struct event){.kind = EVENT_UNDO, .thread = 102, .address = event.address});
        }
    }
}

static void resize_pool(void)
{
    job.pool_reserved = job.pool_used + random_below(32 * MIB);
    emit((struct event){
        .kind = EVENT_POOL, .device = 1, .address = POOL, .size = job.pool_reserved});
}

static void act(size_t slots, bool grow)
{
    if (random_below(1000) == 0)
        emit_with_totals((struct event){
            .kind = EVENT_FAILURE, .flags = FLAG_TENSOR, .stack = some_stack(), .size = GIB});
    else if (random_below(100) == 0)
        resize_pool();
    else if (random_below(5) == 0)
        sleep_or_wake(random_below(slots / TENSORS_PER_SEGMENT));
    else if (random_below(OTHER_EVERY) == 0)
        change_direct(random_below(slots / OTHER_EVERY), grow);
    else
        change_tensor(random_below(slots), grow);
}

step_list workload_make(size_t steps, size_t slots, uint32_t stacks)
{
    memset(&job, 0, sizeof job);
    job.stack_limit = stacks;
    job.tensors = memory_zeroed((slots + TENSORS_PER_SEGMENT) * sizeof *job.tensors);
    job.directs = memory_zeroed(slots * sizeof *job.directs);
    job.segments = memory_zeroed(slots);
    job.asleep = memory_zeroed(slots);

    /* A segment counts as a direct allocation until the device's first tensor, so that comes
     * first, with nothing in it. */
    emit((struct event){.kind = EVENT_TENSOR_FREE, .address = TENSORS_START});
    resize_pool();
    for (uint64_t percent_growing = 90; job.steps.count < steps;) {
        act(slots, random_below(100) < percent_growing);
        if (random_below(2 * slots) == 0)
            percent_growing = 5 + random_below(91);
    }
    emit((struct event){.kind = EVENT_EXIT});
    vec_each (step, &job.steps)
        step->event.payload_size = (uint32_t)step->payload.count;
    free(job.tensors);
    free(job.directs);
    free(job.segments);
    free(job.asleep);
    return job.steps;
}

void workload_free(step_list *steps)
{
    vec_each (step, steps)
        vec_free(&step->payload);
    vec_free(steps);
}

static uint64_t sum_of_sites(const site_list *sites)
{
    uint64_t sum = 0;
    vec_each (site, sites) {
        assert_true(site->bytes > 0 && site->blocks > 0);
        sum += (uint64_t)site->bytes;
    }
    return sum;
}

void assert_holdings(const struct model *model, const struct step *step)
{
    for (size_t i = 0; i < WORKLOAD_DEVICES; i++) {
        struct holdings ledger = step->after[i], *held = &ledger;
        const struct device *device = model->devices[i];
        struct profile now = {0}, peak = {0};
        if (device) {
            profile_take(&now, model, device, NULL);
            profile_take(&peak, model, device, &device->watermarks[WATERMARK_PEAK]);
        }
        if (step->is_new_pool_page && !i && now.totals.other != held->other) {
            held->other -= SEGMENT_SIZE;
            held->reserved += SEGMENT_SIZE;
        }
        assert_int_equal(now.totals.allocated, held->allocated);
        assert_int_equal(now.totals.reserved, held->reserved);
        assert_int_equal(now.totals.other, held->other);
        assert_int_equal(now.totals.asleep, held->asleep);
        assert_int_equal(peak.totals.allocated, held->peak_allocated);
        assert_int_equal(sum_of_sites(&now.sites), held->allocated);
        assert_int_equal(sum_of_sites(&now.other_sites), held->other);
        assert_int_equal(sum_of_sites(&peak.sites), held->peak_allocated);
        profile_free(&now);
        profile_free(&peak);
    }
}

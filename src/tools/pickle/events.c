#include "tools/pickle/events.h"

#define LARGEST_BATCH (16 * MIB)

/* The driver can refuse a request with a little more than its size free. */
#define DRIVER_SLACK (16 * MIB)

struct teller {
    struct chunker *chunker;
    const struct dump *dump;
    const struct past *past;
    const struct move *move;
};

bool chunker_take(void *chunker, const struct event *event, const uint8_t *payload)
{
    struct chunker *own = chunker;
    struct event copy = *event;
    chunker_add(own, &copy, payload);
    if (chunker_batch_is_full(own) || (payload && batch_size(&own->batch) > LARGEST_BATCH))
        chunker_flush(own, 0, false);
    return true;
}

static void tell(const struct teller *teller, enum event_kind kind, struct event event)
{
    event.kind = kind;
    event.time = teller->move->time;
    chunker_take(teller->chunker, &event, NULL);
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* A device's first segments count as direct memory until its first tensor. */
static struct event with_totals(const struct teller *teller, uint8_t index)
{
    const struct device *device = model_device(&teller->chunker->model, index);
    return (struct event){.device = index,
                          .torch_allocated = device->tensor_bytes,
                          .torch_reserved = device->segment_bytes + device->direct_bytes};
}

/* Whether the exception of an OOM frees what the failed operator had just allocated. */
static bool is_unwinding(const struct teller *teller)
{
    const struct move *move = teller->move, *first = teller->past->moves.items;
    if (move == first || (--move)->kind != MOVE_OOM)
        return false;
    while (move > first && move->kind > MOVE_DEFER)
        move--;
    return move->kind == MOVE_ALLOC && move->index == teller->move->index;
}

static void tell_block(const struct teller *teller)
{
    const struct life *life = &teller->past->lives.items[teller->move->index];
    struct event event = with_totals(teller, life->device);
    struct event wait = {.device = life->device, .address = life->address};
    wait.cuda_event = teller->move->index + 1ull;
    event.address = life->address;
    event.size = life->size;
    event.stack = life->stack;
    if (teller->move->kind == MOVE_ALLOC) {
        uint64_t asked = round_up(life->requested, BLOCK_UNIT);
        if (life->size > asked && tells_requests(teller->dump))
            tell(teller, EVENT_REQUEST,
                 (struct event){.device = life->device, .size = life->size - asked});
        event.torch_allocated += life->size;
        tell(teller, EVENT_TENSOR_ALLOC, event);
    } else if (teller->move->kind == MOVE_COMPLETE) {
        tell(teller, EVENT_WAIT_DONE, wait);
    } else {
        bool is_pending = teller->move->kind == MOVE_DEFER;
        event.torch_allocated -= life->size;
        event.flags = (is_pending ? FLAG_PENDING : 0) | (is_unwinding(teller) ? FLAG_TENSOR : 0);
        tell(teller, EVENT_TENSOR_FREE, event);
        if (is_pending)
            tell(teller, EVENT_WAIT, wait);
    }
}

/* A trace shows a private pool by its segments being taken during a capture. */
static void tell_segment(const struct teller *teller)
{
    const struct extent *extent = &teller->past->extents.items[teller->move->index];
    struct event event = {.flags = FLAG_TORCH, .device = extent->device, .stack = extent->stack};
    struct event capture = {.device = extent->device, .stream = extent->stream};
    event.address = extent->address;
    event.size = extent->size;
    event.stream = extent->stream;
    if (teller->move->kind == MOVE_SHRINK) {
        tell(teller, extent->page ? EVENT_UNMAP : EVENT_FREE, event);
        return;
    }
    if (extent->is_private)
        tell(teller, EVENT_CAPTURE_BEGIN, capture);
    if (extent->page) { /* its address serves as its handle, which the mapping alone keeps */
        tell(teller, EVENT_HANDLE_CREATE, event);
        event.handle = extent->address;
        tell(teller, EVENT_MAP, event);
        tell(teller, EVENT_HANDLE_RELEASE, event);
    } else {
        tell(teller, EVENT_ALLOC, event);
    }
    if (extent->is_private)
        tell(teller, EVENT_CAPTURE_END, capture);
}

/* What the driver refused; 0 if it had room, so that a memory fraction must have been in the way.
 */
static uint64_t refused_size(const struct teller *teller, const struct entry *oom)
{
    const struct allocator_rules *rules = &teller->dump->rules;
    const struct ordmap *segments = &teller->chunker->model.tables[TABLE_SEGMENTS];
    const struct block *any = ordmap_after(segments, ordmap_seek(segments, 0));
    bool has_pages = any && any->flags & BLOCK_PAGE, is_small = oom->size <= LARGEST_SMALL_BLOCK;
    uint64_t unit =
        !is_small && (has_pages || oom->size < 10 * MIB) ? rules->large_page : SMALL_PAGE;
    uint64_t wanted = round_up(oom->size, unit), available = oom->address;
    if (available >= wanted + DRIVER_SLACK)
        return 0;
    return has_pages ? min_u64(wanted, round_up(available + 1, unit)) : wanted;
}

static void tell_oom(const struct teller *teller)
{
    const struct entry *oom = &teller->dump->entries.items[teller->move->index];
    struct event retry = {.flags = FLAG_TORCH, .device = oom->device, .stack = oom->stack};
    if ((retry.size = refused_size(teller, oom)))
        tell(teller, EVENT_RETRY, retry);
    if (tells_requests(teller->dump))
        tell(teller, EVENT_REQUEST, (struct event){.device = oom->device, .stream = oom->stream});

    struct buffer answers = {0};
    buffer_varint(&answers, UNKNOWN + 1); /* the capacity */
    buffer_varint(&answers, oom->address + 1);
    buffer_varint(&answers, 0);
    struct event event = with_totals(teller, oom->device);
    event.kind = EVENT_FAILURE;
    event.flags = FLAG_TENSOR | FLAG_TORCH;
    event.time = oom->time;
    event.size = oom->size;
    /* PyTorch never asks for nothing. An export writes that for a failure with no size. */
    event.address = oom->size ? ATTEMPT_ALLOCATION : ATTEMPT_CALL;
    event.stack = oom->stack;
    event.payload_size = (uint32_t)answers.count;
    chunker_take(teller->chunker, &event, answers.items);
    vec_free(&answers);
}

void retell(struct chunker *chunker, const struct dump *dump, const struct past *past, size_t first,
            size_t end)
{
    for (size_t i = first; i < end; i++) {
        struct teller teller = {chunker, dump, past, &past->moves.items[i]};
        if (teller.move->kind == MOVE_OOM)
            tell_oom(&teller);
        else if (teller.move->kind == MOVE_GROW || teller.move->kind == MOVE_SHRINK)
            tell_segment(&teller);
        else
            tell_block(&teller);
    }
}

#include "tools/export/changes.h"

#include "core/model/fold.h"

/* Keys from `first` to `last`. */
struct keys {
    uint64_t first, last;
};

static const struct keys all_keys = {0, UINT64_MAX};

static bool will_have_tensors(const struct changes *changes, uint16_t index)
{
    const struct device *device = changes->trace->model.devices[index];
    return device && device->has_tensors;
}

struct totals changes_totals(const struct changes *changes, uint16_t index)
{
    const struct device *device = changes->model.devices[index];
    struct totals totals = device ? device_totals(device) : (struct totals){0};
    if (device && !device->has_tensors && will_have_tensors(changes, index))
        totals = (struct totals){.other = device->direct_bytes};
    totals.other -= min_u64(totals.other, changes->bytes[index].hidden);
    return totals;
}

static void tell(struct changes *changes, enum change_kind kind, const struct holding *holding)
{
    if (holding->is_hidden || (changes->is_quiet && holding->block.role != ROLE_SEGMENT))
        return;
    struct change change = {kind, changes->model.time, changes->thread, *holding,
                            .totals = changes_totals(changes, holding->block.device)};
    changes->take(changes, &change);
}

static void count(struct changes *changes, enum table table, const struct holding *holding,
                  uint64_t sign)
{
    struct told_bytes *bytes = &changes->bytes[holding->block.device];
    *(table == TABLE_TENSORS    ? &bytes->tensors
      : table == TABLE_SEGMENTS ? &bytes->segments
                                : &bytes->direct) += sign * holding->block.size;
    bytes->hidden += holding->is_hidden ? sign * holding->block.size : 0;
}

static bool counts(const struct block *block)
{
    return block && !(block->flags & BLOCK_ADOPTED);
}

static void tell_departures(struct changes *changes, enum table table, struct keys keys)
{
    struct ordmap *told = &changes->told[table];
    struct place place = ordmap_seek(told, keys.first);
    for (struct holding *old;
         (old = ordmap_next(told, &place)) && old->block.address <= keys.last;) {
        const struct block *now = ordmap_find(&changes->model.tables[table], old->block.address);
        bool stays = counts(now) && now->size == old->block.size && now->born == old->block.born;
        if (stays && now->role == ROLE_PENDING && old->block.role != ROLE_PENDING) {
            old->block.role = ROLE_PENDING;
            tell(changes, CHANGE_DEFER, old);
        }
        if (stays)
            continue;
        struct holding gone = *old;
        ordmap_erase(told, gone.block.address);
        count(changes, table, &gone, -1);
        tell(changes, gone.block.role == ROLE_PENDING ? CHANGE_REUSABLE : CHANGE_FREE, &gone);
        place = ordmap_seek(told, gone.block.address);
    }
}

static uint64_t stream_of(const struct model *model, enum table table, const struct block *block)
{
    if (table != TABLE_TENSORS)
        return ((const struct region *)block)->stream;
    const struct ordmap *segments = &model->tables[TABLE_SEGMENTS];
    const struct region *under = ordmap_before(segments, ordmap_seek(segments, block->address + 1));
    return under && block->address - under->block.address < under->block.size ? under->stream : 0;
}

static void tell_arrival(struct changes *changes, enum table table, const struct block *block)
{
    const struct model *model = &changes->model;
    struct holding *holding = ordmap_obtain(&changes->told[table], block->address);
    if (holding->id)
        return;
    bool is_early = table == TABLE_DIRECT && !model->devices[block->device]->has_tensors;
    *holding = (struct holding){*block, ++changes->last_id, stream_of(model, table, block),
                                .is_hidden = (is_early || table == TABLE_HANDLES) &&
                                             block->flags & BLOCK_TORCH &&
                                             will_have_tensors(changes, block->device)};
    count(changes, table, holding, 1);
    tell(changes, changes->is_opening ? CHANGE_HELD : CHANGE_ALLOC, holding);
    if (block->role == ROLE_PENDING)
        tell(changes, CHANGE_DEFER, holding);
}

static void tell_arrivals(struct changes *changes, enum table table, struct keys keys)
{
    const struct ordmap *blocks = &changes->model.tables[table];
    struct place place = ordmap_seek(blocks, keys.first);
    for (const struct block *block;
         (block = ordmap_next(blocks, &place)) && block->address <= keys.last;)
        if (counts(block))
            tell_arrival(changes, table, block);
}

static void compare(struct changes *changes, enum table table, uint64_t first, uint64_t size)
{
    struct keys keys = {first, first + max_u64(size, 1) - 1};
    tell_departures(changes, table, keys);
    tell_arrivals(changes, table, keys);
}

/* Blocks leave before their segments, and come after them. */
static void compare_all(struct changes *changes)
{
    static const enum table order[] = {TABLE_TENSORS, TABLE_DIRECT, TABLE_HANDLES, TABLE_SEGMENTS};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        tell_departures(changes, order[i], all_keys);
    for (size_t i = COUNT_OF(order); i > 0; i--)
        tell_arrivals(changes, order[i - 1], all_keys);
}

static void tell_failure(struct changes *changes, const struct failure *failure)
{
    const struct profile *profile = &failure->profile;
    struct change change = {CHANGE_FAILURE, profile->time, failure->thread,
                            .totals = profile->totals, .free = failure->free};
    change.holding.block = (struct block){
        .size = failure_request(failure), .stack = failure->stack, .device = profile->device};
    changes->take(changes, &change);
}

static void tell_unless_told(struct changes *changes, const struct failure *failure)
{
    vec_each (time, &changes->told_open) {
        if (*time == failure->profile.time) {
            *time = changes->told_open.items[--changes->told_open.count];
            return;
        }
    }
    tell_failure(changes, failure);
}

static bool is_listed(const struct model *model, const struct failure *failure, size_t among_last)
{
    size_t count = model->failure_points.count;
    for (size_t i = minus_or_zero(count, among_last); i < count; i++)
        if (model->failure_points.items[i].sample.time == failure->profile.time)
            return true;
    return false;
}

/* An open failure is told at once if the whole trace lists it as final, so that it comes before the
 * frees that follow it. */
static void tell_opened_failure(struct changes *changes, const struct event *event)
{
    const struct failure *newest = NULL;
    open_failures_each (failure, &changes->model)
        newest = failure;
    if (newest && newest->profile.time == event->time &&
        is_listed(&changes->trace->model, newest, SIZE_MAX)) {
        tell_failure(changes, newest);
        *vec_push(&changes->told_open) = event->time;
    }
}

/* Any other is told once it is final. One event can settle open ones and then add its own. */
static void tell_failures(struct changes *changes)
{
    uint64_t fresh = changes->model.failure_count - changes->failures_told, left = fresh;
    changes->failures_told = changes->model.failure_count;
    vec_each (failure, &changes->were_open) {
        if (left > 1 && is_listed(&changes->model, failure, fresh)) {
            tell_unless_told(changes, failure);
            left--;
        }
    }
    if (fresh && changes->model.last_failure)
        tell_unless_told(changes, changes->model.last_failure);
}

static void begin(struct changes *changes)
{
    uint64_t last = min_u64(changes->window.to, changes->trace->model.time);
    changes->model.time = max_u64(changes->model.time, min_u64(changes->window.from, last));
    changes->has_begun = changes->is_opening = true;
    changes->failures_told = changes->model.failure_count;
    if (changes->begin)
        changes->begin(changes);
    compare_all(changes);
    const struct block *total;
    map_each (total, &changes->model.tables[TABLE_FOLDS])
        tell(changes, CHANGE_HELD, &(struct holding){.block = *total});
    changes->is_opening = false;
}

/* The event itself is all that is known of a folded block. */
static void tell_folded_free(struct changes *changes, const struct event *event)
{
    enum table table = event->kind == EVENT_FREE ? TABLE_DIRECT : TABLE_TENSORS;
    if (ordmap_find(&changes->told[table], event->address) ||
        (table == TABLE_DIRECT && ordmap_find(&changes->told[TABLE_SEGMENTS], event->address)))
        return;
    struct block block = {event->address, event->size, .stack = event->stack,
                          .device = event->device,
                          .role = table == TABLE_DIRECT ? ROLE_DIRECT : ROLE_TENSOR};
    if (block.size)
        tell(changes, CHANGE_FREE, &(struct holding){.block = block});
    /* If it is pending, the model has it again. That is no new block. */
    changes->is_quiet = event->flags & FLAG_PENDING && table == TABLE_TENSORS;
}

static void note_open_failures(struct changes *changes)
{
    changes->were_open.count = 0;
    open_failures_each (failure, &changes->model)
        *vec_push(&changes->were_open) = *failure;
}

static void prepare(void *context, const struct event *event)
{
    struct changes *changes = context;
    const struct model *model = &changes->model;
    changes->was_folded = model_is_folded(model);
    if (!event || event->time < changes->window.from)
        return;
    if (!changes->has_begun)
        begin(changes);
    note_open_failures(changes);
    changes->touched.count = 0;
    const struct block *linked;
    if (event->kind == EVENT_WAIT_DONE &&
        (linked = ordmap_find(&model->tables[TABLE_WAITS], event->cuda_event)))
        *vec_push(&changes->touched) = linked->pending_address;
    if (event->kind == EVENT_MAP)
        *vec_push(&changes->touched) = event->handle;
    if (event->kind != EVENT_UNMAP)
        return;
    struct place place = ordmap_seek(&model->tables[TABLE_MAPPINGS], event->address);
    while ((linked = ordmap_next(&model->tables[TABLE_MAPPINGS], &place)) &&
           linked->address - event->address < event->size)
        *vec_push(&changes->touched) = linked->handle;
}

/* Looks where the event is likely to have changed something. */
static void compare_near(struct changes *changes, const struct event *event)
{
    switch (event->kind) {
    case EVENT_TENSOR_ALLOC:
    case EVENT_TENSOR_FREE:
        if (changes->bytes[event->device].segments !=
            changes->model.devices[event->device]->segment_bytes)
            compare_all(changes);
        compare(changes, TABLE_TENSORS, event->address, event->size);
        break;
    case EVENT_ALLOC:
    case EVENT_FREE:
    case EVENT_UNDO:
    case EVENT_HANDLE_CREATE:
    case EVENT_HANDLE_RELEASE:
        for (enum table table = TABLE_SEGMENTS; table <= TABLE_HANDLES; table++)
            compare(changes, table, event->address, 1);
        break;
    case EVENT_MAP:
    case EVENT_UNMAP:
    case EVENT_WAIT_DONE:
        vec_each (key, &changes->touched)
            compare(changes, event->kind == EVENT_WAIT_DONE ? TABLE_TENSORS : TABLE_HANDLES, *key,
                    1);
        /* Tensors go to sleep before their segment goes, and wake after it has come. */
        if (event->kind == EVENT_UNMAP)
            compare(changes, TABLE_TENSORS, event->address, event->size);
        compare(changes, TABLE_SEGMENTS, event->address, event->size);
        if (event->kind == EVENT_MAP)
            compare(changes, TABLE_TENSORS, event->address, event->size);
        break;
    case EVENT_CONTEXT_END:
        compare_all(changes);
        break;
    default:
        break;
    }
}

static bool has_drifted(const struct changes *changes, uint16_t index)
{
    const struct device *device = changes->model.devices[index];
    const struct told_bytes *bytes = &changes->bytes[index];
    return device && !model_is_folded(&changes->model) &&
           (bytes->tensors != device->tensor_bytes + device->pending_bytes ||
            bytes->segments != device->segment_bytes || bytes->direct != device->direct_bytes);
}

static void see(void *context, const struct event *event)
{
    struct changes *changes = context;
    if (!changes->has_begun)
        return;
    changes->thread = event->thread;
    if (event->kind != EVENT_FAILURE)
        tell_failures(changes);
    if (changes->was_folded && (event->kind == EVENT_FREE || event->kind == EVENT_TENSOR_FREE))
        tell_folded_free(changes, event);
    compare_near(changes, event);
    changes->is_quiet = false;
    if (has_drifted(changes, event->device))
        compare_all(changes);
    tell_failures(changes);
    if (event->kind == EVENT_FAILURE)
        tell_opened_failure(changes, event);
    if (changes->see)
        changes->see(changes, event);
}

/* Past a damaged part, the checkpoint shows what happened in it. Folding only looks like change. */
static void resume(void *context)
{
    struct changes *changes = context;
    if (!changes->has_begun)
        return;
    changes->thread = 0;
    changes->is_quiet = changes->was_folded || model_is_folded(&changes->model);
    compare_all(changes);
    changes->is_quiet = false;
    if (changes->model.failure_count > changes->failures_told)
        changes->failures_told = changes->model.failure_count - 1;
    else
        changes->failures_told = changes->model.failure_count;
    tell_failures(changes);
}

void changes_follow(struct changes *changes, struct trace *trace, struct window window)
{
    *changes = (struct changes){trace,
                                .take = changes->take,
                                .begin = changes->begin,
                                .see = changes->see,
                                .end = changes->end,
                                .context = changes->context,
                                .window = window};
    for (size_t i = 0; i < TOLD_TABLES; i++)
        changes->told[i].item_size = sizeof(struct holding);
    trace_follow(trace, &changes->model, window.to,
                 &(struct follower){resume, see, changes, prepare, window.from});
    if (!changes->has_begun)
        begin(changes);
    tell_failures(changes);
    /* The events past the window may have shown that its caller got past it. */
    open_failures_each (failure, &changes->model)
        if (is_listed(&trace->model, failure, SIZE_MAX))
            tell_unless_told(changes, failure);
    if (changes->end)
        changes->end(changes);
    for (size_t i = 0; i < TOLD_TABLES; i++)
        ordmap_clear(&changes->told[i]);
    vec_free(&changes->touched);
    vec_free(&changes->were_open);
    vec_free(&changes->told_open);
    model_free(&changes->model);
}

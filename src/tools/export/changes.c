#include "tools/export/changes.h"

static enum table table_of(const struct block *block)
{
    return block->role == ROLE_SEGMENT  ? TABLE_SEGMENTS
           : block->role == ROLE_DIRECT ? TABLE_DIRECT
           : block->role == ROLE_HANDLE ? TABLE_HANDLES
                                        : TABLE_TENSORS;
}

struct totals changes_totals(const struct changes *changes, uint16_t index)
{
    const struct device *device = changes->model.devices[index];
    struct totals totals = device ? device_totals(device) : (struct totals){0};
    if (device && !device->has_tensors && ends_with_tensors(changes->trace, index))
        totals = (struct totals){.other = device->direct_bytes};
    totals.other = minus_or_zero(totals.other, changes->hidden_bytes[index]);
    return totals;
}

struct tag changes_tag(const struct changes *changes, const struct block *block)
{
    const struct tag *tag = ordmap_find(&changes->tags[table_of(block)], block->address);
    return tag ? *tag : (struct tag){0};
}

static void send(struct changes *changes, enum change_kind kind, const struct block *block,
                 struct tag tag)
{
    if (tag.is_hidden || (changes->is_quiet && block->role != ROLE_SEGMENT))
        return;
    struct totals totals = changes_totals(changes, block->device);
    struct change change = {kind, changes->model.time, changes->thread, *block, tag, totals, 0};
    changes->take(changes, &change);
}

/* The block at the same address once the whole event has been applied, or NULL. */
static const struct block *successor(const struct changes *changes, const struct block *block)
{
    const struct block *now =
        ordmap_find(model_table(&changes->model, table_of(block)), block->address);
    return now && !(now->flags & BLOCK_ADOPTED) ? now : NULL;
}

static void send_removal(struct changes *changes, struct block old)
{
    if (old.flags & BLOCK_FOLDED) {
        old.flags = 0;
        send(changes, CHANGE_FREE, &old, (struct tag){0});
        changes->is_quiet = true; /* if it is pending, the model has it again as a new block */
        return;
    }
    struct tag tag = changes_tag(changes, &old);
    const struct block *now = successor(changes, &old);
    if (!tag.id) /* it came and went within the event */
        return;
    /* A block that becomes pending, or is read from a checkpoint, is removed and added again. */
    if (now && now->size == old.size && now->born == old.born) {
        if (now->role == ROLE_PENDING && old.role != ROLE_PENDING)
            send(changes, CHANGE_DEFER, now, tag);
        return;
    }
    ordmap_erase(&changes->tags[table_of(&old)], old.address);
    changes->hidden_bytes[old.device] -= tag.is_hidden ? old.size : 0;
    send(changes, old.role == ROLE_PENDING ? CHANGE_REUSABLE : CHANGE_FREE, &old, tag);
}

static uint64_t stream_of(const struct model *model, const struct block *block)
{
    const struct region *region = table_of(block) == TABLE_TENSORS
                                      ? model_segment_at(model, block->address)
                                      : (const struct region *)block;
    return region ? region->stream : 0;
}

static void send_addition(struct changes *changes, const struct block *added)
{
    const struct model *model = &changes->model;
    const struct block *block = successor(changes, added);
    struct tag *tag = block ? ordmap_obtain(&changes->tags[table_of(added)], added->address) : NULL;
    if (!tag || tag->id)
        return;
    bool may_be_adopted =
        block->role == ROLE_HANDLE ||
        (block->role == ROLE_DIRECT && !model->devices[block->device]->has_tensors);
    *tag = (struct tag){++changes->last_id, stream_of(model, block),
                        may_be_adopted && block->flags & BLOCK_TORCH &&
                            ends_with_tensors(changes->trace, block->device)};
    changes->hidden_bytes[block->device] += tag->is_hidden ? block->size : 0;
    send(changes, changes->is_opening ? CHANGE_HELD : CHANGE_ALLOC, block, *tag);
    if (block->role == ROLE_PENDING)
        send(changes, CHANGE_DEFER, block, *tag);
}

/* Blocks leave before their segments, and come after them. Hidden blocks leave first of all, and an
 * unmapped page becomes a handle again before it leaves. Otherwise the changes in between would
 * have the wrong total for other libraries. */
static void take_notice(struct changes *changes, const struct block *block, bool is_added)
{
    static const unsigned positions[2][COUNTED_TABLES] = {
        {[TABLE_HANDLES] = 1, [TABLE_TENSORS] = 3, [TABLE_DIRECT] = 4, [TABLE_SEGMENTS] = 5},
        {[TABLE_HANDLES] = 2, [TABLE_SEGMENTS] = 6, [TABLE_DIRECT] = 8, [TABLE_TENSORS] = 9}};
    enum table table = table_of(block);
    struct notice notice = {*block, changes->notices.count, positions[is_added][table], is_added};
    if (changes->is_opening && table == TABLE_HANDLES)
        notice.position = 7;
    else if (!is_added && table != TABLE_TENSORS && changes_tag(changes, block).is_hidden)
        notice.position = 0;
    *vec_push(&changes->notices) = notice;
}

static void on_added(void *changes, const struct block *block)
{
    take_notice(changes, block, true);
}

static void on_removed(void *changes, const struct block *block)
{
    take_notice(changes, block, false);
}

static int by_position_and_address(const void *left, const void *right)
{
    const struct notice *a = left, *b = right;
    if (a->position != b->position)
        return compare_u64(a->position, b->position);
    return a->block.address != b->block.address ? compare_u64(a->block.address, b->block.address)
                                                : compare_u64(a->order, b->order);
}

static void send_notices(struct changes *changes)
{
    vec_sort(&changes->notices, by_position_and_address);
    vec_each (notice, &changes->notices) {
        if (notice->is_added)
            send_addition(changes, &notice->block);
        else
            send_removal(changes, notice->block);
    }
    changes->notices.count = 0;
    changes->is_quiet = false;
}

static void queue_failure(struct changes *changes, const struct failure *failure)
{
    const struct profile *profile = &failure->profile;
    struct block request = {.size = failure_request(failure),
                            .stack = failure->stack,
                            .label = failure->label,
                            .module = failure->module,
                            .device = profile->device};
    struct change change = {CHANGE_FAILURE,  profile->time, failure->thread, request, {0},
                            profile->totals, failure->free};
    *vec_push(&changes->failures) = change;
}

static void on_failed(void *context, const struct failure *failure)
{
    struct changes *changes = context;
    vec_each (time, &changes->sent_open) {
        if (*time == failure->profile.time) {
            *time = changes->sent_open.items[--changes->sent_open.count];
            return;
        }
    }
    queue_failure(changes, failure);
}

static void send_failures(struct changes *changes)
{
    vec_each (failure, &changes->failures)
        changes->take(changes, failure);
    changes->failures.count = 0;
}

static bool ends_up_final(const struct changes *changes, const struct failure *failure)
{
    vec_each (point, &changes->trace->model.failure_points)
        if (point->sample.time == failure->profile.time)
            return true;
    return false;
}

/* An open failure is sent at once if the whole trace lists it as final, so that it comes before the
 * frees that follow it. */
static void take_opened_failure(struct changes *changes, const struct event *event)
{
    const struct failure *newest = NULL;
    open_failures_each (failure, &changes->model)
        newest = failure;
    if (newest && newest->profile.time == event->time && ends_up_final(changes, newest)) {
        queue_failure(changes, newest);
        *vec_push(&changes->sent_open) = event->time;
    }
}

static void begin(struct changes *changes)
{
    struct model *model = &changes->model;
    uint64_t last = min_u64(changes->window.to, changes->trace->model.time);
    model_wait_until(model, min_u64(changes->window.from, last));
    changes->has_begun = changes->is_opening = true;
    if (changes->begin)
        changes->begin(changes);
    model_announce(model, on_added, changes);
    model_observe(model, &changes->observer);
    send_notices(changes);
    const struct block *total;
    map_each (total, model_table(model, TABLE_FOLDS))
        send(changes, CHANGE_HELD, total, (struct tag){0});
    changes->is_opening = false;
}

static void prepare(void *context, const struct event *event)
{
    struct changes *changes = context;
    if (!event)
        changes->was_folded = model_is_folded(&changes->model);
    else if (!changes->has_begun && event->time >= changes->window.from)
        begin(changes);
}

static void see(void *context, const struct event *event)
{
    struct changes *changes = context;
    if (!changes->has_begun)
        return;
    changes->thread = event->thread;
    if (event->kind == EVENT_FAILURE)
        take_opened_failure(changes, event);
    else
        send_failures(changes); /* they happened before it */
    send_notices(changes);
    send_failures(changes);
    if (changes->see)
        changes->see(changes, event);
}

/* After a damaged part, the next checkpoint shows what happened in it. If either side has folded
 * its blocks into totals by site, they only seem to come and go, so just the segments are sent. */
static void resume(void *context)
{
    struct changes *changes = context;
    changes->thread = 0;
    changes->is_quiet = changes->was_folded || model_is_folded(&changes->model);
    send_notices(changes);
    send_failures(changes);
}

void changes_follow(struct changes *changes)
{
    changes->observer = (struct observer){on_added, on_removed, on_failed, changes};
    for (size_t i = 0; i < COUNTED_TABLES; i++)
        changes->tags[i].item_size = sizeof(struct tag);
    trace_follow(changes->trace, &changes->model, changes->window.to,
                 &(struct follower){resume, see, changes, prepare, .from = changes->window.from});
    if (!changes->has_begun)
        begin(changes);
    /* The events past the window may have shown that its caller got past it. */
    open_failures_each (failure, &changes->model)
        if (ends_up_final(changes, failure))
            on_failed(changes, failure);
    send_failures(changes);
    if (changes->end)
        changes->end(changes);
    for (size_t i = 0; i < COUNTED_TABLES; i++)
        ordmap_clear(&changes->tags[i]);
    vec_free(&changes->notices);
    vec_free(&changes->failures);
    vec_free(&changes->sent_open);
    model_free(&changes->model);
}

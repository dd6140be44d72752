#include "tools/export/holders.h"

#include "core/labels/holder.h"

struct gathering {
    struct model model;
    struct hash_table holders;
    uint64_t last_time;
    bool was_walking; /* before the current event */
};

/* These stay the same in every pass, and when a block is read again from a checkpoint. */
static uint64_t key_of(const struct block *block)
{
    return hash_step(hash_step(hash_step(hash_step(0, block->address), block->born), block->size),
                     block->stack);
}

uint32_t holders_find(const struct hash_table *holders, const struct block *block)
{
    bool is_tensor = block->role == ROLE_TENSOR || block->role == ROLE_PENDING;
    return is_tensor && holders->count ? (uint32_t)hash_get(holders, key_of(block)) : 0;
}

static void take_holders(struct gathering *gathering, uint32_t otherwise)
{
    const struct model *model = &gathering->model;
    const struct block *block;
    map_each (block, model_table(model, TABLE_TENSORS)) {
        uint64_t holder = block->holder ? block->holder : otherwise;
        if (holder && block->role == ROLE_TENSOR && !(block->flags & BLOCK_FOLDED) &&
            block->born <= model->walk.time)
            hash_put(&gathering->holders, key_of(block), holder);
    }
}

static void prepare(void *context, const struct event *event UNUSED)
{
    struct gathering *gathering = context;
    model_skip_steps(&gathering->model);
    gathering->was_walking = gathering->model.walk.state == WALK_BEGAN;
}

/* A checkpoint may have had no room for labels, so a tensor with no holder there proves nothing. */
static void resume(void *context)
{
    struct gathering *gathering = context;
    if (gathering->model.walk.time <= gathering->last_time)
        take_holders(gathering, 0);
}

static void see(void *context, const struct event *event)
{
    struct gathering *gathering = context;
    const struct model *model = &gathering->model;
    if (!gathering->was_walking || !walk_has_run(model->walk.state))
        return;
    bool is_of_failure = event->address == WALK_OF_LAST_FAILURE && model->last_failure;
    if ((is_of_failure ? model->last_failure->profile.time : model->walk.time) <=
        gathering->last_time)
        take_holders(gathering, HOLDER_NOT_FOUND);
}

struct hash_table holders_gather(struct trace *trace, struct window window)
{
    struct gathering gathering = {.last_time = window.to};
    if (trace->model.walk.state == WALK_NONE)
        return gathering.holders;
    trace_follow(trace, &gathering.model, END_OF_TRACE,
                 &(struct follower){resume, see, &gathering, prepare, .from = window.from});
    model_free(&gathering.model);
    return gathering.holders;
}
